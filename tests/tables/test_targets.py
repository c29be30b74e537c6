import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pbdn_pymc.tables.targets import MAX_CLASSES, encode_labels, numeric_targets

MONDAY, FRIDAY = datetime.date(2024, 1, 1), datetime.date(2024, 1, 5)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["b", "a", "b"], ["a", "b"]),
        (np.array(["b", "a", "b"]), ["a", "b"]),
        ([7.0, -1.0, 7.0], [-1, 7]),
        ([FRIDAY, MONDAY, FRIDAY], [MONDAY, FRIDAY]),
        ([1, "other", 1], ["other", 1]),
        (pd.Series([True, False, True], dtype="boolean"), [False, True]),
        (pd.Series([10, 2, 10], dtype="Int64", index=[5, 3, 1]), [2, 10]),
        (pd.Series(pd.Categorical(["b", "a", "b"], ["unused", "b", "a"])), ["a", "b"]),
        (pl.Series(["b", "a", "b"]), ["a", "b"]),
    ],
)
def test_labels_of_any_type_get_sorted_classes_and_codes(y, classes):
    found, codes = encode_labels(y)
    assert found.tolist() == classes
    assert codes.tolist() == [1, 0, 1]


def test_integers_in_an_object_column_stay_scorable():
    assert encode_labels(np.array([3, 4], dtype=object))[0].dtype.kind == "i"


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", np.nan, "b"], "missing .* 1 of 3 rows, first at position 1"),
        (pl.Series(["a", "b", None]), "missing"),
        (pd.Series([1, None, 2], dtype="Int64"), "missing"),
        (["a", "a"], "one class, 'a'"),
        ([0.0, 0.7], "continuous .*0.7"),
        ([0.0, np.inf], "continuous"),
        (np.arange(MAX_CLASSES + 1), f"limit is {MAX_CLASSES}"),
        (np.eye(3), "1d array"),
        ([], "empty"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y)


def test_numeric_targets_are_floats():
    y = numeric_targets(pd.Series([1, 2], dtype="Int64"))
    assert y.dtype == np.float64
    assert y.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["1.5", "high"], "'high'"),
        ([1.0, np.inf], "infinity"),
        ([1.0, None], "missing"),
        (np.array([MONDAY, FRIDAY], dtype="datetime64[D]"), "dates"),
    ],
)
def test_bad_numeric_targets_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        numeric_targets(y)
