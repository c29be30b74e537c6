import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import cohen_kappa_score

from pbdn_pymc.results.subtypes.support import grouped

ROWS = 300
WEIGHTS = np.ones(ROWS)
groups = np.arange(ROWS) % 3


def shares(labels, width=4):
    return 0.9 * np.eye(width)[labels] + 0.1 / width


def test_support_is_cohens_kappa_whatever_the_order_of_a_draws_hyperplanes():
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(ROWS) < 0.15, rng.integers(0, 3, ROWS), groups)
    found = grouped(shares(groups, 3), [shares(noisy)[:, ::-1]], WEIGHTS)
    assert_allclose(
        found["support"], [cohen_kappa_score(groups == k, noisy == k) for k in range(3)]
    )
    assert found["group"].tolist() == [0, 1, 2]


def test_two_hyperplanes_that_split_one_group_at_random_are_merged():
    rng = np.random.default_rng(0)
    own, *drawn = (
        shares(np.where((groups == 1) & (rng.random(ROWS) < 0.5), 3, groups)) for _ in range(9)
    )
    found = grouped(own, drawn, WEIGHTS)
    assert found["group"].tolist() == [0, 1, 2, 1]
    assert (found["support"][[1, 3]] < 0.6).all()
    assert_allclose(found["group_support"], 1)


def test_a_division_that_no_draw_repeats_leaves_the_class_whole():
    rng = np.random.default_rng(0)
    drawn = [shares(rng.integers(0, 4, ROWS)) for _ in range(8)]
    assert grouped(shares(groups), drawn, WEIGHTS)["group"].tolist() == [0, 0, 0, 0]


def test_without_draws_nothing_is_merged_or_supported():
    found = grouped(shares(groups), [], WEIGHTS)
    assert found["group"].tolist() == [0, 1, 2, 3] and np.isnan(found["group_support"]).all()
