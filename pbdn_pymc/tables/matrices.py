"""Checking that an array is a matrix of finite numbers, and finding its gaps."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from pbdn_pymc.numerics.rows import Matrix, chunks, dense


def numeric_matrix(X: Any) -> tuple[Matrix, bool]:
    """Return an array or a sparse matrix as numbers, uncopied if it can be, and if it has gaps.

    A gap is NaN. None and masked cells become that.
    """
    if np.ma.is_masked(X):
        X = np.where(X.mask, None if X.dtype == object else np.nan, X.data)
    try:
        matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        if matrix.dtype.kind not in "biuf":  # a list that holds None, or dates
            matrix = _as_floats(matrix)
    except ValueError as error:
        if "string" not in str(error):
            raise
        raise ValueError(
            f"X holds text ({error}). Text columns work when the model is fitted on a pandas or "
            "polars frame."
        ) from None
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix, matrix.dtype.kind == "f" and _has_gaps(matrix)


def checked_rows(X: Any) -> np.ndarray:
    """Return a declared network's inputs as a finite float64 matrix, which may be empty."""
    rows = dense(np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but its shape is {rows.shape}.")
    if _has_gaps(rows):
        raise ValueError(
            "X contains NaN or a masked cell at row {}, column {}. A model reads an array as it "
            "is, so fill the gaps, or pass a data frame.".format(*np.argwhere(np.isnan(rows))[0])
        )
    return rows


def _as_floats(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype.kind in "mM":
        raise ValueError("X is an array of dates or durations. Pass them in a data frame.")
    return matrix.astype(np.float64)


def _has_gaps(matrix: Matrix) -> bool:
    """Say whether a matrix holds NaN. Infinity is refused, and so is NaN in a sparse matrix."""
    found, is_sparse = False, sparse.issparse(matrix)
    for part in chunks(matrix.shape[0], 1 if is_sparse else 4 * matrix.shape[1]):
        block = matrix[part]
        if np.isfinite(block.data if is_sparse else block).all():
            continue
        cells, found = sparse.coo_array(block.astype(np.float64)), True
        for first in np.flatnonzero(
            ~np.isfinite(cells.data) if is_sparse else np.isinf(cells.data)
        ):
            place = f"row {part.start + cells.row[first]}, column {cells.col[first]}"
            if np.isinf(cells.data[first]):
                raise ValueError(f"X contains infinity at {place}.")
            raise ValueError(
                f"X is sparse, and contains NaN at {place}. Fill the gaps, or make it dense."
            )
    return found
