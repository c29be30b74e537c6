"""Random variates that NumPy lacks, or cannot draw inside a vectorised loop."""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel, scalar
from pbdn_pymc.numerics.elementary import any_event, log, log1p, quarter_sine

_FEW = 10.0
_MANY_TIMES = 2000.0
_LAST_DIGIT = 1e-6  # the later digits take their mean, which changes the variance by 1 in 1e12


@kernel
def new_stream(rng: Generator) -> np.uint64:
    """Return the key of a fresh stream of `uniform_at` values."""
    return np.uint64(rng.random() * 2.0**53) * np.uint64(0xD1342543DE82EF95)


@scalar
def uniform_at(stream: np.uint64, index: int) -> float:
    """Return a stream's uniform number `index`, strictly inside (0, 1), by SplitMix64.

    It has no state, so a loop that calls it for each row can be vectorised.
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
def binomial(rng: Generator, trials: float, p: float) -> float:
    """Draw Binomial(trials, p) exactly, in a few steps however many the trials.

    A trial succeeds if its uniform is below p. The i-th smallest uniform has a beta distribution,
    and settles all the trials on one side of it. Once few successes are left, they are found by
    geometric skips.
    """
    count, sign = 0.0, 1.0
    while True:
        if p > 0.5:  # count the failures instead
            count, sign, p = count + sign * trials, -sign, max(1.0 - p, 0.0)
        if not trials * p > _FEW:
            break
        i = np.floor(trials * p)
        below = rng.standard_gamma(i)
        split = below / (below + rng.standard_gamma(trials + 1.0 - i))
        if split <= p:
            count, trials, p = count + sign * i, trials - i, (p - split) / (1.0 - split)
        else:
            trials, p = i - 1.0, p / split
    hazard = -math.log1p(-p)
    while hazard > 0.0:
        trials -= np.floor(rng.standard_exponential() / hazard) + 1.0
        if trials < 0.0:
            break
        count += sign
    return count


@kernel
def poisson(rng: Generator, mean: float) -> float:
    """Draw Poisson(mean) exactly. A gamma variate skips over most of the arrivals at once."""
    count = 0.0
    while mean > _FEW:
        arrivals = np.floor(0.875 * mean)
        taken = rng.standard_gamma(arrivals)
        if taken > mean:
            return count + binomial(rng, arrivals - 1.0, mean / taken)
        count, mean = count + arrivals, mean - taken
    mean -= rng.standard_exponential()
    while mean > 0.0:
        count, mean = count + 1.0, mean - rng.standard_exponential()
    return count


@kernel
def first_event_times(rng: Generator, rate: float, count: float) -> float:
    """Draw the sum of `count` independent values of `first_event_time`.

    The binary digits of such a time are independent. So for a large count, a binomial draw for
    each digit replaces a draw for each time.
    """
    total, place, stream = 0.0, 1.0, new_stream(rng)
    if count <= _MANY_TIMES:
        for i in range(int(count)):
            total += first_event_time(rate, uniform_at(stream, i))
        return total
    while place * max(rate, 1.0) > _LAST_DIGIT:
        place *= 0.5
        total += place * binomial(rng, count, 1.0 / (1.0 + math.exp(rate * place)))
    return total + 0.5 * place * count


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
