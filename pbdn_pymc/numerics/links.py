"""Functions from a linear value to a rate, a mean or a probability."""

from typing import Any

import numpy as np

FEW_CELLS, FEW_NEW_ROWS = 2048, 10
"""So small an array goes through NumPy, so that predicting a few rows does not import numba."""


def is_traced(values: Any) -> bool:
    """Say whether this stands in for an array while a graph is recorded, and so has no values."""
    return hasattr(values, "is_traced")


def is_small(values: np.ndarray, row_axis: int = 0) -> bool:
    """Say whether NumPy should take these values, and not a compiled kernel."""
    size = values.size
    return size < FEW_CELLS or (values.shape[row_axis] <= FEW_NEW_ROWS and size < 128 * FEW_CELLS)


def softplus(psi: np.ndarray) -> np.ndarray:
    """Return ln(1 + exp(psi)), which is never exactly zero."""
    psi = psi if is_traced(psi) else np.asarray(psi, dtype=np.float64)
    # The joint network has (draws, units, rows).
    if is_traced(psi) or is_small(psi, -1 if psi.ndim == 3 else 0):
        return np.logaddexp(0.0, np.maximum(psi, -300.0))
    from pbdn_pymc.numerics.elementary import fill_softplus

    out = np.empty_like(psi)
    fill_softplus(psi.ravel("K"), 1.0, out.ravel("K"))
    return out


def probability(rate: np.ndarray) -> np.ndarray:
    """Return 1 - exp(-rate), the probability of at least one event."""
    if is_traced(rate) or is_small(rate := np.asarray(rate, dtype=np.float64)):
        return -np.expm1(-rate)
    from pbdn_pymc.numerics.elementary import fill_probability

    out = np.empty_like(rate)
    fill_probability(rate.ravel("K"), out.ravel("K"))
    return out


def straightened_exp(x: Any, knee: Any, maths: Any = np) -> Any:
    """Return exp(x) up to the knee, and its tangent beyond, so that a far row cannot overflow."""
    bent = maths.where(x < knee, x, knee)
    return maths.exp(bent) * (1 + (x - bent))
