import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

import pbdn_pymc as pb
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning


@pytest.mark.parametrize("name", ["age", "town", "seen", "smokes", "income"])
def test_a_curve_is_the_mean_prediction_with_the_column_set_to_each_value(binary, people, name):
    curve = binary.effects(people, name)
    assert list(curve.columns) == [name, "class", "mean", "lower", "upper"]
    assert (curve["class"] == "yes").all() and curve[name].is_monotonic_increasing
    expected = [binary.predict(people.assign(**{name: each}))[:, 1].mean() for each in curve[name]]
    assert_allclose(curve["mean"], expected)


def test_grids_are_in_the_users_own_types(linear, people):
    grids = {name: linear.effects(people, name)[name] for name in ("age", "town", "seen", "smokes")}
    assert grids["age"].dtype == people["age"].dtype and len(grids["age"]) == 30
    assert grids["town"].tolist() == ["Hull", "Leeds", "York"]
    assert grids["smokes"].tolist() == [False, True]
    assert grids["seen"].dt.year.unique().tolist() == [2020]


def test_the_band_holds_the_quantiles_of_the_draws_averages(linear, people):
    curve = linear.effects(people.assign(noise=0.0), "age", grid=[50, 70], prob=0.8)
    rise = curve.iloc[1, 1:] - curve.iloc[0, 1:]
    assert_allclose(rise, [2.0, 1.12, 2.88])  # 21 slopes cut the line into 22 parts


def test_single_rows_get_their_own_curves_under_their_labels(three, people):
    curves = three.effects(people, "age", grid=[30, 60], rows=[7, 2]).set_index(["row", "age"])
    assert curves.index.unique().tolist() == [(1007, 30), (1007, 60), (1002, 30), (1002, 60)]
    assert curves["class"].tolist() == ["low", "middle", "high"] * 4
    expected = three.predict(people.loc[[1002]].assign(age=60))[0]
    assert_allclose(curves["mean"].iloc[-3:], expected)


def test_a_map_has_every_pair_of_values(binary, people):
    table = binary.effects(people, ("town", "age"), grid=4, label="no")
    assert len(table) == 3 * 4
    for town, age, _, mean, *_ in table.itertuples(index=False):
        assert_allclose(mean, binary.predict(people.assign(town=town, age=age))[:, 0].mean())


def test_a_gap_can_be_asked_for(linear, people):
    assert_allclose(np.diff(linear.effects(people, "income", grid=[30, np.nan])["mean"]), 1)


def test_a_stray_value_does_not_stretch_the_grid(linear, people):
    X = people.assign(age=[999_999, *people["age"][1:]])
    with pytest.warns(UnfamiliarRowWarning) as caught:
        assert linear.effects(X, "age")["age"].max() < 80
    assert len(caught) == 1
    with pytest.warns(UnfamiliarRowWarning, match="Paris"):
        linear.effects(people, "town", grid=["Paris"])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda X: X.to_dict("records"), lambda X: X.iloc[:, :0:-1]]
)
def test_other_kinds_of_table_give_the_same_answers(binary, people, convert):
    X = convert(people)
    pd.testing.assert_frame_equal(binary.effects(X, "age"), binary.effects(people, "age"))
    pd.testing.assert_frame_equal(binary.importance(X), binary.importance(people))
    assert_allclose(binary.reasons(X)["mean"], binary.reasons(people)["mean"])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, np.ndarray.tolist])
def test_an_arrays_columns_go_by_position_and_a_point_estimate_has_no_band(formula, convert):
    X = np.random.default_rng(0).integers(0, 4, (50, 2))
    model = formula(lambda x, a: a * x["x1"], [3.0]).fit(X)
    curve = model.effects(convert(X), 1, grid=[0.5, 2])
    assert_allclose(curve[["x1", "mean"]], [[0.5, 1.5], [2, 6]])
    assert curve[["lower", "upper"]].isna().all(axis=None)
    assert model.effects(convert(X), "x0")["x0"].tolist() == [0, 1, 2, 3]


def test_our_headings_give_way_to_the_users(formula):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["mean", "baseline"])
    model = formula(lambda x, a: a * x["mean"], [1.0, 3.0]).fit(X)
    curve = model.effects(X, "mean")
    assert_allclose(curve["mean_"], 2 * curve["mean"])
    assert list(model.contributions(X).columns) == ["mean", "baseline", "baseline_"]


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("agee", {}, "'agee' is neither .* 'name', 'age'"),
        ("name", {}, "leaves out column 'name'"),
        (("age", 1), {}, "two different columns"),
        ("age", {"label": "maybe"}, r"label must be one of \['no', 'yes'\]"),
        ("age", {"prob": 90}, "prob must be"),
        ("age", {"grid": 1}, "grid must be"),
        ("age", {"grid": []}, "grid must be"),
        (("age", "town"), {"grid": [1, 2, 3]}, "a pair of grids"),
        ("age", {"rows": [1000]}, "positions, from 0 to 199"),
        ("age", {"rows": []}, "positions, from 0 to 199"),
    ],
)
def test_a_refused_request_says_why(binary, people, feature, options, message):
    with pytest.raises(ValueError, match=message):
        binary.effects(people, feature, **options)


def test_one_row_is_too_few_to_choose_a_grid_or_to_shuffle(binary, people):
    with pytest.raises(ValueError, match="Pass more rows, or the values as grid"):
        binary.effects(people.head(1), "age")
    with pytest.raises(ValueError, match="needs at least two"):
        binary.importance(people.head(1))


def test_an_unfitted_model_says_so(people):
    with pytest.raises(NotFittedError):
        pb.PBDNClassifier().effects(people, "age")
