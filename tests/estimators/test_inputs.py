import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.estimators.preparing import prepare
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.cells import CellError
from pbdn_pymc.tables.roles import ColumnWarning
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning

FRAME = pd.DataFrame({"age": [30.0, 40, 50, 60], "sex": ["f", "m", "f", "m"]})
MATRIX = [[30, 0], [40, 1], [50, 0], [60, 1]]


class Reader(Estimator):
    def fit(self, X, y=None):
        inputs, target, rows = prepare(X, np.arange(np.shape(X)[0]) if y is None else y)
        self.fit_, self.matrix_ = Fit(inputs, Family(), Weights(), target), rows.matrix
        return self


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("dirty", [False, True])
def test_a_memory_map_is_never_copied(dtype, dirty, tmp_path):
    cells = np.random.default_rng(0).integers(4, size=(60_000, 300), dtype=np.uint8)
    labels = np.arange(len(cells)) % 2
    if dirty:
        cells[2], cells[50_000, 7] = cells[0], 255
    np.save(tmp_path / "X.npy", cells.astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        reader = Reader().fit(X, labels)
        with warnings.catch_warnings(action="ignore", category=UnfamiliarRowWarning):
            again = reader._read(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * X.size  # a boolean mask of X would take X.size bytes
    assert reader.matrix_.shape == (len(X) - dirty, 300)
    assert_array_equal(reader.matrix_[5:9], X[5 + dirty : 9 + dirty])
    assert again[[50_000]][0, 7] < 10


def test_sparse_input_becomes_csr_and_arrays_get_names():
    reader = Reader().fit(sparse.csc_array(np.eye(3)))
    assert reader.matrix_.format == "csr"
    assert reader.encoder_.names == ("x0", "x1", "x2")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.ndarray.tolist])
def test_an_infinite_cell_is_located(container):
    X = np.ones((5, 3))
    X[3, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity at row 3, column 2"):
        Reader().fit(container(X))


@pytest.mark.parametrize("container", [np.asarray, np.float32, np.ndarray.tolist])
def test_nan_in_an_array_is_a_gap_as_in_a_frame(container):
    whole = np.random.default_rng(0).integers(100, size=(60, 2)).astype(float)
    X = np.where(np.arange(60)[:, None] < [10, 0], np.nan, whole)
    for training in (X, whole):
        reader, framed = Reader().fit(container(training)), Reader().fit(pd.DataFrame(training))
        assert_array_equal(reader.matrix_, framed.matrix_)
        assert_array_equal(reader._read(container(X)), framed._read(pd.DataFrame(X)))
    assert get_tags(reader).input_tags.allow_nan


TEXTS = np.random.default_rng(0).choice(["a", "b", None], 60).tolist()


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_string()], ids=str)
def test_arrow_text_in_pandas_is_read_as_plain_text(kind):
    plain = pd.DataFrame({"x": np.arange(60.0), "g": TEXTS})
    arrow = plain.assign(g=pd.arrays.ArrowExtensionArray(pa.array(TEXTS, kind)))
    reader = Reader().fit(arrow)
    assert_array_equal(reader.matrix_, Reader().fit(plain).matrix_)
    for rows in (slice(3), slice(None)):
        assert_array_equal(reader._read(arrow[rows]), reader._read(plain[rows]))


def test_a_type_that_cannot_be_read_is_named_with_its_column():
    X = pl.DataFrame({"x": np.arange(60.0), "big": pl.Series(range(60), dtype=pl.Int128)})
    with pytest.raises(ValueError, match="Column 'big' has the type Int128"):
        Reader().fit(X, np.arange(60) % 2)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.csr_array([[1.0, np.nan], [2.0, 3.0]]), "sparse, .* NaN at row 0, column 1"),
        (FRAME.to_numpy(), "holds text"),
        (FRAME[:0], "empty"),
        (FRAME.assign(age=[1, np.inf, 2, 3]), "position 1, column 'age' holds 'infinity'"),
        (FRAME.set_axis(["a", "a "], axis=1), "More than one column is named 'a'"),
    ],
)
def test_bad_training_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        Reader().fit(X)


def test_a_lazy_frame_is_named():
    with pytest.raises(ValueError, match=r"LazyFrame. Pass X.collect\(\)"):
        Reader().fit(pl.from_pandas(FRAME).lazy(), [0, 1, 0, 1])


def test_a_refused_fit_keeps_the_old_encoding():
    reader = Reader().fit(FRAME)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        reader.fit(np.eye(3), [0, 1])
    assert_array_equal(reader._read(FRAME), MATRIX)


def test_reading_needs_a_fit():
    with pytest.raises(NotFittedError):
        Reader()._read(FRAME)


def test_columns_are_found_by_name():
    reader = Reader().fit(FRAME)
    assert reader.feature_names_in_.tolist() == ["age", "sex"]
    assert reader.encoder_.names == ("age", "sex=m")
    shuffled = FRAME.assign(extra="x")[["sex", "extra", "age"]].set_axis([9, 9, 2, 0])
    assert_array_equal(reader._read(shuffled), MATRIX)
    assert_array_equal(reader._read(pl.from_pandas(shuffled)), MATRIX)
    with pytest.raises(ValueError, match="missing: 'age'"):
        reader._read(FRAME[["sex"]])


def test_rows_without_names_are_read_by_position_with_a_warning():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(Reader().fit(FRAME)._read([[35, "m"]]), [[35, 1]])
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_array_equal(
            Reader().fit(FRAME[["age"]].to_numpy())._read(FRAME[["age"]]), FRAME[["age"]]
        )


def test_refitting_on_an_array_forgets_the_names():
    assert not hasattr(Reader().fit(FRAME).fit(np.eye(2)), "feature_names_in_")


def test_a_list_of_dicts_is_read_like_a_frame():
    reader = Reader().fit(FRAME)
    assert_array_equal(reader._read(FRAME.to_dict("records")), MATRIX)
    assert_array_equal(reader._read([{"sex": "m", "age": "35"}, {"age": 50}]), [[35, 1], [50, 0.5]])
    with pytest.raises(ValueError, match="missing: 'age'"):
        reader._read([{"sex": "m", "aeg": 35}])
    with pytest.raises(ValueError, match=r"Pass \[X\] for one row"):
        reader._read({"sex": "m", "age": 35})


def test_masked_cells_are_gaps():
    X = np.random.default_rng(0).normal(size=(60, 2))
    masked = np.ma.masked_equal(np.where(np.arange(60)[:, None] < [10, 0], -999, X), -999)
    gaps = pd.DataFrame(masked.filled(np.nan))
    assert_array_equal(Reader().fit(masked).matrix_, Reader().fit(gaps).matrix_)
    assert_array_equal(Reader().fit(masked)._read(masked), Reader().fit(gaps)._read(gaps))
    filled = Reader().fit(X)._read(masked)
    assert filled[:10, 0] == pytest.approx(np.median(X[:, 0]), abs=0.1)
    assert_array_equal(filled[10:], X[10:])
    with pytest.raises(ValueError, match="masked.* in 10 of 60 rows"):
        Reader().fit(X, masked[:, 0])


def test_a_fault_is_located_among_the_users_rows_although_copies_are_dropped():
    cells = [f"{each // 3}.5" for each in range(90)] + ["oops"]
    with pytest.raises(CellError, match="position 90"):
        Reader().fit(pd.DataFrame({"dose": cells}), np.arange(91) // 3)


def test_columns_left_out_are_named_once():
    frame = pd.DataFrame({"id": np.arange(50), "x": np.arange(50) / 7})
    with pytest.warns(ColumnWarning, match="left out of the model: 'id'") as caught:
        Reader().fit(frame)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("copies", [1, 20])
def test_unfamiliar_cells_are_listed_and_warned_of(copies):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.integers(18, 90, 300), "sex": rng.choice(["f", "m"], 300)})
    reader = Reader().fit(people)
    assert reader.unfamiliar(people).empty
    new = pd.DataFrame(
        {"age": [95, 670, 40, None], "sex": ["f", "m", "x", None]}, index=list("abcd")
    )
    new = pd.concat([new] * copies)
    assert reader.unfamiliar(new)[:3].to_numpy().tolist() == [
        ["b", "age", 670, "far value"],
        ["c", "sex", "x", "unseen category"],
        ["d", None, None, "empty row"],
    ]
    with pytest.warns(UnfamiliarRowWarning, match="In row b, 670 in column 'age' is far") as caught:
        assert 95 == reader._read(new)[0, 0] < reader._read(new)[1, 0] < 200
    assert caught[0].filename == __file__


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_a_far_value_in_an_array_is_reported_and_the_array_is_untouched(container):
    X = np.random.default_rng(0).normal(size=(100, 3))
    reader = Reader().fit(container(X))
    X[4, 2] = 670
    new = container(X)
    assert reader.unfamiliar(new).to_numpy().tolist() == [[4, "x2", 670, "far value"]]
    with pytest.warns(UnfamiliarRowWarning, match="In row 4, 670 in column 'x2'"):
        assert dense(reader._read(new)).max() < 10
    assert new[4, 2] == 670
