"""The density that the Hamiltonian move restates, against the model that PyMC declares."""

import numpy as np
import pytest
from ishm.exact import tiny
from ishm.exact.cases import CASES

import pbdn_pymc as pb
from pbdn_pymc.ishm.kernels.design import TILE_ROWS
from pbdn_pymc.ishm.kernels.hamiltonian import Conditional, fill_gradient, log_prior
from pbdn_pymc.ishm.kernels.likelihood import log_likelihood, margin_information

UNCOMPILED = {"mode": "FAST_COMPILE"}


@pytest.mark.parametrize(
    "name", ["plain", "repeated_trials", "fractional_weights", "survival", "negative_binomial"]
)
@pytest.mark.slow
def test_the_density_and_its_gradient_are_pytensors(name):
    model, rng = CASES[name].model(), np.random.default_rng(0)
    step = pb.Gibbs(model=model, rng=0)
    point, _ = step.step(model.initial_point())
    (on,), chain = step._bindings, step.running[0].chain
    logp = model.compile_logp(**UNCOMPILED)
    dlogp = model.compile_dlogp([model["log_r"], model["beta_raw"]], **UNCOMPILED)
    others, spread = np.exp(chain.log_r[1:]) @ chain.soft[1:], np.sqrt(chain.b[0])
    shape = chain.gamma0[0] / tiny.K
    given = Conditional(shape, chain.c0[0], chain.b[0], tiny.PRIOR.alpha_shape, others)
    soft, rate, gradient, gaps = np.empty_like(others), np.empty_like(others), np.empty(4), []
    tiles = np.empty((2, TILE_ROWS))
    for at in rng.normal(size=(3, 4)):
        point["log_r"][0], point["beta_raw"][0] = at[0], at[1:] / spread
        fill_gradient(on.design.columns, on.observed, given, at, soft, rate, gradient, tiles)
        expected = dlogp(point)
        np.testing.assert_allclose(gradient, [expected[0], *expected[3:6] / spread], rtol=1e-7)
        gaps.append(log_likelihood(on.observed, rate) + log_prior(given, at) - logp(point))
    assert np.ptp(gaps) < 1e-7


def test_the_fisher_information_is_the_variance_of_the_score():
    rng = np.random.default_rng(0)
    psi, r, weights = rng.normal(size=(6, 2)), np.array([0.4, 1.5]), rng.random(6)

    def chance(psi):
        return -np.expm1(-np.logaddexp(0, psi) @ r)

    slopes = np.column_stack([(chance(psi + h) - chance(psi - h)) / 2e-5 for h in 1e-5 * np.eye(2)])
    expected = (weights / (chance(psi) * (1 - chance(psi))))[:, None] * slopes**2
    found = margin_information(np.logaddexp(0, psi), r, weights)
    np.testing.assert_allclose(found, expected, rtol=1e-7)
