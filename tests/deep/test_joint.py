"""A fitted joint network predicts from the same density that PyMC declares."""

from dataclasses import replace

import numpy as np
import pytest

from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.deep.joint import joint_model
from pbdn_pymc.deep.warm_start import starting_point
from pbdn_pymc.numerics.draws import tails
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.counts import NegativeBinomial, Poisson
from pbdn_pymc.outcomes.normal import Normal
from pbdn_pymc.outcomes.student_t import StudentT
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.inputs import named_inputs
from pbdn_pymc.tables.training import Training

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.lognormal(size=200), RNG.random(200) < 0.1, np.full(200, 7.0)])
NORMAL, STUDENT = Normal(2, 50.0, 9.0), StudentT(2, 50.0, 9.0)
POISSON, OVERDISPERSED = Poisson(spread=30.0), NegativeBinomial(spread=30.0)


def each_of(*families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.name)


def made_up(family, draws=100):
    rng, basis = np.random.default_rng(1), basis_of(X, TableEncoder.for_array(3), fine=False)
    architecture = Architecture(widths=(3, 2), outputs=family.outputs, **basis.shape)
    log_scale = -0.5 * architecture.wiring.power + np.tile(
        starting_point(architecture, rng)["log_scale"], (1, draws, 1)
    )
    raw = 0.3 * rng.normal(size=(1, draws, architecture.n_weights))
    own = {each.free: rng.normal(-1, 0.1, (1, draws)) for each in family.parameters.values()}
    weights = raw * architecture.spreads(log_scale)
    network = NetworkDraws(architecture, weights, own | {"log_scale": log_scale}, {})
    return Fit(replace(named_inputs("abc"), basis=basis), family, network)


@each_of(STUDENT, OVERDISPERSED, Categorical(4))
def test_the_log_likelihood_is_that_of_the_declared_model(family):
    fit, rng = made_up(family), np.random.default_rng(2)
    extras = {name: rng.uniform(0.5, 2, 200) for name in family.extras}
    y = fit.outcome_draws(X, extras, rng)[0]
    weights = rng.integers(1, 4, 200).astype(float)
    rows = Training(X, y, weights, np.arange(200), extras)
    model = joint_model(fit.inputs, family, fit.terms, fit.weights, rows)
    declared = model.compile_logp([model["y"], model["weights"]], mode="FAST_COMPILE")
    ours = fit.log_likelihood(X, y, extras)[-1] @ weights
    assert declared(model.initial_point()) == pytest.approx(ours, rel=1e-9)


@each_of(NORMAL, STUDENT, POISSON, OVERDISPERSED)
def test_an_interval_over_unlike_draws_holds_its_share_of_new_outcomes(family):
    fit = made_up(family)
    y = fit.outcome_draws(X, {}, np.random.default_rng(3))
    low, high = fit.quantiles(X, {}, tails(0.8)).T
    assert ((low < y) & (y < high)).mean() < 0.82
    assert ((low <= y) & (y <= high)).mean() > 0.78


@each_of(NORMAL, POISSON, Bernoulli())
def test_bulk_prediction_agrees_with_the_mean_of_the_draws(family, monkeypatch):
    fit = made_up(family)
    exact = fit.response_draws(X).mean(axis=0)
    monkeypatch.setattr("pbdn_pymc.results.fit.BULK", 0)
    np.testing.assert_allclose(fit.mean(X), exact, rtol=1e-5)
