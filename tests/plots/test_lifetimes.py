import numpy as np
import pytest

from pbdn_pymc.plots.lifetimes import kaplan_meier


def test_kaplan_meier_allows_for_censoring_and_late_entry():
    rng = np.random.default_rng(0)
    life, entry = rng.exponential(size=20_000), rng.uniform(-0.5, 1, 20_000).clip(0)
    leaves = entry + rng.exponential(size=20_000)
    extras = {"event": life <= leaves, "entry": entry}
    chance, _ = kaplan_meier(np.minimum(life, leaves), extras, 1.0, life > entry)
    assert chance == pytest.approx(1 - np.exp(-1), abs=0.015)


def test_complete_rows_are_worth_their_number_and_unfollowed_ones_give_no_estimate():
    times, rows = np.arange(10.0), slice(None)
    assert kaplan_meier(times, {"event": times < 5}, 3, rows) == pytest.approx((0.4, 10))
    assert np.isnan(kaplan_meier(times, {"event": times < 5}, 11, rows)[0])
