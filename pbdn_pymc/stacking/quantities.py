"""Building a network for a quantity: iSHMs learn its bands, and a linear head reads their units."""

from collections.abc import Sequence

import numpy as np

from pbdn_pymc.network.heads import Linear
from pbdn_pymc.network.layers import Layer, forward
from pbdn_pymc.network.stack import Network

BANDS = 2
SKEWED = 1.0
"""A quantity that is never negative, and has more skewness than this, gets a log link."""

RIDGE = 1e-3
HEADROOM = 2.0
"""Under a log link, the ceiling is this many nats above the size-weighted mean of the target."""


def bands(y: np.ndarray) -> np.ndarray:
    """Cut a quantity (rows,) into bands of about equal size, and return each row's, from 0."""
    values, which, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) == 1:  # any split will do
        return np.arange(len(y)) % 2
    below = np.cumsum(counts)[:-1] / len(y)
    cuts = np.unique([np.abs(below - step / BANDS).argmin() for step in range(1, BANDS)])
    return np.searchsorted(cuts, which)


def is_skewed(y: np.ndarray) -> bool:
    """Say whether a quantity (rows,) is one, like a price, whose log is the easier to model."""
    scores = (y - y.mean()) / (y.std() or 1.0)
    return bool(y.min() >= 0 and np.mean(scores**3) > SKEWED)


def with_linear_heads(
    layers: Sequence[Layer], X: np.ndarray, target: np.ndarray, log_link: bool
) -> Network[Linear]:
    """Give each layer the head that fits a target (rows, 1) on the rows X by least squares."""
    y, ceiling = target[:, 0], np.inf
    if log_link:
        y = np.maximum(y, 0.0) + 0.01 * np.abs(y).mean() + 1e-100
        y, ceiling = np.log(y), float(np.log(y @ y / y.sum()) + HEADROOM + np.log(y).std())
    heads = []
    for hidden in forward(layers, X)[1:]:
        centred = hidden - hidden.mean(axis=0)
        gram = centred.T @ centred
        weights = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-6), centred.T @ y)
        heads.append(Linear(weights, y.mean() - hidden.mean(axis=0) @ weights, log_link, ceiling))
    return Network(tuple(layers), tuple(heads))
