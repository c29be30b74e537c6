"""What `pm.sample` returns, against importance sampling from the prior."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from exact import tiny, wrong
from scipy.stats import ks_2samp

import pbdn_pymc as pb
from pbdn_pymc.sampling.sweeps import FirstEventSweep

PRIOR_DRAWS = tiny.prior_draws(np.random.default_rng(0), 300_000)


def worst_score(posterior, log_factor=0.0):
    """Return the largest gap from the exact posterior means, in standard errors."""
    p = tiny.probabilities(PRIOR_DRAWS)
    weights = np.where(tiny.Y, p, 1 - p).prod(axis=1) * np.exp(log_factor)
    weights /= weights.sum()
    values = tiny.statistics(PRIOR_DRAWS, tiny.Y)
    exact = weights @ values
    draws = tiny.statistics({name: posterior[name].values for name in PRIOR_DRAWS}, tiny.Y)
    sampling_error = array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean")
    error = np.sqrt(weights**2 @ (values - exact) ** 2 + sampling_error**2)
    return np.abs((draws.mean(axis=(0, 1)) - exact) / error).max()


def sample(draws=10_000, **options):
    quiet = {"quiet": True, "compute_convergence_checks": False}
    return pm.sample(draws, tune=300, chains=2, cores=1, random_seed=0, **quiet, **options)


def tiny_model():
    return pb.ishm_model(tiny.X, tiny.Y, max_hyperplanes=tiny.K, prior=tiny.PRIOR)


def test_a_bare_sample_is_exact():
    with tiny_model():
        result = sample()
    assert set(result.sample_stats.data_vars) == {"active_hyperplanes"}
    assert worst_score(result.posterior) < tiny.LIMIT


def test_the_counts_sweep_is_exact():
    with tiny_model():
        result = sample(step=pb.Gibbs(augmentation="counts", sweeps=5))
    assert worst_score(result.posterior) < tiny.LIMIT


def test_a_wrong_sweep_is_rejected(monkeypatch):
    monkeypatch.setattr(FirstEventSweep, "run", wrong.stale_exposure)
    with tiny_model():
        result = sample()
    assert worst_score(result.posterior) > tiny.LIMIT


def test_a_potential_is_not_ignored():
    """Gibbs keeps the hyperplanes, and NUTS takes the weights that the potential reads."""
    with tiny_model() as model:
        pm.Potential("penalty", -model["r"].sum())
        result = sample(1500)
    assert {"active_hyperplanes", "tree_depth"} <= set(result.sample_stats.data_vars)
    penalty = -np.exp(PRIOR_DRAWS["log_r"]).sum(axis=1)
    assert worst_score(result.posterior, penalty) < tiny.LIMIT < worst_score(result.posterior)


def test_the_declared_density_is_exact_under_nuts():
    with tiny_model():
        result = sample(1000, step=pm.NUTS(target_accept=0.9))
    assert "active_hyperplanes" not in result.sample_stats
    assert worst_score(result.posterior) < tiny.LIMIT


@pytest.mark.parametrize("name", list(PRIOR_DRAWS))
def test_prior_draws_match_the_formulas(name, prior_predictive):
    ours = prior_predictive[name].values.reshape(2000, -1)[:, -1]
    assert ks_2samp(ours, PRIOR_DRAWS[name].reshape(300_000, -1)[:, -1]).pvalue > 1e-3


@pytest.fixture(scope="module")
def prior_predictive():
    with tiny_model():
        quick = {"mode": "FAST_COMPILE"}
        return pm.sample_prior_predictive(2000, random_seed=0, compile_kwargs=quick).prior
