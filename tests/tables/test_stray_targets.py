import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pbdn_pymc as pb
from pbdn_pymc.tables.stray_targets import without_strays

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(1000, 5)), np.eye(40)[np.arange(1000) % 40]])
Y = (50 + 5 * X[:, 0]).round()


@pytest.mark.parametrize(("count", "code"), [(1, 999_999), (2, -9999), (8, 99_999)])
def test_a_code_in_random_rows_is_moved_in(count, code):
    y = np.where(np.arange(1000) < count, code, Y)
    with pytest.warns(pb.ColumnWarning, match=f"y holds {code}.*no column explains"):
        found = without_strays(y, X)
    assert_array_equal(found[count:], Y[count:])
    assert (found[:count] == (Y[count:].max() if code > 0 else Y[count:].min())).all()


@pytest.mark.parametrize(
    "large",
    [X[:, 1] > np.sort(X[:, 1])[-9], (X[:, 5] == 1) & (X[:, 2] > 0.7)],
    ids=["a threshold", "two columns together"],
)
def test_large_values_that_the_columns_explain_are_kept(large):
    y = np.where(large, 5000.0 + Y, Y)
    assert 3 <= large.sum() <= 10
    assert_array_equal(without_strays(y, X), y)


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_segment_with_a_flag_of_its_own_is_kept(count):
    large = np.arange(1000) < count
    y = np.where(large, 5000.0, Y)
    assert_array_equal(without_strays(y, np.column_stack([X, large])), y)


def test_long_tails_and_rare_events_are_kept():
    for y in [*RNG.lognormal(0, 2, (50, 1000)), 1e4 * (np.arange(1000) < 3)]:
        assert_array_equal(without_strays(y, X), y)
