"""How much each row counts, given copies, weights and groups."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pbdn_pymc.estimators.preparing import prepare
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.holdout import held_out
from pbdn_pymc.tables.repeats import MOST_SPREAD
from pbdn_pymc.tables.roles import ColumnWarning
from pbdn_pymc.tables.training import subjects

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = RNG.logistic(size=300) < 1.5 * X[:, 0]
KINDS = RNG.integers(3, size=(2000, 3))
SURVIVED = RNG.logistic(size=2000) < KINDS[:, 0] - 1
FIVES = np.arange(300).repeat(5)


def rows(*args, exposure=None, **options):
    return prepare(*args, extras={"exposure": exposure}, classify=True, **options).rows


def assert_same(first, second):
    assert_array_equal(dense(first.matrix), dense(second.matrix))
    assert_array_equal(first.y, second.y)
    assert_array_equal(first.weights, second.weights)


def mixed_frame(cells):
    return pd.DataFrame(cells).assign(kind=np.where(cells[:, 1] > 0, "a", None))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, mixed_frame])
@pytest.mark.parametrize(("cells", "y"), [(X, Y), (KINDS, SURVIVED)])
def test_whole_weights_are_repeats_in_any_order(container, cells, y):
    weights = np.random.default_rng(1).integers(4, size=len(y))
    repeated = np.random.default_rng(2).permutation(np.arange(len(y)).repeat(weights))
    assert_same(rows(container(cells), y, weights), rows(container(cells[repeated]), y[repeated]))


@pytest.mark.parametrize("container", [np.asarray, mixed_frame])
@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (X, Y),
        (KINDS, SURVIVED),
        (np.c_[X[:, 0], np.ones(300)], Y),
        (np.array(list(itertools.product([0, 1], repeat=8))), Y[:256]),
    ],
)
@pytest.mark.parametrize("times", [2, 5, 20])
def test_even_copies_of_a_table_are_the_table(container, cells, y, times):
    copied = rows(container(cells.repeat(times, 0)), y.repeat(times))
    assert_same(copied, rows(container(cells), y))


def customers(kinds, idle, columns):
    """Return 300 active customers, then idle ones who differ only in their region."""
    rng = np.random.default_rng(3)
    activity = np.r_[rng.gamma(4, 25, (300, columns)).round(2), np.zeros((idle, columns))]
    return np.c_[activity, rng.integers(kinds, size=300 + idle)], np.r_[Y, np.zeros(idle, bool)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("shape", [(1, 1600, 2), (8, 1600, 2), (100, 9000, 5), (1000, 8000, 20)])
def test_idle_rows_count_in_full_and_take_nothing_from_the_rest(container, shape):
    cells, y = customers(*shape)
    found = rows(container(cells), y)
    assert found.weights[dense(found.matrix)[:, 0] > 0].tolist() == [1] * 300
    assert found.weights.sum() == len(y)
    assert_same(rows(container(cells.repeat(3, 0)), y.repeat(3)), found)


def test_idle_rows_do_not_change_what_fractional_weights_give_the_rest():
    cells, y = customers(8, 1600, 2)
    found = rows(cells, y, np.random.default_rng(0).uniform(0.9, 1.1, len(y)))
    assert_allclose(found.weights[found.matrix[:, 0] > 0], 1, atol=0.11)


def test_a_category_that_only_one_heavy_row_has_gets_a_feature():
    cells, y = customers(1, 1600, 2)
    frame = pd.DataFrame(cells).assign(status=np.where(cells[:, 0] > 0, "active", "idle"))
    assert "status=idle" in prepare(frame, y, classify=True).inputs.encoder.names


def test_a_few_heavy_measured_rows_take_nothing_from_a_table_of_categories():
    cells, y = np.r_[KINDS, X[:8, :3].repeat(500, 0)], np.r_[KINDS[:, 0] > 0, Y[:8].repeat(500)]
    assert rows(cells, y).weights.sum() == 6000


def test_copies_are_found_behind_an_identifier_and_cannot_turn_names_into_categories():
    people = pd.DataFrame(X).assign(who=[f"Person {each}" for each in range(300)])
    joined = people.iloc[FIVES].assign(order_id=np.arange(1500))
    with pytest.warns(ColumnWarning, match="'who'.*'order_id'"):
        assert_same(rows(joined, Y[FIVES]), rows(X, Y))


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (KINDS, SURVIVED),
        (KINDS, KINDS[:, 0] == KINDS[:, 1]),
        (np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 100), [0, 1, 1, 0] * 100),
        (pd.DataFrame({"shop": [f"s{i // 10}" for i in range(2000)]}), SURVIVED),
        (np.eye(200).repeat(10, 0), SURVIVED),
        (X[:40].repeat(50, 0), RNG.random(2000) < 0.02),
        (X.repeat(20, 0), np.arange(6000) % 100 == 0),
    ],
)
def test_repeats_that_are_evidence_count_in_full(cells, y):
    assert rows(cells, y).weights.sum() == len(y)


def test_aggregated_counts_count_in_full_in_a_limited_number_of_rows():
    found = rows([[0], [0], [1], [1]], [0, 1, 0, 1], [700_000, 300_000, 400_000, 600_000])
    assert len(found.y) <= MOST_SPREAD
    assert found.weights[(found.matrix[:, 0] == 1) & (found.y == 1)].sum() == 600_000


@pytest.mark.parametrize(
    ("copies", "median"), [(np.where(X[:, 0] > 1, 9, 1), 1), (np.arange(300) % 7 + 1, 4)]
)
def test_uneven_copies_keep_their_proportions_and_the_median_row_counts_once(copies, median):
    found = rows(X.repeat(copies, 0), Y.repeat(copies))
    assert_allclose(np.sort(found.weights), np.sort(copies) / median)
    assert np.average(found.y, weights=found.weights) == pytest.approx(Y.repeat(copies).mean())


@pytest.mark.parametrize("weight", [1e-300, 1 / 300, 7, 1e6, 1e300])
def test_the_unit_of_the_weights_does_not_matter(weight):
    assert_same(rows(X, Y, np.full(300, weight)), rows(X, Y))


def test_one_heavy_row_does_not_erase_the_others():
    assert np.median(rows(X, Y, np.r_[1000, np.ones(299)]).weights) == 1


def test_fractional_weights_sum_to_the_effective_sample_size():
    weights = np.where(Y, 0.9, 0.1)
    total = rows(X, Y, weights).weights.sum()
    assert total == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_class_weights_are_fractional_sample_weights_and_can_balance():
    weighted = rows(X, Y, class_weight={True: 4})
    assert_allclose(weighted.weights, rows(X, Y, np.where(Y, 1, 0.25)).weights)
    balanced = rows(X, X[:, 0] > 1, class_weight="balanced")
    assert np.average(balanced.y, weights=balanced.weights) == pytest.approx(0.5)


def test_a_class_without_weight_is_dropped_and_a_kept_encoder_gives_the_same_rows():
    y = np.r_[["odd"], np.where(Y[1:], "yes", "no")]
    inputs, target, first = prepare(mixed_frame(X), y, y != "odd", classify=True)
    earlier = Fit(inputs, family=None, weights=None, target=target)
    assert target.labels.tolist() == ["no", "yes"]
    assert_same(rows(mixed_frame(X), y, y != "odd", earlier=earlier), first)
    with pytest.raises(ValueError, match="'odd', which is not in classes_"):
        rows(mixed_frame(X), y, earlier=earlier)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": -(X[:, 0] ** 2)}, "sample_weight must be finite and at least 0"),
        ({"sample_weight": np.zeros(300)}, "zero in every row"),
        ({"sample_weight": np.ones(5)}, "sample_weight has 5"),
        ({"sample_weight": ["heavy"] * 300}, "sample_weight must hold numbers"),
        ({"exposure": np.arange(300)}, "exposure must be finite and above 0.*position 0"),
        ({"groups": [None] + ["a"] * 299}, "groups is missing"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": {"yes": 2}}, "class_weight names 'yes'"),
        ({"class_weight": {True: -1}}, r"class_weight\[True\]"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rows(X, Y, **options)


def test_near_copies_in_a_group_count_as_one_row():
    noisy = X[FIVES] + 0.1 * np.random.default_rng(1).normal(size=(1500, 4))
    found = rows(noisy, Y[FIVES], groups=FIVES)
    assert 300 <= found.weights.sum() < 330
    assert (np.bincount(found.groups) == 5).all()


def test_uneven_copies_in_a_group_count_as_one_row():
    subject = np.arange(300).repeat(np.arange(300) % 7 + 1)
    assert rows(X[subject], Y[subject], groups=subject).weights.tolist() == [1] * 300


def test_independent_rows_in_a_group_lose_little():
    assert rows(X, Y, groups=np.arange(300) // 10).weights.sum() == 300
    assert rows(KINDS, SURVIVED, groups=np.arange(2000) // 100).weights.sum() == 2000
    visits = X[FIVES] + 0.1 * np.random.default_rng(1).normal(size=(1500, 4))
    outcomes = np.random.default_rng(2).logistic(size=1500) < 1.5 * visits[:, 0]
    assert rows(visits, outcomes, groups=FIVES).weights.sum() > 1100


def test_a_hold_out_keeps_copies_and_groups_together_but_divides_evidence():
    rng = np.random.default_rng(0)
    held = held_out(subjects(X[FIVES], Y[FIVES], np.arange(1500) // 10), 0.2, rng)
    assert held.mean() == 0.2
    assert np.ptp(held.reshape(-1, 10).astype(int), axis=1).max() == 0
    assert len(np.unique(subjects(mixed_frame(X[FIVES]), Y[FIVES]))) == 300
    assert len(np.unique(subjects(KINDS, SURVIVED))) == 2000


def test_a_hold_out_is_stratified_and_leaves_every_class_a_row():
    classes = np.repeat([0, 1, 2], [90, 10, 1])
    held = held_out(np.arange(101), 0.5, np.random.default_rng(0), classes)
    assert np.bincount(classes[held], minlength=3).tolist() == [45, 5, 0]
    assert not held_out(np.zeros(9), 0.5, np.random.default_rng(0)).any()
