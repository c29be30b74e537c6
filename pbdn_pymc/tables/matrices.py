"""Checking that an array is a matrix of finite numbers."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from pbdn_pymc.numerics.rows import Matrix, chunks, dense


def finite_matrix(X: Any) -> Matrix:
    """Return an array or a sparse matrix as a finite matrix, without copying it if it is one."""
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
    if matrix.dtype.kind == "f":
        require_finite(matrix)
    return matrix


def checked_rows(X: Any) -> np.ndarray:
    """Return a declared network's inputs as a finite float64 matrix, which may be empty."""
    rows = dense(np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but its shape is {rows.shape}.")
    require_finite(rows)
    return rows


def _as_floats(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype.kind in "mM":
        raise ValueError("X is an array of dates or durations. Pass them in a data frame.")
    return matrix.astype(np.float64)


def require_finite(matrix: Matrix) -> None:
    for part in chunks(matrix.shape[0], 1 if sparse.issparse(matrix) else 4 * matrix.shape[1]):
        block = matrix[part]
        if np.isfinite(block.data if sparse.issparse(block) else block).all():
            continue
        cells = sparse.coo_array(block.astype(np.float64))
        first = np.argmin(np.isfinite(cells.data))
        place = f"row {part.start + cells.row[first]}, column {cells.col[first]}"
        if np.isnan(cells.data[first]):
            raise ValueError(
                f"X contains NaN or a masked cell at {place}. Fill the gaps, or fit and predict "
                "with a pandas or polars frame, whose gaps are filled for you."
            )
        raise ValueError(f"X contains infinity at {place}.")
