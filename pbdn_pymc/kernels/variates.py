"""Random variates that NumPy lacks, or cannot draw inside a vectorised loop."""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.kernels.elementary import any_event, log, log1p, quarter_sine
from pbdn_pymc.kernels.jit import kernel, scalar


@kernel
def new_stream(rng: Generator) -> np.uint64:
    """Return the key of a fresh stream of `uniform_at` values."""
    return np.uint64(rng.random() * 2.0**53) * np.uint64(0xD1342543DE82EF95)


@scalar
def uniform_at(stream: np.uint64, index: int) -> float:
    """Return a stream's uniform number `index`, strictly inside (0, 1), by SplitMix64.

    It has no state, so rows can draw at once.
    """
    z = stream + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z = z ^ (z >> np.uint64(31))
    one_to_two = np.uint64((z >> np.uint64(12)) | np.uint64(1023 << 52)).view(np.float64)
    return one_to_two - (1.0 - 2.0**-53)


@scalar
def squared_normal(u: float, v: float) -> float:
    """Turn two uniforms into the square of a standard normal, by Box and Muller's method."""
    sine = quarter_sine(v)
    return -2.0 * log(u) * sine * sine


@scalar
def first_event_time(rate: float, u: float) -> float:
    """Turn a uniform into an Exponential(rate) time, truncated to (0, 1)."""
    return min(-log1p(-u * any_event(rate)) / rate, 1.0)


@kernel
def gamma(rng: Generator, shape: float, rate: float) -> float:
    """Draw Gamma(shape, rate)."""
    return rng.standard_gamma(shape) / rate


@kernel
def log_gamma(rng: Generator, shape: float, rate: float) -> float:
    """Draw the logarithm of Gamma(shape, rate), which stays finite however small the shape."""
    return math.log(gamma(rng, shape + 1.0, rate)) - rng.standard_exponential() / shape


@kernel
def crt(rng: Generator, customers: float, concentration: float) -> float:
    """Draw a Chinese restaurant's number of tables, in time logarithmic in its customers.

    Customer j opens a table with probability c / (c + j). That falls with j, so a geometric
    skip at the current probability, thinned to the true one, passes over the others exactly.
    """
    if customers < 1.0:
        return 0.0
    tables, j = 1.0, 1.0
    while j < customers:
        bound = concentration + j
        j += np.floor(rng.standard_exponential() / math.log1p(concentration / j))
        if j < customers and rng.random() * (concentration + j) < bound:
            tables += 1.0
        j += 1.0
    return tables
