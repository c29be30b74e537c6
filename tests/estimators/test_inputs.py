import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from pbdn_pymc.estimators.inputs import TableEstimator
from pbdn_pymc.options import check_choice, check_count, check_number

FRAME = pd.DataFrame({"age": [30.0, 40, 50, 60], "sex": ["f", "m", "f", "m"]})
MATRIX = [[30, 0], [40, 1], [50, 0], [60, 1]]


class Reader(TableEstimator):
    def fit(self, X, y=None):
        self.matrix_ = self._read_training(X, np.zeros(np.shape(X)[0]) if y is None else y)
        return self


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_a_memory_map_is_neither_copied_nor_mirrored(dtype, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((8000, 1000), dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        reader = Reader().fit(X)
        again = reader._read(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.shares_memory(reader.matrix_, X)
    assert np.shares_memory(again, X)
    assert peak < X.size / 2  # a boolean mask of X would take X.size bytes


def test_sparse_input_becomes_csr_and_arrays_get_names():
    reader = Reader().fit(sparse.csc_array(np.eye(3)))
    assert reader.matrix_.format == "csr"
    assert reader.encoder_.names == ("x0", "x1", "x2")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_non_finite_cell_is_located(container, value, word):
    X = np.ones((5, 3))
    X[3, 2] = value
    with pytest.raises(ValueError, match=f"{word} at row 3, column 2"):
        Reader().fit(container(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1.0, None], [2.0, 3.0]], "NaN at row 0, column 1"),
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
        assert_array_equal(Reader().fit(np.eye(1))._read(FRAME[["age"]]), FRAME[["age"]])


def test_refitting_on_an_array_forgets_the_names():
    assert not hasattr(Reader().fit(FRAME).fit(np.eye(2)), "feature_names_in_")


def test_option_checks_accept_their_bounds_and_name_the_option():
    check_choice("mode", None, ("a", None))
    check_count("draws", np.int64(0), minimum=0)
    check_number("rate", 1, above=0, maximum=1)
    for value in ("c", ["a"], np.array(["a", "b"])):
        with pytest.raises(ValueError, match="mode must be one of 'a', 'b'"):
            check_choice("mode", value, ("a", "b"))
    for value in (0, 2.0, True, "2"):
        with pytest.raises(ValueError, match="draws must be an integer of at least 1"):
            check_count("draws", value)
    for value in (0, 1.5, np.nan, True, None):
        with pytest.raises(ValueError, match="rate must be a finite number, above 0, at most 1"):
            check_number("rate", value, above=0, maximum=1)
