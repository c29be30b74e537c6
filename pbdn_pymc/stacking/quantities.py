"""A network for a quantity: iSHMs tell its high values from its low, and a linear head follows."""

from collections.abc import Sequence

import numpy as np

from pbdn_pymc.network.heads import Linear
from pbdn_pymc.network.layers import Layer, forward
from pbdn_pymc.network.stack import Network

SKEWED = 1.0
"""A quantity that is never negative, and has more skewness than this, is an amount."""

LOW_KNEE = 0.3
"""The link of a positive target that is not skewed turns straight at this share of its mean."""

RIDGE = 1e-3
HEADROOM = 2.0
"""Under a log link, the knee is this far above the log of a typical large target."""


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
    layers: Sequence[Layer], X: np.ndarray, target: np.ndarray, positive: bool
) -> Network[Linear]:
    """Give each layer the head that fits a target (rows, 1) on the rows X by least squares."""
    y, knee = target[:, 0], np.inf
    if positive:
        y = np.maximum(y, 0.0) + 0.01 * np.abs(y).mean() + 1e-100
        large = np.log(y @ y / y.sum()) + np.log(y).std()  # the maximum would reveal one row
        knee = float(large + HEADROOM if is_skewed(y) else np.log(LOW_KNEE * y.mean()))
        y = np.minimum(np.log(y), knee) + np.maximum(y / np.exp(knee) - 1.0, 0.0)
    heads = []
    for hidden in forward(layers, X)[1:]:
        centred = hidden - hidden.mean(axis=0)
        gram = centred.T @ centred
        weights = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-6), centred.T @ y)
        heads.append(Linear(weights, y.mean() - hidden.mean(axis=0) @ weights, positive, knee))
    return Network(tuple(layers), tuple(heads))
