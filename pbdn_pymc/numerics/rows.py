"""Reading a matrix in dense, standardised chunks, whatever its storage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pbdn_pymc.numerics.coarsening import coarse, coarse_size

type Matrix = Any
"""A (rows, features) NumPy array of any numeric type, a memory map, a CSR matrix or a `RowView`."""

CHUNK_CELLS = 2**20

COPY_CELLS = 2**22
"""A dense matrix with more cells is read through a `RowView` instead of being copied."""

PROBE_ROWS = 500

SPARSE_REACH = 2.0
"""The typical values of a tempered column are at most this many units above its minimum."""

FEW_ROWS = 20
"""In a smaller table, every summary rests on a few rows, and no row is hidden at its expense."""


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
    """The centre and spread of each column.

    Far values have been bounded before a matrix gets here, so means are robust.

    Attributes
    ----------
    mean, scale : ndarray of shape (features,)
    """

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, X: Matrix, constant: float = 1.0) -> "Scaling":
        """Return the `exact` scaling of X, made coarse so that a model can keep it."""
        found = cls.exact(X, constant=0.0)
        scale = np.where(found.scale > 0, coarse_size(found.scale), constant)
        return cls(coarse(found.mean, found.scale), scale)

    @classmethod
    def exact(cls, X: Matrix, constant: float = 1.0) -> "Scaling":
        """Measure the columns of X in one pass. One that does not vary gets the scale `constant`.

        So does one in which only a row or two differ, whose values the mean would give away.
        """
        n_rows, n_columns = X.shape
        # Measured from a usual value, a constant column sums to exactly zero.
        usual = np.sort(dense(X[:5]), axis=0)[min(n_rows, 5) // 2]
        differing, sums, squares = np.zeros((3, n_columns))
        for part in chunks(n_rows, 8 * n_columns):
            offsets = dense(X[part]) - usual
            sums += offsets.sum(axis=0)
            squares += np.einsum("ij,ij->j", offsets, offsets)
            if differing.min() < 3:
                differing += np.count_nonzero(offsets, axis=0)
        shared = (differing == 2) & np.isclose(2 * squares, sums**2, rtol=1e-12, atol=0)
        private = (differing < 3) & ~shared & (n_rows >= FEW_ROWS)
        shift = np.where(private, 0, sums / n_rows)
        spread = np.sqrt(np.maximum(squares / n_rows - shift**2, 0))
        varies = ~private & (spread > 4 * np.finfo(np.float64).eps * np.abs(usual))
        return cls(usual + shift, np.where(varies, spread, constant))

    def tempered(self, X: Matrix) -> "Scaling":
        """Widen the scale of each column that mostly sits at its minimum, such as a rare flag.

        Standardised, its few other values would be huge, and a prior would let it decide those
        rows alone.
        """
        sample = dense(X[:: -(-X.shape[0] * X.shape[1] // COPY_CELLS) + X.shape[0] // 5000])
        low = sample.min(axis=0)
        resting = ((sample == low).mean(axis=0) > 0.5) & np.isfinite(self.scale)
        sums, squares = np.zeros((2, len(low)))
        for part in chunks(X.shape[0] * resting.any(), 8 * X.shape[1]):
            rises = dense(X[part]) - low
            sums, squares = sums + rises.sum(axis=0), squares + np.einsum("ij,ij->j", rises, rises)
        # The mean square over the mean is a typical height of the other values: 1 for a flag.
        height = np.divide(squares, sums, out=np.zeros(len(low)), where=resting & (sums > 0))
        height = np.minimum(height, 2 * np.sqrt(X.shape[0]) * self.scale)
        return Scaling(self.mean, np.maximum(self.scale, coarse_size(height / SPARSE_REACH)))

    def apply(self, rows: Matrix) -> np.ndarray:
        """Return the rows standardised, as a new float64 array."""
        return (dense(rows) - self.mean) / self.scale


def sample_of(n_rows: int, most: int) -> np.ndarray:
    """Return the positions of all the rows, or of `most` of them, the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def probe_rows(n_rows: int) -> np.ndarray:
    """Return the positions of the rows on which chains are compared."""
    return sample_of(n_rows, PROBE_ROWS)


def share_at_ends(rows: np.ndarray) -> np.ndarray:
    """Return the share of rows at each column's least or greatest value. A flag's is 1."""
    return ((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).mean(axis=0)


def unscaled(beta: Any, scaling: Scaling, maths: Any = np) -> Any:
    """Restate hyperplanes (..., 1 + inputs) on standardised inputs in the inputs' own units."""
    slopes = beta[..., 1:] / scaling.scale
    intercept = beta[..., 0] - slopes @ scaling.mean
    return maths.concatenate([intercept[..., None], slopes], axis=-1)
