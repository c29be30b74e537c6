"""Reading a matrix in dense, standardised chunks, whatever its storage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

type Matrix = Any
"""A (rows, features) NumPy array of any numeric type, a memory map, a CSR matrix or a `RowView`."""

CHUNK_CELLS = 2**20
COPY_CELLS = 2**22
"""A dense matrix with more cells is read through a `RowView` instead of being copied."""

SPARSE_REACH = 2.0
"""A tempered column spans at most this many units."""


def chunks(n_rows: int, cells_per_row: int) -> Iterator[slice]:
    """Yield slices that cover the rows, each of about `CHUNK_CELLS` cells."""
    size = max(1, CHUNK_CELLS // max(1, cells_per_row))
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


def dense(rows: Matrix) -> np.ndarray:
    """Return the rows as a float64 array, which may share their memory."""
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)


@dataclass(frozen=True)
class RowView:
    """Some rows of a large array, with their values clipped, read only when they are indexed.

    Attributes
    ----------
    X : matrix of shape (rows, features)
    rows : ndarray of int, optional
        The rows in view. By default all.
    limits : pair of ndarray of shape (features,), optional
        The lowest and highest value of each column.
    """

    X: Matrix
    rows: np.ndarray | None = None
    limits: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """(rows in view, features)."""
        return len(self), self.X.shape[1]

    def __len__(self) -> int:
        return self.X.shape[0] if self.rows is None else len(self.rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        block = self.X[rows if self.rows is None else self.rows[rows], columns]
        if self.limits is None:
            return block
        block = np.maximum(block, self.limits[0][columns])
        return np.minimum(block, self.limits[1][columns], out=block)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def take(X: Matrix, rows: np.ndarray) -> Matrix:
    """Return the matrix of some rows, of shape (len(rows), features), copying only a small one."""
    if len(rows) == X.shape[0] and (rows == np.arange(len(rows))).all():
        return X
    small = sparse.issparse(X) or len(rows) * X.shape[1] <= COPY_CELLS
    return X[rows] if small else RowView(X, rows)


@dataclass(frozen=True)
class Scaling:
    """The centre and spread of each column, both of shape (features,)."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, X: Matrix, constant: float = 1.0) -> "Scaling":
        """Measure the columns of X. One that does not vary gets the scale `constant`."""
        n_rows, n_columns = X.shape
        first = dense(X[:1])[0]  # measured from here, a constant column sums to exactly zero
        parts = list(chunks(n_rows, n_columns))
        mean = first + sum((dense(X[part]) - first).sum(axis=0) for part in parts) / n_rows
        squares = sum(((dense(X[part]) - mean) ** 2).sum(axis=0) for part in parts)
        spread = np.sqrt(squares / n_rows)
        varies = spread > 4 * np.finfo(np.float64).eps * np.abs(mean)
        return cls(mean, np.where(varies, spread, constant))

    def tempered(self, X: Matrix) -> "Scaling":
        """Widen the scale of each column that mostly sits at its minimum, such as a rare flag.

        Standardised, its few other values would be huge, and a prior would let it decide those
        rows alone.
        """
        parts = list(chunks(*X.shape))
        ends = np.array([(rows.min(0), rows.max(0)) for rows in (dense(X[p]) for p in parts)])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        resting = sum((dense(X[part]) == low).sum(axis=0) for part in parts) > X.shape[0] / 2
        return Scaling(self.mean, np.maximum(self.scale, resting * (high - low) / SPARSE_REACH))

    def apply(self, rows: Matrix) -> np.ndarray:
        """Return the rows standardised, as a new float64 array."""
        return (dense(rows) - self.mean) / self.scale
