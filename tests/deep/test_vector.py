"""The move of a likelihood's vector in the network's trajectory, against exact answers."""

import numpy as np
import pytest
from scipy import special, stats

from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.chain import Adaptation, NetworkChain
from pbdn_pymc.deep.density import Density, family_density
from pbdn_pymc.deep.move import Tuning
from pbdn_pymc.deep.sites import DeepSite
from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.terms import Form
from pbdn_pymc.tables.training import Training

pytestmark = pytest.mark.slow

X = np.linspace(-1.5, 1.5, 8)[:, None]
Y = np.array([0.0, 0.0, 0.0, 0.7, 0.0, 0.0, 3.1, 1.2])  # a point mass, and a density
FAMILY, NETWORK = Flexible.of(Y, {}), Architecture(1, (2,), 2)
LIMIT = 4.0  # standard errors


def prior(rng, count):
    shape, rate = NETWORK.gammas
    return {
        "log_scale": np.log(rng.gamma(shape, 1 / rate, (count, len(shape)))),
        "raw": rng.normal(size=(count, NETWORK.n_weights)),
        "log_noise": np.log(rng.gamma(0.5, 1.0, count)),
        "raw_knots": rng.normal(size=(count, FAMILY.edges.size)),
    }


def outputs(draws):
    weights = draws["raw"] * NETWORK.spreads(draws["log_scale"])
    f = NETWORK.forward(weights, X, lambda psi: np.logaddexp(0, psi), np.concatenate)
    return f.swapaxes(0, 1), FAMILY.values(draws | {"log_noise": draws["log_noise"][:, None]})


def statistics(draws):
    f, own = outputs(draws)
    raw = draws["raw_knots"]
    return np.column_stack([raw, raw**2, own["knots"], np.tanh(f[0]), np.log(own["sigma"])])


def importance_score(count):
    rng = np.random.default_rng(0)
    drawn = prior(rng, 400_000)
    weights = special.softmax(FAMILY.log_density(*outputs(drawn), Y, {}).sum(axis=1))
    values = statistics(drawn)
    exact = weights @ values
    exact_error = np.sqrt(weights**2 @ (values - exact) ** 2)

    rows = Training(X, Y, np.ones(8), np.arange(8), {"terms": np.zeros((8, 0))})
    density, data = family_density(FAMILY, Form(), rows)
    point = {name: np.array(each[weights.argmax()]) for name, each in drawn.items()} | data
    site, trace = DeepSite(("log_scale", "raw"), NETWORK), []
    chain = NetworkChain([site], [site.move(X, point)], density, Adaptation([Tuning()]), 0.8, rng)
    for draw in range(-100, count):
        if draw == 0:
            chain.stop_learning()
        chain.advance(point, 8, 1, is_last=False)
        trace.append(dict(point))
    sampled = statistics({name: np.array([each[name] for each in trace[100:]]) for name in drawn})
    batches = sampled.reshape(20, count // 20, -1).mean(axis=1)
    return np.abs((batches.mean(axis=0) - exact) / np.hypot(stats.sem(batches), exact_error)).max()


def test_the_knots_agree_with_importance_sampling():
    assert importance_score(4000) < LIMIT


def test_that_rejects_a_move_whose_acceptance_overlooks_the_vector(monkeypatch):
    right = Density.of

    def wrong(*given):
        likelihood = right(*given)
        return likelihood._replace(value=lambda f, _: likelihood.value(f, likelihood.vector))

    monkeypatch.setattr(Density, "of", wrong)
    assert importance_score(2000) > LIMIT
