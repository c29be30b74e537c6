"""Elementary functions without branches or library calls, so that loops over rows vectorise.

Each is good to about 1e-15 relative error.
"""

import math

import numpy as np

from pbdn_pymc.backend.jit import kernel, scalar

LOG_FLOOR = -300.0
"""Exponents stop here, so that the product of two small numbers is still a normal float."""

_LN2 = math.log(2.0)
_LN2_HIGH = float(np.float32(_LN2))  # short enough that its multiples are exact
_LN2_LOW = -1.904654299957768e-09
_SQRT2 = math.sqrt(2.0)
_EXPM1 = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH = tuple(2 / n for n in range(19, 0, -2))
_SINE = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(19, 0, -2))


@scalar
def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Evaluate a polynomial by Horner's rule. The highest power comes first."""
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@scalar
def _split_exp(x: float) -> tuple[float, float]:
    """Return (power of two, small) with exp(x) = power * (1 + small), for x <= 0."""
    x = max(x, LOG_FLOOR)
    n = np.floor(x * (1 / _LN2) + 0.5)
    rest = (x - n * _LN2_HIGH) - n * _LN2_LOW
    # Adding 2**52 leaves the biased exponent in the low bits, with no conversion instruction.
    biased = np.float64(n + (2.0**52 + 1023)).view(np.int64)
    return np.int64(biased << 52).view(np.float64), rest * polynomial(_EXPM1, rest)


@scalar
def exp_minus(x: float) -> float:
    """Return exp(-x) for x >= 0."""
    power, small = _split_exp(-x)
    return power + power * small


@scalar
def any_event(rate: float) -> float:
    """Return 1 - exp(-rate) for rate >= 0."""
    power, small = _split_exp(-rate)
    return (1.0 - power) - power * small


@scalar
def log(x: float) -> float:
    """Return ln x for a positive normal float."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64)
    exponent = np.int64((bits >> 52) | (1075 << 52)).view(np.float64) - (2.0**52 + 1023)
    high = mantissa > _SQRT2
    centre = 2.0 if high else 1.0
    s = (mantissa - centre) / (mantissa + centre)
    return (exponent + (1.0 if high else 0.0)) * _LN2 + s * polynomial(_ATANH, s * s)


@scalar
def log1p(x: float) -> float:
    """Return ln(1 + x) for x > -1."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@scalar
def softplus_sigmoid(x: float) -> tuple[float, float]:
    """Return ln(1 + exp(x)) and its derivative."""
    e = exp_minus(abs(x))
    high = e > _SQRT2 - 1.0
    s = (e - 1.0 if high else e) / (e + (3.0 if high else 2.0))
    tail = (_LN2 if high else 0.0) + s * polynomial(_ATANH, s * s)
    return max(x, 0.0) + tail, (1.0 if x > 0.0 else e) / (1.0 + e)


@scalar
def quarter_sine(u: float) -> float:
    """Return sin(u * pi / 2) for u in [0, 1]."""
    x = u * (math.pi / 2)
    return x * polynomial(_SINE, x * x)


@kernel
def fill_softplus(psi: np.ndarray, scale: float, out: np.ndarray) -> None:
    """Write the softplus of scale * psi to `out`."""
    for i in range(psi.size):
        out[i] = softplus_sigmoid(scale * psi[i])[0]


@kernel
def fill_probability(rate: np.ndarray, out: np.ndarray) -> None:
    """Write 1 - exp(-rate) to `out`."""
    for i in range(rate.size):
        out[i] = any_event(rate[i])
