"""Limits on each column, so that a far value such as 999999 cannot swamp the ordinary ones.

Ordinary values lie well inside the limits and pass unchanged. A value outside becomes the limit,
in training and in prediction alike.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass

import numpy as np
from scipy import sparse

from pbdn_pymc.network.rows import CHUNK_CELLS, COPY_CELLS, FEW_ROWS, Matrix, RowView, chunks
from pbdn_pymc.tables.quantiles import WINDOW, blend, quantile_of_sorted

JUMPS = (4.0, 20.0)
"""Far values begin where the distance from the median jumps by a factor in this range.

A column with a short tail needs the smaller jump. One with a long tail or few values needs the
larger, because jumps are natural in it.
"""

REACHES = (1.5, 2.0, 3.0, 6.0)
"""A limit is one of these multiples of the distance of the outermost ordinary values."""

TAIL = 10
"""How many values show the length of a tail."""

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
            rare = np.diff(stored.indptr) < 2 * TAIL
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
    distances = np.sort(np.abs(ordered[ordered != middle] - middle))
    ordinary = distances[: _count_ordinary(distances, middle)]
    # If only a row or two differ from the rest, any limit that showed them would reveal them.
    edge = blend(ordinary[-WINDOW:], otherwise=ordinary.mean() if n_rows < FEW_ROWS else 0.0)
    if _is_rounding(ordinary[ordinary <= REACHES[-1] * edge], middle):
        return middle, middle, middle
    tight = next((each for each in REACHES if each * edge >= ordinary[-1]), REACHES[-1])
    roomy = max(tight, REACHES[-2])
    # A side that has far values gets less room, so that they pull as little as possible.
    below = tight if middle - ordered[0] > ordinary[-1] else roomy
    above = tight if ordered[-1] - middle > ordinary[-1] else roomy
    return middle - below * edge, middle, middle + above * edge


def _count_ordinary(distances: np.ndarray, middle: float) -> int:
    """Return how many of the sorted distances from the median come before the far ones.

    Far values are few, or are a few codes that may fill many rows. A long tail has no jump, and
    a second cluster has too many different values, so both are ordinary.
    """
    for count in (np.flatnonzero(distances[1:] / JUMPS[0] >= distances[:-1]) + 1).tolist():
        inside, beyond = distances[:count], distances[count:]
        if len(beyond) > (4 * count if count >= WINDOW else 2) or _is_rounding(inside, middle):
            continue
        jump, kinds = beyond[0] / inside[-1], _count_distinct(inside)
        needed = np.clip((inside[-1] / inside[-TAIL]) ** 2, *JUMPS) if kinds >= TAIL else JUMPS[1]
        allowed = max(3, kinds * (0.05 if jump >= JUMPS[1] else 0.01))
        if jump >= needed and _count_distinct(beyond) <= allowed:
            return count
    return len(distances)


def _count_distinct(ordered: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _rounding(middle: float) -> float:
    """Return how far a few float32 operations can move a number, or float64 ones a zero."""
    return max(8 * float(np.finfo(np.float32).eps) * abs(middle), 1e-14)


def _is_rounding(distances: np.ndarray, middle: float) -> bool:
    """Tell whether sorted distances from `middle` are only rounding errors.

    Small differences are real if they take many values, as timestamps do, or are whole numbers.
    """
    if len(distances) == 0 or distances[-1] <= 1e-14 * abs(middle):
        return True
    if distances[-1] > _rounding(middle) or _count_distinct(distances) > 24:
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
    low, high, found = sample[:, TAIL].copy(), sample[:, -1 - TAIL].copy(), []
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
