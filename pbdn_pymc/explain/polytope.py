"""The convex polytope outside which an iSHM's probability exceeds a threshold."""

import numpy as np


def bounds(r: np.ndarray, threshold: float) -> np.ndarray:
    """Return the margin (hyperplanes,) beyond which each hyperplane alone passes the threshold.

    This is ln[(1 - threshold)^(-1/r) - 1], in a form that does not overflow for a small r.
    """
    needed = -np.log1p(-threshold) / np.maximum(r, 1e-300)
    return needed + np.log(-np.expm1(-needed))
