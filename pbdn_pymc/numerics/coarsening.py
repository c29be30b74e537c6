"""Rounding the summaries of the data that a model keeps, so that they give away no row's value.

Exact summaries can be combined. The mean of all rows less the mean of all but one is that row's
value, and so is an edge less its margin. Every stored mean, scale, quantile and edge therefore goes
through `coarse` when it is computed. The model is fitted with the rounded number, so nothing is
lost by saving it, and a small change to one cell almost always leaves the number as it was.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

STEPS_PER_SPREAD = 16
"""A mean is rounded to between 1/32 and 1/16 of its column's standard deviation."""


def coarse(
    values: Any, spread: Any, steps: float = STEPS_PER_SPREAD, rounded: Callable = np.round
) -> Any:
    """Round values to a grid that has at least `steps` steps in a distance of `spread`.

    The step is a power of two, so it does not reveal the exact spread. A value whose spread is 0
    or infinite is one that all the rows share, and stays as it is. `rounded` may be ``np.floor``
    or ``np.ceil``, for an edge that must stay on one side of the data.
    """
    varies = np.isfinite(spread) & (spread > 0)
    step = np.ldexp(0.5, np.frexp(np.where(varies, spread, 1.0) / steps)[1])
    return np.where(varies, rounded(values / step) * step, values)[()]


def coarse_size(sizes: Any, steps: float = STEPS_PER_SPREAD) -> Any:
    """Round positive numbers, such as scales, each to a grid in proportion to itself."""
    return coarse(sizes, sizes, steps)
