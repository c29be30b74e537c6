"""Starting directions for hyperplanes on correlated inputs.

Hidden units are nearly collinear. Plain random directions then all follow the few combinations
that vary most, and neither a chain nor a descent soon finds the others.
"""

import numpy as np

MOST_INPUTS = 200
"""Wider inputs are not whitened: their rows seldom determine a covariance."""

RIDGE = 1e-3


def whitened(directions: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Divide directions (count, features) by the covariance of X, whose variances are at most 1.

    A column that was scaled down, such as a rare flag, is not scaled up again: starts would aim
    at its few rows, and overfit them.
    """
    if X.shape[1] > MOST_INPUTS:
        return directions
    centred = X - X.mean(axis=0)
    covariance = centred.T @ centred / len(X)
    shortfall = (1.0 - covariance.diagonal()).round(6).clip(0)
    return np.linalg.solve(covariance + np.diag(RIDGE + shortfall), directions.T).T


def with_unit_spread(directions: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Scale each direction so that the rows' margins have standard deviation 1, or else are 0."""
    spread = (X @ directions.T).std(axis=0)
    return directions / np.where(spread > 0, spread, np.inf)[:, None]


def random_directions(X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, features) directions of unit spread, for centred columns of scale 1 or 0."""
    if X.shape[1] > MOST_INPUTS:
        return with_unit_spread(rng.normal(size=(count, X.shape[1])), X)
    return with_unit_spread(whitened(rng.normal(size=(count, len(X))) @ X, X), X)
