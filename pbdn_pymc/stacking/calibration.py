"""Setting a layer's confidence from its predictions of held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import softplus
from pbdn_pymc.numerics.rows import take
from pbdn_pymc.stacking.building import TRUST_PRIOR_ROWS
from pbdn_pymc.stacking.heads import NoisyOr, pool
from pbdn_pymc.stacking.layers import Layer, LayerInputs, forward, read_levels, row_chunks
from pbdn_pymc.tables.training import Training

SHARPNESS_BOUNDS = (0.02, 3.0)
SHARPNESS_SD = 0.25
"""The prior standard deviation of the sharpness about 1, which matters on small tables."""

PIVOT_ROWS = 2000
"""About this many rows give the mean value of each unit."""

FLOOR = 1e-6
"""This is added to probabilities, so that one wild row cannot decide a depth."""


class NewLayer(NamedTuple):
    """The layers of a network, of which the top one is still to be calibrated.

    A sharpness s turns each margin m of that layer into pivot + s (m - pivot). At the pivots,
    each side predicts its class's share of the rows, so a sharpness of 0 gives a constant.
    """

    layers: tuple[Layer, ...]
    head: NoisyOr
    pivots: np.ndarray  # (width,)

    @classmethod
    def of(cls, machines: Sequence[Machine], inputs: LayerInputs, rows: Training) -> Self:
        """Join one machine for each class, all fitted to these inputs."""
        assert inputs.scaling is not None
        layers = (*inputs.below, Layer(inputs.scaling, np.vstack([m.beta for m in machines])))
        sizes = np.array([len(m.r) for m in machines])
        head = NoisyOr(np.concatenate([m.r for m in machines]), sizes)
        some = np.arange(0, len(rows.y), max(1, len(rows.y) // PIVOT_ROWS))
        hidden = softplus(_margins(layers, rows, some)).mean(axis=0)
        shares = np.bincount(rows.y, rows.weights) / rows.weights.sum()
        hidden *= (-np.log1p(-shares.clip(max=1 - FLOOR)) / (head.weights @ hidden))[head.owners]
        return cls(layers, head, hidden + np.log(-np.expm1(-hidden)))  # the inverse of softplus

    def sharpened(self, sharpness: float) -> tuple[Layer, ...]:
        """Return the layers, with the top one at this sharpness."""
        beta = sharpness * self.layers[-1].beta
        beta[:, 0] += (1.0 - sharpness) * self.pivots
        return (*self.layers[:-1], replace(self.layers[-1], beta=beta))


class Calibration(NamedTuple):
    """The best sharpness and trust, and the held-out log-likelihood scaled up to all the rows."""

    sharpness: float
    trust: float
    log_likelihood: float


def calibrate(fits: Sequence[NewLayer], folds: Sequence[np.ndarray], rows: Training) -> Calibration:
    """Find the one sharpness and trust with which each network best predicts its own fold."""
    held = [np.flatnonzero(fold) for fold in folds]
    y, weights = rows.y[np.concatenate(held)], rows.weights[np.concatenate(held)]
    margins = [_margins(fit.layers, rows, which) for fit, which in zip(fits, held, strict=True)]

    def log_likelihood(sharpness: float, trust: float) -> float:
        own = [
            fit.head.own(softplus(sharpness * each + (1.0 - sharpness) * fit.pivots))
            for fit, each in zip(fits, margins, strict=True)
        ]
        p = pool(np.concatenate(own), trust)[np.arange(len(y)), y]
        return float(weights @ np.log(p + FLOOR))

    def loss(point: np.ndarray) -> float:
        sharpness, trust = point
        prior = TRUST_PRIOR_ROWS * np.log(trust * (1 - trust))
        prior -= ((sharpness - 1) / SHARPNESS_SD) ** 2 / 2
        return -(prior + log_likelihood(sharpness, trust))

    best = minimize(loss, [1.0, 0.5], bounds=[SHARPNESS_BOUNDS, (0.001, 0.999)], tol=1e-6)
    sharpness, trust = best.x.tolist()
    scale = float(rows.weights.sum() / weights.sum())
    return Calibration(sharpness, trust, scale * log_likelihood(sharpness, trust))


def _margins(layers: Sequence[Layer], rows: Training, which: np.ndarray) -> np.ndarray:
    """Return the top layer's margins (len(which), width) on some rows."""
    X = take(rows.matrix, which)
    levels = (forward(layers[:-1], X[part]) for part in row_chunks(layers, X))
    return np.concatenate([layers[-1].margins(read_levels(each)) for each in levels])
