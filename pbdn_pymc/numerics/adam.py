"""One step of Adam (Kingma and Ba, 2015), for the iSHM's SGD and for ANR."""

import numpy as np

from pbdn_pymc.backend.jit import kernel

FIRST_DECAY = 0.9
EPSILON = 1e-8
NEGLIGIBLE = 1e-15
"""Smaller numbers become 0. Dead units' weights decay for ever, and subnormal floats are slow."""


@kernel
def adam_step(
    value: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    slope: np.ndarray,
    rate: float,
    step: int,
    second_decay: float,
) -> None:
    """Move `value` against `slope`, and update the two moment estimates, all in place.

    The four arrays have one shape and type, and `step` counts from 1.
    """
    x, m, v, g = value.reshape(-1), first.reshape(-1), second.reshape(-1), slope.ravel()
    number = value.dtype.type  # keeps float32 arithmetic in float32
    size = number(rate * np.sqrt(1 - second_decay**step) / (1 - FIRST_DECAY**step))
    zero, tiny = number(0), number(NEGLIGIBLE)
    for i in range(len(x)):
        gradient = zero if abs(g[i]) < tiny else g[i]
        mean = m[i] + number(1 - FIRST_DECAY) * (gradient - m[i])
        square = v[i] + number(1 - second_decay) * (gradient * gradient - v[i])
        moved = x[i] - size * mean / (np.sqrt(square) + number(EPSILON))
        m[i] = zero if abs(mean) < tiny else mean
        v[i] = zero if square < tiny * tiny else square
        x[i] = zero if abs(moved) < tiny else moved
