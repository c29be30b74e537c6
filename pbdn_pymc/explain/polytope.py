"""The convex polytope outside which an iSHM's probability exceeds a threshold."""

import numpy as np

from pbdn_pymc.network.machine import Machine
from pbdn_pymc.network.rows import Scaling


def bounds(machine: Machine, threshold: float) -> np.ndarray:
    """Return the margin (hyperplanes,) beyond which each hyperplane alone passes the threshold.

    This is ln[(1 - threshold)^(-1/r) - 1], in a form that does not overflow for a small r.
    """
    needed = -np.log1p(-threshold) / np.maximum(machine.r, 1e-300)
    return needed + np.log(-np.expm1(-needed))


def violations(machine: Machine, inputs: np.ndarray, threshold: float) -> np.ndarray:
    """Count the inequalities that each row breaks (rows,). One implies P > threshold."""
    return np.count_nonzero(machine.margins(inputs) > bounds(machine, threshold), axis=1)


def unscaled(beta: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Restate hyperplanes (..., 1 + inputs) on standardised inputs in the inputs' own units."""
    slopes = beta[..., 1:] / scaling.scale
    intercept = beta[..., 0] - slopes @ scaling.mean
    return np.concatenate([intercept[..., None], slopes], axis=-1)
