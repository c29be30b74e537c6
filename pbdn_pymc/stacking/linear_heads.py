"""A network for a quantity: iSHMs tell its high values from its low, and a linear head follows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.stacking.heads import Linear, Mimic
from pbdn_pymc.stacking.layers import Layer, forward
from pbdn_pymc.stacking.stack import Network

LOW_KNEE = 0.3
"""The link of a positive target that is not skewed turns straight at this share of its mean."""

NEAR_ZERO = 0.3
"""A positive target gets a log link if its standard deviation is this share of its mean."""

RIDGE = 1e-3
HEADROOM = 2.0
"""Under a log link, the knee is this far above the log of a typical large target."""


def headed(built: Network, family: Family, X: np.ndarray, target: np.ndarray) -> Network:
    """Return a network whose heads can predict the family's mean (rows, outputs) on the rows X.

    The built heads give probabilities. A quantity gets linear ones, by least squares.
    """
    if family.quantity == "probability":
        return built
    layers, y, knee = built.layers, target[:, 0], np.inf
    positive = family.least == 0 or (family.limits[0] >= 0 and y.std() > NEAR_ZERO * y.mean())
    if positive:
        y = np.maximum(y, 0.0) + 0.01 * np.abs(y).mean() + 1e-100
        large = np.log(y @ y / y.sum()) + np.log(y).std()  # the maximum would reveal one row
        is_skewed = np.mean((y - y.mean()) ** 3) > y.std() ** 3
        knee = float(large + HEADROOM if is_skewed else np.log(LOW_KNEE * y.mean()))
        y = np.minimum(np.log(y), knee) + np.maximum(y / np.exp(knee) - 1.0, 0.0)
    lines = (_least_squares(hidden, y) for hidden in forward(layers, X)[1:])
    return Network(
        layers, tuple(Linear(*line, positive, knee, limits=family.limits) for line in lines)
    )


def mimicking(
    layers: Sequence[Layer], X: np.ndarray, target: np.ndarray, free: dict
) -> Network[Mimic]:
    """Give each layer the head that fits outputs (rows, outputs) by least squares."""
    lines = (_least_squares(hidden, target) for hidden in forward(layers, X)[1:])
    return Network(tuple(layers), tuple(Mimic(*line, free) for line in lines))


def _least_squares(hidden: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Any]:
    centred = hidden - hidden.mean(axis=0)
    gram = centred.T @ centred
    weights = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-6), centred.T @ y)
    return weights, y.mean(axis=0) - hidden.mean(axis=0) @ weights
