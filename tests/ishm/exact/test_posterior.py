"""What `pm.sample` returns, against importance sampling from the prior."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from ishm.exact import tiny, wrong
from ishm.exact.cases import CASES
from scipy.stats import ks_2samp

import pbdn_pymc as pb


@cache
def prior_draws(name):
    return CASES[name].prior_draws(np.random.default_rng(0), 150_000)


def worst_score(name, posterior, log_factor=0.0):
    """Return the largest gap from the exact posterior means, in standard errors."""
    case, direct = CASES[name], prior_draws(name)
    weights = np.exp(case.log_likelihood(direct) + log_factor)
    weights /= weights.sum()
    assert 1 / (weights @ weights) > 300, "too few effective draws to judge by"
    values = case.statistics(direct, case.y)
    exact = weights @ values
    draws = case.statistics({each: posterior[each].values for each in direct}, case.y)
    sampling_error = array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean")
    error = np.sqrt(weights**2 @ (values - exact) ** 2 + sampling_error**2)
    return np.abs((draws.mean(axis=(0, 1)) - exact) / error).max()


def sample(draws=4000, **options):
    quiet = {"quiet": True, "compute_convergence_checks": False}
    return pm.sample(draws, tune=300, chains=2, cores=1, random_seed=0, **quiet, **options)


@pytest.mark.parametrize(
    "name", [name for name in CASES if not name.startswith(("large", "heavy"))]
)
@pytest.mark.slow
def test_a_bare_sample_is_exact(name):
    with CASES[name].model():
        result = sample(1500 if CASES[name].grouped else 4000)
    assert ("tree_depth" in result.sample_stats) == CASES[name].grouped
    assert worst_score(name, result.posterior) < tiny.LIMIT
    if name == "plain":
        assert set(result.sample_stats.data_vars) == {"active_hyperplanes"}
    elif not CASES[name].grouped:
        draws = {each: values.values for each, values in result.posterior.items()}
        expected = CASES[name].log_likelihood(draws)
        np.testing.assert_allclose(result.sample_stats["observed_logp"], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain", {"augmentation": "counts", "sweeps": 5}),
        ("fractional_weights", {"augmentation": "counts", "sweeps": 25}),
        ("fractional_weights", {"leapfrogs": 0}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_sweep_is_exact_on_its_own(name, options):
    with CASES[name].model():
        result = sample(step=pb.Gibbs(**options))
    assert worst_score(name, result.posterior) < tiny.LIMIT


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("plain", wrong.stale_hyperplanes),
        ("exposure", wrong.no_exposure_on_events),
        ("poisson", wrong.single_events),
        ("negative_binomial", wrong.no_dispersion),
        ("whole_weights", wrong.single_events),
        ("fractional_weights", wrong.rounded_weights),
        ("groups", wrong.single_events),
    ],
)
@pytest.mark.slow
def test_a_wrong_sweep_is_rejected(name, mistake, monkeypatch):
    mistake(monkeypatch)
    with CASES[name].model():
        result = sample(500 if CASES[name].grouped else 1500)
    assert worst_score(name, result.posterior) > tiny.LIMIT


@pytest.mark.slow
def test_a_potential_is_not_ignored():
    """Gibbs keeps the hyperplanes, and NUTS takes the weights that the potential reads."""
    with CASES["plain"].model() as model:
        pm.Potential("penalty", -model["r"].sum())
        posterior = (result := sample(1000)).posterior
    assert "active_hyperplanes" in result.sample_stats
    penalty = -np.exp(prior_draws("plain")["log_r"]).sum(axis=1)
    assert worst_score("plain", posterior, penalty) < tiny.LIMIT < worst_score("plain", posterior)


@pytest.mark.slow
def test_the_declared_density_is_exact_under_nuts():
    with CASES["fractional_weights"].model():
        result = sample(600, step=pm.NUTS(target_accept=0.9))
    assert "active_hyperplanes" not in result.sample_stats
    assert worst_score("fractional_weights", result.posterior) < tiny.LIMIT


@pytest.mark.parametrize("name", ["log_r", "beta", "b", "gamma0", "c0"])
def test_prior_draws_match_the_formulas(name, prior_predictive):
    ours, direct = prior_predictive[name].values.reshape(2000, -1), prior_draws("plain")[name]
    assert ks_2samp(ours[:, -1], direct.reshape(len(direct), -1)[:, -1]).pvalue > 1e-3


@pytest.fixture(scope="module")
def prior_predictive():
    with CASES["plain"].model():
        quick = {"mode": "FAST_COMPILE"}
        return pm.sample_prior_predictive(2000, random_seed=0, compile_kwargs=quick).prior
