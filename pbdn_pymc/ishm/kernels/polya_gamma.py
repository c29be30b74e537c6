"""Exact Pólya-gamma variates, for any shape h >= 0 and any tilt z.

The Lévy density of PG(h, z) is that of an inverse Gaussian plus a finite remainder. A draw is
therefore one inverse Gaussian plus a Poisson number of jumps, which are found by thinning.
"""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel, scalar
from pbdn_pymc.ishm.kernels.variates import gamma, new_stream, squared_normal, uniform_at

ENVELOPE = 6.32
"""An upper bound of excess(x) / x, whose maximum on a fine grid is 6.312, near x = 0.15."""

_PI2 = math.pi**2
_SERIES_SWITCH = 0.15


@kernel
def excess(x: float) -> float:
    """Return theta(x) exp(pi² x / 2) - 1, where theta(x) = sum_n (-1)^n exp(-n² / (2 x))."""
    if x < _SERIES_SWITCH:
        q = math.exp(-0.5 / x)
        drop = 2.0 * (q - q**4 + q**9)
        return math.expm1(0.5 * _PI2 * x) * (1.0 - drop) - drop
    q = math.exp(-4.0 * _PI2 * x)
    return 2.0 * math.sqrt(2.0 * math.pi * x) * (1.0 + q + q**3 + q**6) - 1.0


@scalar
def _inverse_gaussian(h: float, s: float, squared: float, u: float) -> float:
    """Return an inverse Gaussian of mean h / (2 s) and shape h² / 4, without dividing by h."""
    m = h * s
    root = m + squared + math.sqrt(squared * (squared + 2.0 * m))
    small = u * (m + root) <= root
    return (h * h if small else root) / (2.0 * (root if small else s * s))


@kernel
def fill_polya_gamma(rng: Generator, h: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
    """Write a PG(h[i], z[i]) draw to each out[i]. The time grows with the sum of h / |z|."""
    stream, proposals = new_stream(rng), np.empty(h.size)
    for i in range(h.size):
        s = math.sqrt(z[i] * z[i] + _PI2)
        squared = squared_normal(uniform_at(stream, 3 * i), uniform_at(stream, 3 * i + 1))
        out[i] = _inverse_gaussian(h[i], s, squared, uniform_at(stream, 3 * i + 2))
        proposals[i] = 0.5 * ENVELOPE * h[i] / s
    # One Poisson process runs through all the rows, so a row without a jump draws nothing.
    wait = rng.standard_exponential()
    for i in range(h.size):
        wait -= proposals[i]
        while wait < 0.0:
            normal = rng.standard_normal()
            x = normal * normal / (z[i] * z[i] + _PI2)
            level = ENVELOPE * rng.random()
            surely = x < _SERIES_SWITCH and level < 0.5 * _PI2  # there, excess(x) / x >= pi² / 2
            if surely or level * x < excess(x):
                out[i] += x
            wait += rng.standard_exponential()


@kernel
def polya_gamma_series(rng: Generator, h: float, z: float) -> float:
    """Approximate PG(h, z) for large h: six terms of its gamma series, and one for the rest.

    The last gamma makes the mean and the variance exact.
    """
    z = abs(z)
    if z < 1e-2:
        mean, variance = 0.25 - z * z / 48.0, 1.0 / 24.0 - z * z / 120.0
    else:
        tanh = math.tanh(0.5 * z)
        mean = tanh / (2.0 * z)
        variance = (2.0 * tanh - z * (1.0 - tanh * tanh)) / (4.0 * z**3)
    total = 0.0
    for n in range(6):
        rate = 2.0 * _PI2 * (n + 0.5) ** 2 + 0.5 * z * z
        total += gamma(rng, h, rate)
        mean -= 1.0 / rate
        variance -= 1.0 / rate**2
    return total + gamma(rng, h * mean * mean / variance, mean / variance)
