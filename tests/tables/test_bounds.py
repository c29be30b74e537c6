"""Far values are bounded, ordinary ones are not, and nothing stored is one row's value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pbdn_pymc.numerics.rows import Scaling, dense
from pbdn_pymc.tables.bounds import WIDE, Bounds
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.quantiles import quantiles

RNG = np.random.default_rng(0)
AGES = RNG.normal(45, 12, 400)
SECRET = 183250.75


def bounded(values, container=np.asarray):
    X = container(np.asarray(values, float)[:, None])
    encoder = TableEncoder.of(X) if container is pd.DataFrame else Bounds.of(X)
    return dense(encoder.apply(X) if container is pd.DataFrame else encoder.apply(X)[0])[:, 0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("ordinary", "far"),
    [
        (AGES, [999_999]),
        (AGES, [-999] * 40),
        (AGES, [999] * 20 + [-999] * 20 + [1e300]),
        (AGES, 1000 * AGES[:4]),
        (AGES, [9999] * 200),
        (RNG.integers(1, 6, 400), [9999] * 20),
        (RNG.random(400) < 0.1, [999] * 5),
        (RNG.exponential(size=400) * (RNG.random(400) < 0.2), [999_999] * 3),
    ],
)
def test_far_values_keep_their_side_but_not_their_pull(ordinary, far, container):
    result = bounded(np.r_[ordinary, far], container)
    assert_array_equal(result[:400], ordinary)
    assert ((result[400:] > ordinary.max()) == (np.array(far) > 0)).all()
    assert np.ptp(result) < 3.1 * np.ptp(ordinary.astype(float))


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(12, 1.5, 2000),
        RNG.pareto(1.5, 2000),
        RNG.lognormal(8, 1, 2000) * (RNG.random(2000) < 0.03),
        np.r_[RNG.uniform(5, 15, 1700), RNG.uniform(500, 1500, 300)],
        10.0 ** RNG.integers(-3, 4, 2000),
        RNG.poisson(0.1, 2000),
        np.arange(2000) < 2,
        1.7e9 + RNG.uniform(0, 100, 2000),
        20240101 + RNG.integers(3, size=2000),
        1e-20 * RNG.integers(1, 4, 2000),
        RNG.choice([0.1, np.float32(0.1), 0.5], 2000),
    ],
)
def test_skewed_clustered_and_finely_spaced_columns_pass_unchanged(values):
    assert_array_equal(bounded(values), values)


@pytest.mark.parametrize(
    "values",
    [
        RNG.choice([0.1, np.float32(0.1)], 400),
        RNG.dirichlet(np.ones(5), 400).sum(axis=1),
        RNG.dirichlet(np.ones(5), 400).astype(np.float32).sum(axis=1),
        RNG.dirichlet(np.ones(5), 400).sum(axis=1) - 1,
    ],
)
def test_a_column_that_varies_only_by_rounding_is_constant(values):
    bounds = Bounds.of(values[:, None])
    assert np.ptp(values) > 0
    assert bounds.low == bounds.high


def test_a_long_table_keeps_a_rare_flag_and_bounds_a_rare_sentinel():
    X = np.zeros((300_000, 40), np.float32)
    X[:, 0] = RNG.normal(size=len(X))
    X[RNG.choice(len(X), 3), 1:] = 1
    X[123_456, 0] = 999_999
    _, rows, columns = (bounds := Bounds.of(X)).apply(X)
    assert (rows.tolist(), columns.tolist()) == ([123_456], [0])
    assert (bounds.high[1:] > 1).all()


def test_the_pixels_of_a_channel_share_their_limits():
    images = RNG.integers(256, size=(50, 16, 2)) * [1, 0.001]
    images[:, 0], images[3, 5, 1] = 0, 99
    bounds = Bounds.of(images.reshape(50, -1), channels=2)
    assert (bounds.high[0::2] > 255).all()
    assert ((bounds.high[1::2] > 0.255) & (bounds.high[1::2] < 1)).all()


def test_rare_columns_of_a_wide_sparse_matrix_share_their_limits():
    X = sparse.random_array((200, WIDE + 1), density=0.005, rng=0, format="csr")
    X.data[9] = 999_999
    result = Bounds.of(X).apply(X)[0]
    assert (result != X).nnz == 1
    assert result.max() < 3


@pytest.mark.parametrize(
    "others",
    [np.zeros(199), np.r_[np.zeros(198), 7.5], np.r_[np.zeros(197), 1, 2], AGES[:199]]
    + [np.r_[np.zeros(150), RNG.uniform(0, SECRET, 49)], RNG.uniform(0, 2 * SECRET, 199)],
)
def test_no_stored_number_is_one_rows_value_or_a_simple_function_of_it(others):
    X = np.r_[others, SECRET][:, None]
    bounds = Bounds.of(X)
    inside = bounds.apply(X)[0]
    scaling = Scaling.of(inside)
    stored = np.r_[bounds.low, bounds.middle, bounds.high, scaling.mean, scaling.scale]
    stored = np.r_[stored, scaling.tempered(inside).scale, bounds.high - bounds.middle]
    values, counts = np.unique(X, return_counts=True)
    private = values[(counts == 1) & (values > 2)]
    for factor in (1, 2, 3, 5, 200, 1 / 1.5, 1 / 2, 1 / 3, 200 / np.sqrt(199)):
        assert not np.isclose(factor * stored[:, None], private, rtol=1e-6).any()


def test_the_scaling_of_an_unbounded_target_hides_a_lone_value():
    scaling = Scaling.of(np.r_[SECRET, np.zeros(199)][:, None])
    assert (scaling.mean, scaling.scale) == (0, 1)


def test_scaling_is_the_mean_and_deviation_and_a_flag_spans_two_units():
    X = np.c_[1e9 + AGES, np.arange(400) < 2]
    exact, scaling = Scaling.exact(X), Scaling.of(X)
    assert_allclose([exact.mean, exact.scale], [X.mean(axis=0), X.std(axis=0)])
    assert (
        abs(np.array([scaling.mean - exact.mean, scaling.scale - exact.scale])) < exact.scale / 32
    ).all()
    assert_allclose(scaling.tempered(X).scale, [scaling.scale[0], 0.5])


def test_quantiles_are_exact_on_shared_values_and_close_on_others():
    assert quantiles(np.r_[np.arange(100) // 10, np.nan], [0, 0.25, 1]).tolist() == [0, 2, 9]
    values = np.arange(101) + np.random.default_rng(0).uniform(0, 0.1, 101)
    found = quantiles(values, [0, 0.25, 0.5, 1])
    assert_allclose(found, [0, 25, 50, 100], atol=2.1)
    assert not (8 * found % 1).any() and not np.isin(found, values).any()


DOSES = np.repeat([0, 5, 10, 500, 1000], 40)
CLUSTER = np.r_[AGES, 1000 * AGES[:10]]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "values",
    [
        DOSES,
        DOSES[::20],
        DOSES[::40],
        -DOSES,
        np.repeat([0, 5, 10, 1000], 40),
        np.r_[np.zeros(900), DOSES],
        np.r_[AGES, [998] * 5, [999] * 40],
        np.r_[AGES, [-1] * 100],
        np.r_[AGES, [999] * 600],
        np.r_[np.arange(400) % 5, [99] * 20],
        np.r_[np.zeros(400), 6, 107, 125],
        CLUSTER,
    ],
)
def test_doses_codes_and_far_clusters_stay_apart(values, container):
    assert_array_equal(bounded(values, container), values)


@pytest.mark.parametrize("values", [DOSES, CLUSTER, AGES[:12], np.arange(30) % 3 == 0])
def test_a_lone_far_value_is_bounded_whatever_else_the_column_holds(values):
    result = bounded(np.r_[values, 999_999])
    assert_array_equal(result[:-1], values)
    assert values.max() < result[-1] < 4 * values.max()
