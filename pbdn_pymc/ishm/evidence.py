"""The scale b of each hyperplane's coefficients, for point estimates.

One fixed b overfits noisy data or underfits clean data, and the joint mode of b and beta ignores
how much room the coefficients have. So b takes its mode with beta integrated out by Laplace's
approximation, as in MacKay's evidence framework.
"""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.ishm.kernels.likelihood import margin_information
from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.prior import Prior

WIDE = 200
"""With more inputs than this, the curvature is taken from the most informative rows."""

INFORMATIVE_ROWS = 150

_GRID = np.geomspace(1e-3, 1e4, 57)


class Evidence(NamedTuple):
    """For each hyperplane: b, and the nats of likelihood that its coefficients cost."""

    b: np.ndarray
    cost: np.ndarray


def evidence(machine: Machine, X: np.ndarray, weights: np.ndarray, prior: Prior) -> Evidence:
    """Estimate from rows X (rows, inputs), each of which counts as often as its weight."""
    information = margin_information(machine.hidden(X), machine.r, weights)
    pairs = zip(machine.beta, information.T, strict=True)
    found = [_solve(beta, _curvatures(X, omega), prior) for beta, omega in pairs]
    return Evidence(*np.array(found).T.copy())


def _curvatures(X: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """Return the eigenvalues of one hyperplane's Fisher information."""
    rows = np.argsort(-omega)[:INFORMATIVE_ROWS] if X.shape[1] > WIDE else np.arange(len(X))
    root = np.column_stack([np.ones(len(rows)), X[rows]]) * np.sqrt(omega[rows, None])
    gram = root @ root.T if len(rows) < root.shape[1] else root.T @ root
    return np.linalg.eigvalsh(gram).clip(0)


def _solve(beta: np.ndarray, curvatures: np.ndarray, prior: Prior) -> tuple[float, float]:
    """Find where the evidence stops rising with ln b."""
    b = _GRID if isinstance(prior.b, tuple) else np.array([prior.b])
    precision = (2 * prior.alpha_shape + 1) / (2 * b[:, None] + beta**2)
    ratios = curvatures / precision.mean(axis=1, keepdims=True)
    best = 0
    if isinstance(prior.b, tuple):
        determined = (ratios / (1 + ratios)).sum(axis=1)
        slope = (precision @ beta**2 - determined) / 2 + prior.b[0] - prior.b[1] * b
        best = int(np.cumsum(slope).argmax())
    penalty = (prior.alpha_shape + 0.5) * np.log1p(beta**2 / (2 * b[best])).sum()
    return b[best], penalty + np.log1p(ratios[best]).sum() / 2
