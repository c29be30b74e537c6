"""What `NetworkStep` chooses in warm-up: its start, its step size and its work for each draw."""

import numpy as np
import pytest
from scipy.signal import lfilter

import pbdn_pymc as pb
from pbdn_pymc.deep.chain import NetworkChain
from pbdn_pymc.deep.move import Tuning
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


def test_a_divergence_lowers_the_ceiling_below_the_step():
    tuning = Tuning(step=0.1, age=100)
    tuning.back_off(diverged=True)
    lowered = tuning.ceiling
    tuning.back_off(diverged=False)
    assert lowered < tuning.ceiling < 0.1
