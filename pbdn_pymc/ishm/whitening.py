"""Starting directions for hyperplanes on correlated inputs.

Hidden units are nearly collinear. Plain random directions then all follow the few combinations
that vary most, and neither a chain nor a descent soon finds the others.
"""

import numpy as np

from pbdn_pymc.ishm.machine import Machine

MOST_INPUTS = 200
"""Wider inputs are not whitened: their rows seldom determine a covariance."""

RIDGE = 1e-3
START_SPREAD = 2.0
"""The standard deviation of the margins at which a descent starts."""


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


def through_positives(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> Machine:
    """Start each of `size` hyperplanes through a positive row, facing away from a negative one.

    From small random weights, all hyperplanes follow one gradient and the fit can collapse.
    """
    X = X.astype(float)
    positives = X[rng.choice(np.flatnonzero(y), size)]
    others = X[y == 0] if not y.all() else X
    away = positives - (others[rng.integers(len(others), size=size)] + others.mean(axis=0)) / 2
    normal = START_SPREAD * with_unit_spread(whitened(away, X), X)
    beta = np.column_stack([-(normal * positives).sum(axis=1), normal])
    exposure = weights @ Machine(np.ones(size), beta).hidden(X)
    return Machine(weights @ y / size / np.maximum(exposure, 1e-3 * weights.sum()), beta)
