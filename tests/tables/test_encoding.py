import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.tables.cells import CellError
from pbdn_pymc.tables.columns import MAX_CATEGORIES
from pbdn_pymc.tables.encoding import CELL_BY_CELL, TableEncoder
from pbdn_pymc.tables.roles import ColumnWarning

NOISE = np.random.default_rng(0).normal(size=100)


def encoder_of(values):
    return TableEncoder.of(pd.DataFrame({"c": values}))


def encode(values, new=None):
    """Encode some rows, which must come out the same cell by cell and in a long table."""
    encoder, rows = encoder_of(values), pd.DataFrame({"c": values if new is None else new})
    matrix = encoder.apply(rows)
    if len(rows) <= CELL_BY_CELL:
        long = encoder.apply(pd.concat([rows] * (CELL_BY_CELL + 1)))
        assert_array_equal(dense(long)[: len(rows)], dense(matrix))
    return matrix


@pytest.mark.parametrize(
    "values",
    [
        [1.0, 0.0, np.nan, 1.0],
        pd.array([1, 0, None, 1], dtype="Int64"),
        pd.array([True, False, None, True], dtype="boolean"),
        pd.array([1, 0, None, 1], dtype="int8[pyarrow]"),
        [True, False, None, True],
        ["TRUE", "false", "", "True"],
        [" 1", "0.0", "?", "1e0"],
        [Decimal(1), Decimal(0), None, Decimal(1)],
        pd.to_timedelta([24, 0, None, 24], unit="h"),
        pd.Series(pd.to_timedelta([24, 0, None, 24], unit="h"), dtype=object),
        pd.to_datetime(["1970-01-02", "1970-01-01", None, "1970-01-02"]),
        pd.to_datetime(["1970-01-02", "1970-01-01", None, "1970-01-02"], utc=True).tz_convert(
            "CET"
        ),
        pd.PeriodIndex(["1970-01-02", "1970-01-01", None, "1970-01-02"], freq="D"),
        [datetime.date(1970, 1, 2), datetime.date(1970, 1, 1), None, datetime.date(1970, 1, 2)],
        ["1970-01-02", "1970/1/1", "NA", "1970-01-02T01:00:00+01:00"],
    ],
)
def test_quantities_become_one_feature_with_the_median_in_gaps(values):
    assert_array_equal(encode(values), [[1], [0], [1], [1]])


def test_common_gaps_get_a_flag():
    values = [1.0, 2.0, 2.0, 9.0, None, None]
    assert encoder_of(values).names == ("c", "c is missing")
    assert_array_equal(encode(values, [None, 5]), [[2, 1], [5, 0]])


def test_the_median_that_is_kept_is_no_single_rows_value():
    assert encoder_of([1.0] * 10 + [2.0] + [6.0] * 10).columns[0].median not in (1, 2, 6)
    assert encoder_of([1.0] * 9 + [2.0] * 2 + [6.0] * 10).columns[0].median == 2


def test_categories_gaps_and_rare_values_get_indicators():
    values = ["red"] * 3 + ["blue"] * 2 + [None, "", "mauve", "teal"]
    assert encoder_of(values).names == ("c=blue", "c=red", "c is rare", "c is missing")
    assert_array_equal(encode(values, ["blue", " red ", "never seen", None]), np.eye(4))
    assert "mauve" not in repr(encoder_of(values))


def test_features_follow_the_columns():
    frame = pd.DataFrame({"a": list("xyxy"), "n": [3, 3, None, None], "m": [5, 6, 7, 8]})
    encoder = TableEncoder.of(frame)
    assert encoder.names == ("a=y", "n", "n is missing", "m")
    assert_array_equal(encoder.apply(frame[1:3]), [[1, 3, 0, 6], [0, 3, 1, 7]])


def test_an_unseen_category_is_the_average_row():
    values = ["a"] * 5 + ["b"] * 3 + ["c"] * 2
    assert_allclose(encode(values, ["z", None]), [encode(values).mean(axis=0)] * 2)


def test_a_rare_spelling_joins_the_usual_one_but_common_ones_stay_apart():
    assert encoder_of(["Male"] * 3 + ["male", "MALE.", "F", "F"]).names == ("c=Male",)
    assert_array_equal(encode(["AA", "Aa", "aa"] * 2)[:3], np.eye(3))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (pd.Categorical(["1", "2", "x"] * 2), [1, 2]),
        (pd.Categorical([1, 2, 3] * 2), [1.0, 2.0]),
        (pd.Categorical([1, 2, 3] * 2), ["1", "2.0"]),
        (["007", "008", "010"] * 2, [7, 8]),
        (["FALSE", "TRUE", "maybe"] * 2, [False, True]),
    ],
)
def test_categories_survive_a_change_of_dtype(trained, given):
    assert_array_equal(encode(trained, given), np.eye(3)[:2])


def test_each_row_read_alone_from_csv_is_encoded_as_in_the_table():
    rows = ["1.5,a,2024-01-01,True", ",,,", "2,b,2024-03-01,False", "4,c,2024-02-01,True"]
    table = pd.read_csv(io.StringIO("\n".join(["n,c,d,b", *rows, *rows])))
    encoder = TableEncoder.of(table)
    for row, expected in zip(rows, encoder.apply(table), strict=False):
        text = f"n,c,d,b\n{row}"
        assert_array_equal(encoder.apply(pd.read_csv(io.StringIO(text)))[0], expected)
        polars = pl.read_csv(text.encode(), try_parse_dates=True)
        assert_array_equal(encoder.apply(polars)[0], expected)
        assert_array_equal(encoder.apply(pl.concat([polars] * 40))[0], expected)
        assert_array_equal(encoder.apply(polars.to_arrow())[0], expected)
        assert_array_equal(encoder.apply(polars.to_dicts())[0], expected)
        assert_array_equal(encoder.apply(polars.to_dicts() * 40)[0], expected)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("name", [f"Person {i}" for i in range(100)]),
        ("name", pd.Categorical([f"Person {i}" for i in range(100)])),
        ("ticket", [f"A/{i}" if i % 4 == 0 else f"9{i}" for i in range(100)]),
        ("record", np.random.default_rng(0).permutation(125)[:100]),
        ("record", [str(i) for i in range(100)]),
        ("Unnamed: 0", np.arange(100)),
        ("row_number", np.arange(100) + 1),
        ("bonus", [1234.5, 77.25] + [None] * 98),
        ("customerId", np.arange(100.0) * 7919),
        ("account number", np.arange(100) * 7919),
        ("blank", [None] * 100),
        ("bonus", [1234.5] + [None] * 99),
        ("bonus", ["1234.5"] + ["-"] * 99),
        ("ssn", np.arange(100) * 7919 + 10**8),
        ("phone", np.arange(100) // 5 * 7919 + 10**9),
        ("user_id", np.arange(100) // 5 * 7919),
        ("patientID", [f"Person {i // 5}" for i in range(100)]),
        ("Customer Name", [f"Person {i // 5}" for i in range(100)]),
        ("who", [f"Person {i // 3}" for i in range(100)]),
        ("login", pd.Categorical([f"Person{i // 20}@example.org" for i in range(100)])),
        ("reach", [f"+44 20 7946 0{i:03}" for i in range(100)]),
        ("mobile", [f"+34 600 000 {i // 5:03}" for i in range(100)]),
        ("host", [f"192.0.2.{i}" for i in range(100)]),
    ],
)
def test_identifiers_are_left_out_and_leave_no_trace(name, values):
    encoder = TableEncoder.of(pd.DataFrame({name: values, "x": NOISE}))
    assert [role.name for role in encoder.unused] == [name]
    assert encoder.names == ("x",)
    assert "Person" not in repr(encoder)
    assert_array_equal(encoder.apply(pd.DataFrame({"x": [3.0]})), [[3]])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", np.arange(100) * 137),
        ("temperature", np.random.default_rng(0).permutation(np.arange(20, 120))),
        ("savings_account", np.arange(100) * 7919),
        ("revenue_mobile", np.arange(100) * 7919 + 10**6),
        ("atomic_number", np.arange(100) + 1),
        ("price_index", np.arange(100) + 90),
        ("温度", np.arange(100)),
        ("year", np.arange(1900, 2000)),
        ("dose", np.arange(100.0)),
        ("store_id", np.arange(100) % 5),
        ("humid", np.arange(100) * 137),
        ("id_checks", np.arange(100) % 20),
        ("id_01", np.arange(100) % 20),
        ("n_ids", np.arange(100) % 20),
        ("phone", np.arange(100) % 20),
    ],
)
def test_whole_numbers_that_measure_something_are_kept(name, values):
    assert TableEncoder.of(pd.DataFrame({name: values, "x": NOISE})).names == (name, "x")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("country_name", [f"Land {i % 20}" for i in range(100)]),
        ("store_id", pd.Categorical([f"S{i % 20}" for i in range(100)])),
        ("version", [f"1.{i % 20}.0" for i in range(100)]),
        ("seat", [f"{i % 20}{'ABCD'[i % 4]}" for i in range(100)]),
    ],
)
def test_categories_that_resemble_identifiers_or_numbers_are_kept(name, values):
    assert len(TableEncoder.of(pd.DataFrame({name: values, "x": NOISE})).names) == 21


def test_many_small_categories_keep_their_own_features_but_a_few_rare_ones_do_not():
    shops = np.random.default_rng(0).permutation(np.arange(2000) // 10)[:1300]
    levels = encoder_of([f"shop {each}" for each in shops]).columns[0].levels
    assert np.isin([f"shop {each}" for each in shops], levels).mean() >= 0.99
    few_rare = ["a"] * 600 + ["b"] * 680 + [f"rare {each // 4}" for each in range(20)]
    assert encoder_of(few_rare).names == ("c=a", "c=b", "c is rare")


def test_a_frame_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="No column is left to learn from: 'c'"):
        encoder_of([f"Person {i}" for i in range(30)])


@pytest.mark.parametrize(
    ("values", "row", "fault"),
    [
        ([1.5, 2.5, "oops", 3.5], 2, "stray"),
        ([*map(str, range(50)), "about 3"], 50, "stray"),
        (["unknown"] * 60 + [f"{i}.5" for i in range(40)], 0, "stray"),
        ([f"{x:.2f}" for x in NOISE[:80]] + [f"note {i}" for i in range(20)], 80, "stray"),
        (["1", "1,5", "2,5"] * 20, 1, "notation"),
        ([f"${i},200" for i in range(30)], 0, "notation"),
        ([f"{i}%" for i in range(30)] * 3, 0, "notation"),
        ([f"{i} kg" for i in range(30)] * 3, 0, "notation"),
        ([f"{i}{'KM'[i % 2]}" for i in range(30)] * 9, 0, "notation"),
        ([f"{i}.200.000" for i in range(1, 30)] * 9, 0, "notation"),
        (["01/02/2024", "03/04/2024"] * 5, 0, "date"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], 2, "date"),
        (["2024-02-01", "2024-02-31", "2024-03-01"], 1, "date"),
    ],
)
def test_numbers_and_dates_with_faults_are_never_categories(values, row, fault):
    with pytest.raises(CellError, match=f"position {row}, column 'c' holds") as caught:
        encoder_of(values)
    assert (caught.value.value, caught.value.fault) == (values[row], fault)


DAYS = pd.date_range("2023-12-01", periods=60, freq="5D")


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y"]
    + ["%b %d, %Y", "%A, %B %d, %Y", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y.%m.%d", "%d%b%Y"],
)
def test_dates_that_can_be_read_only_one_way_equal_the_clean_ones(form):
    assert_array_equal(encode(DAYS.strftime(form)), encode(DAYS))
    assert_array_equal(encode(DAYS.strftime(form), DAYS[:2].strftime(form)), encode(DAYS)[:2])
    assert_array_equal(encode(DAYS, DAYS.strftime(form)), encode(DAYS))


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("03-MAR-21", "2021-03-03"),
        ("Sept 3rd, 1999", "1999-09-03"),
        ("3 jan 70", "1970-01-03"),
        ("1/15/2023 3:04:05 PM", "2023-01-15 15:04:05"),
        ("2023-01-15 3:04 PM", "2023-01-15 15:04"),
        ("Sun Jan 15 10:00:00 2023", "2023-01-15 10:00"),
        ("15 Jan 2023 10:00 +0200", "2023-01-15 08:00"),
    ],
)
def test_a_date_is_read_as_people_write_it(text, moment):
    assert_allclose(encode([text]), encode([pd.Timestamp(moment)]), rtol=1e-14)


@pytest.mark.parametrize("text", ["31-Feb-24", "31/02/24", "Monday 5 2024", "March 2024", "5/6"])
def test_an_impossible_or_partial_date_is_refused(text):
    with pytest.raises(CellError, match="is not a date"):
        encode(DAYS, [text])


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(CellError, match="'01/02/2024', which could have the day or the month"):
        encode(DAYS, ["01/02/2024"])
    with pytest.raises(CellError, match="'02/13/2024', which is not a date with the day first"):
        encode(DAYS.strftime("%d/%m/%Y"), ["02/01/2024", "02/13/2024"])


@pytest.mark.parametrize(
    "values", [["May", "June", "July"], ["1-5", "6-10", "11-20"], ["9:30", "10:30", "11:00"]]
)
def test_parts_of_dates_are_categories(values):
    assert len(encoder_of(values * 10).names) == 3


def test_stray_text_is_refused_in_prediction_too():
    with pytest.raises(CellError, match="'heavy'"):
        encode([1.5, 2.5], ["2", "heavy"])


def test_grades_are_categories_with_a_warning_and_ordinals_without():
    with pytest.warns(ColumnWarning, match=r"'c' is read as categories.*'3\+'"):
        assert encoder_of(["0", "1", "3+"] * 10).names == ("c=0", "c=1", "c=3+")
    assert encoder_of(["1st", "2nd", "3rd"] * 10).names == ("c=1st", "c=2nd", "c=3rd")


def test_many_categories_are_sparse_up_to_the_limit():
    values = np.repeat([f"town {i}" for i in range(MAX_CATEGORIES + 1)], 10)
    matrix = encode(values[10:])
    assert matrix.format == "csr"
    assert (matrix.shape[1], matrix.nnz) == (MAX_CATEGORIES, 10 * MAX_CATEGORIES)
    with pytest.raises(ValueError, match="limit is 1,000.*TargetEncoder"):
        encoder_of(values)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_long_frame_of_floats_still_has_its_gaps_filled_and_far_values_bounded(library):
    encoder = encoder_of(NOISE)
    assert_array_equal(encoder.apply(library({"c": NOISE}))[:, 0], NOISE)
    assert encoder.apply(library({"c": [*NOISE, None]}))[-1] == encoder.columns[0].median
    assert encoder.apply(library({"c": [*NOISE, 999.0]}))[-1] == encoder.bounds.high
