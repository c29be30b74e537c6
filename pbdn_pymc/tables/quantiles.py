"""Quantiles that a saved model can hold, because none gives away one row's value."""

import numpy as np
from numpy.typing import ArrayLike

from pbdn_pymc.numerics.coarsening import coarse

WINDOW = 5
"""A value that only one row has is blended with this many neighbours, itself included."""

# Uneven, because the plain mean of evenly spaced values is the middle one.
_WEIGHTS = np.sqrt([7.0, 10.0, 13.0, 11.0, 6.0])


def quantiles(values: np.ndarray, probabilities: ArrayLike) -> np.ndarray:
    """Return quantiles that are never the value of a single row.

    A quantile that falls on a value which several rows share is exact. Any other is a coarse
    blend of the nearest values.

    Parameters
    ----------
    values : ndarray of shape (rows,)
        NaN is ignored. At least one must be a number.
    probabilities : array-like of shape (count,)

    Returns
    -------
    ndarray of shape (count,)
    """
    ordered = np.sort(np.asarray(values, dtype=np.float64))
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    return np.array([quantile_of_sorted(ordered, each) for each in np.ravel(probabilities)])


def quantile_of_sorted(ordered: np.ndarray, probability: float) -> float:
    """Return one of the `quantiles` of values that are sorted and hold no NaN."""
    place = round(probability * (len(ordered) - 1))
    start = max(min(place - WINDOW // 2, len(ordered) - WINDOW), 0)
    window = ordered[start : start + WINDOW]
    if (window == ordered[place]).sum() > 1:
        return float(ordered[place])
    return blend(window, otherwise=float(window.mean()))


def blend(window: np.ndarray, otherwise: float) -> float:
    """Average up to `WINDOW` values so that no single row's can be worked out.

    Values that only one row has hide each other if there are three. Fewer are left out, and
    `otherwise` is returned if that leaves nothing.
    """
    shared = (window[:, None] == window).sum(axis=1) > 1
    kept = window if (~shared).sum() >= 3 else window[shared]
    if len(kept) == 0:
        return otherwise
    weights = _WEIGHTS[: len(kept)]
    return float(coarse(kept[0] + (kept - kept[0]) @ weights / weights.sum(), np.ptp(kept)))


def knots_of(values: np.ndarray, intervals: int) -> np.ndarray:
    """Return up to `intervals` + 1 rising knots, from about the least value to the greatest.

    They are evenly spaced quantiles, except that no one value counts for more than one interval.
    So a column that is mostly 0 spends its other knots where it varies.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= intervals:  # the cap below would be 1 row, and hide who shares a value
        counts = np.minimum(counts, WINDOW * intervals)
    else:
        # The k largest counts are capped, and the rest fill the other intervals. The best k gives
        # the lowest cap.
        capped = np.append(0, np.sort(counts)[::-1][: intervals - 1].cumsum())
        cap = ((len(values) - capped) / (intervals - np.arange(intervals))).min()
        counts = np.minimum(counts, max(round(cap), 2))
    return np.unique(quantiles(distinct.repeat(counts), np.linspace(0, 1, intervals + 1)))
