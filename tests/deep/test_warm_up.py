"""What `NetworkStep` chooses in warm-up: its start, its step size and its work for each draw."""

import numpy as np
import pymc as pm
import pytest
from scipy.signal import lfilter

import pbdn_pymc as pb
from pbdn_pymc.deep.chain import NetworkChain
from pbdn_pymc.deep.mass import Mass
from pbdn_pymc.numerics.pace import Pace


def test_only_a_new_chain_at_the_default_start_is_fitted_first(monkeypatch):
    X, calls = np.random.default_rng(0).normal(size=(30, 2)), []
    monkeypatch.setattr(NetworkChain, "warm_start", lambda *given: calls.append(given[-1]))
    model = pb.pbdn_model(X, X[:, 0] > 0, likelihood="bernoulli", widths=[2])
    step, start = pb.NetworkStep(model=model, leapfrogs=2), model.initial_point()

    def is_fitted(point, tune, state=None):
        calls.clear()
        step.setup_chain(0, tune, 5)
        step.sampling_state = state or step.sampling_state
        step.step(point)
        return bool(calls)

    assert is_fitted(start, 5)
    assert not is_fitted(start, 5, step.sampling_state)
    assert not is_fitted(start, 0)
    assert not is_fitted(start | {"raw": start["raw"] / 2}, 5)


@pytest.mark.parametrize(("correlation", "expected"), [(0, [1]), (0.9, [3, 4, 5]), (0.999, [12])])
def test_a_slower_chain_gets_more_updates_which_stay_fixed_after_warm_up(correlation, expected):
    """A correlation of 0.9 makes 19 updates worth one draw."""
    noise = np.random.default_rng(0).normal(size=(4000, 64))
    chain, pace, counts = iter(lfilter([1], [1, -correlation], noise, 0)), Pace(1, 12, 5, 200), []
    for _ in range(230):
        counts.append(pace.next_draw())
        if pace.is_watching:
            pace.series += [next(chain).tolist() for _ in range(counts[-1])]
    (kept,) = set(counts[200:])
    assert kept in expected


@pytest.mark.parametrize("groups", [6, 30])
def test_the_warm_start_does_not_collapse_the_spread_of_group_effects(groups):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(120, 2)), np.arange(120) % groups
    y = X[:, 0] + np.linspace(-1, 1, groups)[group] + 0.2 * rng.normal(size=120)
    with pm.Model() as model:
        f = pb.pbdn("f", X, widths=[3])
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread"), shape=groups)
        pm.Normal("y", f + effect[group], pm.HalfNormal("sigma"), observed=y)
        step = pb.NetworkStep(leapfrogs=2)
    point = (start := model.initial_point()).copy()
    step._warm_start(step._new_chain(point), point)
    assert point["sigma_log__"] < start["sigma_log__"]
    assert point["spread_log__"] == start["spread_log__"]


@pytest.mark.parametrize("sizes", [[1, 2], [1, 2, 200]])
def test_the_mass_finds_any_units_and_a_strong_correlation(sizes):
    rng, size = np.random.default_rng(0), sum(sizes)
    correlations, spreads = np.eye(size), 10 ** rng.uniform(-5, 5, size)
    correlations[0, 1] = correlations[1, 0] = 0.9999
    precision = np.linalg.inv(correlations) / np.outer(spreads, spreads)
    mass = Mass.unit(sizes)
    mass.fit(lambda x: -precision @ x, spreads * rng.normal(size=size), rng)
    whitened = [mass.whiten(precision @ mass.shift(each)) for each in np.eye(size)]
    np.testing.assert_allclose(whitened, np.eye(size), atol=1e-3)
