"""The mean of a piecewise-linear function of a normal variable, for many rows at once."""

import math

import numpy as np
from scipy.special import erfcx

from pbdn_pymc.backend.jit import kernel, scalar
from pbdn_pymc.numerics.elementary import exp_minus, polynomial

# Mills' ratio P(Z > x) / pdf(x) is a smooth function of t = 3 / (3 + x). Its polynomial, which
# interpolates at Chebyshev points, is good to 1e-11 and lets the loop over rows vectorise.
_POINTS = 0.55 + 0.45 * np.polynomial.chebyshev.chebpts1(17)
_RATIOS = erfcx((3 / _POINTS - 3) / math.sqrt(2)) * math.sqrt(math.pi / 2)
_MILLS = np.linalg.solve(np.vander(_POINTS), _RATIOS / _POINTS).tolist()
_HIGH, _LOW = tuple(_MILLS[:-8]), tuple(_MILLS[-8:])  # the compiler unrolls only short loops


@scalar
def _cdf_and_pdf(z: float) -> tuple[float, float]:
    pdf, t = exp_minus(z * z / 2) * (1 / math.sqrt(2 * math.pi)), 3 / (3 + abs(z))
    tail = pdf * t * (polynomial(_HIGH, t) * t**8 + polynomial(_LOW, t))
    return (tail if z < 0 else 1 - tail), pdf


@kernel
def add_expected_steps(
    location: np.ndarray,
    sigma: np.ndarray,
    knots: np.ndarray,
    bends: np.ndarray,
    jumps: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the mean of ``bend * max(Z - knot, 0) + jump * (Z > knot)``, summed over the knots.

    Z is Normal(location, sigma). Those two and `out` have shape (draws, rows), and the others
    (draws, knots).
    """
    for draw in range(len(out)):
        centre, size, total = location[draw], sigma[draw], out[draw]
        for k in range(knots.shape[1]):
            knot, bend, jump = knots[draw, k], bends[draw, k], jumps[draw, k]
            for row in range(len(total)):
                cdf, pdf = _cdf_and_pdf((centre[row] - knot) / size[row])
                total[row] += (bend * (centre[row] - knot) + jump) * cdf + bend * size[row] * pdf
