"""A network for a quantity: iSHMs tell its high values from its low, and a linear head follows."""

from collections.abc import Sequence

import numpy as np

from pbdn_pymc.network.heads import Linear
from pbdn_pymc.network.layers import Layer, forward
from pbdn_pymc.network.stack import Network

SKEWED = 1.0
"""A quantity that is never negative, and has more skewness than this, gets a log link."""

RIDGE = 1e-3
HEADROOM = 2.0
"""Under a log link, the ceiling is this far above the log of a typical large target."""


def halves(y: np.ndarray) -> np.ndarray:
    """Return 1 for the upper half of a quantity (rows,), and 0 for the lower, as ties allow."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) == 1:  # any split will do
        return np.arange(len(y)) % 2
    return (y > values[np.abs(np.cumsum(counts)[:-1] - len(y) / 2).argmin()]).astype(int)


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
        large = np.log(y @ y / y.sum()) + np.log(y).std()  # the maximum would reveal one row
        y, ceiling = np.log(y), float(large + HEADROOM)
    heads = []
    for hidden in forward(layers, X)[1:]:
        centred = hidden - hidden.mean(axis=0)
        gram = centred.T @ centred
        weights = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-6), centred.T @ y)
        heads.append(Linear(weights, y.mean() - hidden.mean(axis=0) @ weights, log_link, ceiling))
    return Network(tuple(layers), tuple(heads))
