"""Functions that ONNX runtimes lack in float64, in terms of those that they have."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

SERIES_BELOW = 1e-5
"""Below this, two terms of the series of log1p and expm1 are exact to ten digits."""


def _distribution(z: Any, exact: Callable, decay: Callable) -> Any:
    """Return a symmetric distribution function, whose tail falls as ``decay(z) / z``.

    The rest of the tail is smooth in t = 3 / (3 + |z|), so a polynomial follows it closely.
    """
    knots = 0.55 + 0.45 * np.polynomial.chebyshev.chebpts1(19)
    at = 3 - 3 / knots
    powers = np.linalg.solve(np.vander(knots), np.atleast_2d(exact(at) / decay(at) / knots).T)
    t = 3 / (3 + abs(z))
    tail = decay(z) * t * reduce(lambda total, each: total * t + each, powers[..., None])
    return np.where(z < 0, tail, 1 - tail)


def _student(nu: np.ndarray, z: Any) -> Any:
    nu = nu.astype(float)
    return _distribution(
        z, partial(special.stdtr, nu), lambda x: np.exp((1 - nu) / 2 * np.log1p(x * x / nu))
    )


FORMULAS: dict[Any, Callable] = {
    np.log1p: lambda x: np.where(abs(x) < SERIES_BELOW, x - x * x / 2, np.log(1 + x)),
    np.expm1: lambda x: np.where(abs(x) < SERIES_BELOW, x + x * x / 2, np.exp(x) - 1),
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.hypot(x, 1)),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.floor: lambda x: (whole := x.astype(int).astype(float)) - (x < whole),
    special.ndtr: lambda z: _distribution(z, special.ndtr, lambda x: np.exp(x * x * -0.5)),
    special.stdtr: _student,
}
