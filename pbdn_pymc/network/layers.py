"""Layers of iSHMs, and the forward pass through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pbdn_pymc.network.machine import Draws, Machine, Posterior, probability
from pbdn_pymc.network.rows import Matrix, Scaling, chunks, dense

NEWTON_STEPS = 6


@dataclass(frozen=True)
class Side:
    """One class's iSHM in a layer. `machine` holds the hyperplanes that feed the next layer."""

    machine: Machine
    posterior: Posterior | None = None

    def draws(self, most: int | None = None) -> Draws:
        """Return what predictions average over: posterior draws, or else the one machine."""
        if self.posterior is None:
            return Draws(self.machine, np.zeros(1, int))
        return self.posterior.draws(most)


def _reconciled(own: np.ndarray) -> np.ndarray:
    """Multiply every side's odds by the one factor that makes the probabilities sum to 1.

    Dividing by the sum would take most from the surest side, and leave it underconfident.
    """
    own = own.clip(1e-100, 1 - 1e-12)
    odds = own / (1.0 - own)
    ranked = np.sort(odds, axis=-1)
    odds /= np.sqrt(ranked[..., -1:] * ranked[..., :-1].sum(axis=-1, keepdims=True))
    for _ in range(NEWTON_STEPS):  # from the factor that is exact for two sides
        p = odds / (1.0 + odds)
        excess = p.sum(axis=-1, keepdims=True) - 1.0
        odds *= np.exp(-excess / ((p * (1.0 - p)).sum(axis=-1, keepdims=True) + 1e-12))
    p = odds / (1.0 + odds)
    return p / p.sum(axis=-1, keepdims=True)


def pool(own: np.ndarray, trust: float) -> np.ndarray:
    """Turn each side's probability of its own class, (..., classes), into a distribution.

    Two sides both estimate the second class's probability, and `trust` weighs that of its own
    side. More sides are `_reconciled`.
    """
    if own.shape[-1] > 2:
        return _reconciled(own)
    weights = np.array([1.0 - trust, trust])
    return weights * own + weights[::-1] * (1.0 - own[..., ::-1])


@dataclass(frozen=True)
class Layer:
    """One iSHM a class, all reading the same inputs once `scaling` has standardised them."""

    scaling: Scaling
    sides: tuple[Side, ...]
    trust: float = 0.5  # see `pool`

    @property
    def width(self) -> int:
        """The number of hidden units: active hyperplanes, over all sides."""
        return sum(len(side.machine.r) for side in self.sides)

    def own(self, inputs: np.ndarray) -> np.ndarray:
        """Return each machine's probability of its own class (rows, classes)."""
        return probability(np.column_stack([side.machine.rate(inputs) for side in self.sides]))

    def compact(self) -> "Layer":
        """Return the layer without its posterior draws."""
        return replace(self, sides=tuple(Side(side.machine) for side in self.sides))

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """Return the hidden units (rows, width), side by side, for standardised inputs."""
        return np.hstack([side.machine.hidden(inputs) for side in self.sides])


@dataclass(frozen=True)
class LayerInputs:
    """What the layer on top of `below` reads, as a matrix whose rows are computed on demand.

    The first layer reads X. Each later one reads the two levels under it, the lower first.
    """

    X: Matrix
    below: Sequence[Layer]
    scaling: Scaling | None = None

    @property
    def shape(self) -> tuple[int, int]:
        levels = [0, self.X.shape[1], *(layer.width for layer in self.below)]
        return self.X.shape[0], levels[-2] + levels[-1]

    def __getitem__(self, rows: Any) -> np.ndarray:
        inputs = last = dense(self.X[rows])
        for layer in self.below:
            hidden = layer.hidden(layer.scaling.apply(inputs))
            inputs, last = np.hstack([last, hidden]), hidden
        return inputs if self.scaling is None else self.scaling.apply(inputs)

    def parts(self, cells_per_row: int = 0) -> list[slice]:
        """Return chunks of rows that leave room for so many more numbers a row."""
        widest = self.X.shape[1] + sum(layer.width for layer in self.below)
        return list(chunks(self.X.shape[0], widest + cells_per_row))


def inputs_of(layers: Sequence[Layer], index: int, X: Matrix) -> LayerInputs:
    """Return the standardised inputs of `layers[index]` for the rows of X."""
    return LayerInputs(X, layers[:index], layers[index].scaling)
