"""The probability of an event, for whole arrays."""

import numpy as np

from pbdn_pymc.kernels.elementary import any_event
from pbdn_pymc.kernels.jit import kernel


@kernel
def fill_probability(rate: np.ndarray, out: np.ndarray) -> None:
    """Write 1 - exp(-rate) to `out`."""
    for i in range(rate.size):
        out[i] = any_event(rate[i])
