import numpy as np
import pytest

from pbdn_pymc.results.scores import kaplan_meier


def test_kaplan_meier_and_the_brier_score_allow_for_censoring_and_late_entry():
    rng = np.random.default_rng(0)
    life, entry = rng.exponential(size=20_000), rng.uniform(-0.5, 1, 20_000).clip(0)
    life, entry = life[life > entry], entry[life > entry]
    leaves = entry + rng.exponential(size=len(life))
    found = kaplan_meier(np.minimum(life, leaves), {"event": life <= leaves, "entry": entry}, 1.0)
    assert found.survival == pytest.approx(np.exp(-1), abs=0.015)
    assert found.at_risk == np.sum(np.minimum(life, leaves) >= 1)
    assert found.brier(1.0 * (life > 1)) == 0
    assert found.brier(0.9) == pytest.approx(0.01 * np.exp(-1) - 0.81 * np.expm1(-1), abs=0.015)


def test_complete_rows_are_worth_their_number_and_unfollowed_ones_give_no_estimate():
    times = np.arange(10.0)
    assert kaplan_meier(times, {"event": times < 5}, 3)[:4] == pytest.approx((0.6, 7, 4, 10))
    assert np.isnan(kaplan_meier(times, {"event": times < 5}, 11).survival)
