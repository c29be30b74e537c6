"""Limits on each column, so that a far value such as 999999 cannot swamp the ordinary ones.

Ordinary values lie well inside the limits and pass unchanged. A value outside becomes the limit,
in training and in prediction alike.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass

import numpy as np
from scipy import sparse

from pbdn_pymc.numerics.rows import CHUNK_CELLS, COPY_CELLS, FEW_ROWS, Matrix, RowView, chunks
from pbdn_pymc.tables.quantiles import WINDOW, blend, quantile_of_sorted

JUMP = 12.0
"""Far values are this many times as far from the median as the rest. Doses often rise tenfold."""

LEVEL_JUMP = 500.0
"""The jump needed by a value that fills many rows of a column with few levels, as a dose may."""

REACH = 3.0
"""The limits are this many times as far from the median as the outermost ordinary values."""

FEW = 10
"""A column with fewer values than this has too few to show its spread."""

WIDE = 5000
"""The columns of a wider sparse matrix share their limits if they have few values stored."""


@dataclass(frozen=True)
class Bounds:
    """The limits of each column. Both are the same in a column that counts as constant.

    Attributes
    ----------
    low, middle, high : ndarray of shape (columns,)
        `middle` is about the median.
    """

    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bounds) and np.array_equal(astuple(self), astuple(other))

    @classmethod
    def of(cls, X: Matrix, channels: int | None = None) -> "Bounds":
        """Measure a finite matrix. The pixels of images with so many `channels` share limits."""
        if not sparse.issparse(X):
            return cls.of_columns(_dense_columns(X), pools(X.shape[1], channels), X.shape[0])
        stored = sparse.csc_array(X)
        shared = pools(X.shape[1], channels)
        if X.shape[1] > WIDE and not channels:
            rare = np.diff(stored.indptr) < 2 * FEW
            shared[rare] = rare.argmax()
        found = cls.of_columns(_sparse_columns(stored), shared, X.shape[0])
        # The zeros that a sparse matrix leaves out must stay zero.
        has_zeros = np.diff(stored.indptr) < X.shape[0]
        low = np.where(has_zeros, np.minimum(found.low, 0), found.low)
        return cls(low, found.middle, np.where(has_zeros, np.maximum(found.high, 0), found.high))

    @classmethod
    def of_columns(
        cls, columns: Iterable[np.ndarray | None], shared: np.ndarray, n_rows: int
    ) -> "Bounds":
        """Measure the columns of a table.

        Parameters
        ----------
        columns : iterable of ndarray or None
            The values of each, of which NaN are ignored. None stands for a column with no limits.
        shared : ndarray of int of shape (columns,)
            Columns with the same entry share their limits.
        n_rows : int

        Returns
        -------
        Bounds
        """
        limits = np.tile([-np.inf, 0.0, np.inf], (len(shared), 1))
        sizes, waiting = np.bincount(shared), defaultdict(list)
        for pool, values in zip(shared.tolist(), columns, strict=True):
            if values is not None:
                waiting[pool].append(values)
            if len(waiting[pool]) == sizes[pool]:
                limits[pool] = _limits(np.concatenate(waiting.pop(pool), dtype=float), n_rows)
        return cls(*limits[shared].T.copy())

    def apply(self, X: Matrix) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Bound a finite matrix.

        Returns
        -------
        matrix
            X itself if every value is within its limits.
        rows, columns : ndarray of int of shape (far cells,)
            Where values were moved, except in constant columns, which the model ignores.
        """
        varies = self.low < self.high
        if sparse.issparse(X):
            inside = np.clip(X.data, self.low[X.indices], self.high[X.indices])
            moved = np.flatnonzero(inside != X.data)
            bounded = type(X)((inside, X.indices, X.indptr), X.shape) if len(moved) else X
            moved = moved[varies[X.indices[moved]]]
            return bounded, np.searchsorted(X.indptr, moved, "right") - 1, X.indices[moved]
        places, any_moved = [np.empty(0, int)], False
        for part in chunks(X.shape[0], 8 * X.shape[1]):
            block = X[part]
            outside = (block < self.low) | (block > self.high)
            if outside.any():
                any_moved = True
                places.append(np.flatnonzero(outside & varies) + part.start * X.shape[1])
        if any_moved:
            X = RowView(X, limits=(self.low, self.high))
            X = X[:] if X.shape[0] * X.shape[1] <= COPY_CELLS else X
        return X, *np.divmod(np.concatenate(places), X.shape[1])


def pools(n_columns: int, channels: int | None) -> np.ndarray:
    """Return a code for each column, which the pixels of one channel of an image share."""
    return np.arange(n_columns) % (channels or n_columns)


def _limits(values: np.ndarray, n_rows: int) -> tuple[float, float, float]:
    """Return a column's low limit, middle and high limit. None is one row's own value."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    middle = quantile_of_sorted(ordered, 0.5)
    if ordered[0] == ordered[-1]:
        return middle, middle, middle
    ordinary = _ordinary_distances(ordered, middle)
    # If only a row or two differ from the rest, any limit that showed them would reveal them.
    edge = blend(ordinary[-WINDOW:], otherwise=ordinary.mean() if n_rows < FEW_ROWS else 0.0)
    if _is_rounding(ordinary[ordinary <= JUMP * edge], middle):
        return middle, middle, middle
    reach = REACH * edge
    while reach < ordinary[-1]:
        reach *= 2
    return middle - reach, middle, middle + reach


def _ordinary_distances(ordered: np.ndarray, middle: float) -> np.ndarray:
    """Return the sorted distances from the median that are neither zero nor far.

    Far values lie beyond a jump. A limit makes those on its side equal, so each side may have one
    far value in any number of rows, but only a few rows may hold other far values.
    """
    offsets = ordered[ordered != middle] - middle
    distances = np.sort(np.abs(offsets))
    for count in (np.flatnonzero(distances[1:] / JUMP >= distances[:-1]) + 1).tolist():
        inside, far = distances[:count], offsets[np.abs(offsets) >= distances[count]]
        if len(far) > (4 * count if count >= WINDOW else count) or _is_rounding(inside, middle):
            continue
        is_level = len(far) >= WINDOW and _count_distinct(inside) < FEW
        if is_level and distances[count] / LEVEL_JUMP < inside[-1]:
            continue
        values, rows = np.unique(far, return_counts=True)
        merged = len(far) - rows[values < 0].max(initial=0) - rows[values > 0].max(initial=0)
        if merged < min(WINDOW, len(ordered) / FEW_ROWS):
            return inside
    return distances


def _count_distinct(ordered: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _is_rounding(distances: np.ndarray, middle: float) -> bool:
    """Tell whether sorted distances from `middle` are only rounding errors.

    Small differences are real if they take many values, as timestamps do, or are whole numbers.
    """
    if len(distances) == 0 or distances[-1] <= 1e-14 * abs(middle):
        return True
    # A few float32 operations can move a number this far, and float64 ones a zero.
    if distances[-1] > max(1e-6 * abs(middle), 1e-14) or _count_distinct(distances) > 24:
        return False
    if abs(middle) < 1e-8:  # what is left of a subtraction is a multiple of a power of two
        return bool((distances * 2.0**64 % 1 == 0).all())
    return _count_distinct(distances % 1) > 2 or distances[-1] < 0.5


def _dense_columns(X: Matrix) -> Iterator[np.ndarray]:
    """Yield each column. Of a large matrix, yield a sample and every value beyond its bulk."""
    n_rows, n_columns = X.shape
    size = max(CHUNK_CELLS // n_columns, 1000)
    if n_rows <= size:
        yield from X[:].T
        return
    others = np.ones(n_rows, bool)
    others[np.random.default_rng(0).choice(n_rows, size, replace=False)] = False
    sample = np.asarray(X[np.flatnonzero(~others)]).T
    sample.sort()
    low, high, found = sample[:, FEW].copy(), sample[:, -1 - FEW].copy(), []
    for part in chunks(n_rows, 8 * n_columns):
        block = X[part]
        places = np.flatnonzero(((block < low) | (block > high)) & others[part, None])
        rows, columns = np.divmod(places, n_columns)
        found.append((columns, block[rows, columns]))
    columns, values = (np.concatenate(each) for each in zip(*found, strict=True))
    ends = np.cumsum(np.bincount(columns, minlength=n_columns))
    tails = np.split(values[np.argsort(columns)], ends[:-1])
    yield from map(np.concatenate, zip(sample, tails, strict=True))


def _sparse_columns(X: sparse.csc_array) -> Iterator[np.ndarray]:
    """Yield each column's stored values, with no more zeros than leave its median as it is."""
    for values in np.split(X.data, X.indptr[1:-1]):
        zeros = min(X.shape[0] - len(values), len(values) + WINDOW)
        yield np.concatenate([values, np.zeros(zeros)])
