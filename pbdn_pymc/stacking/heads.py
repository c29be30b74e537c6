"""Output heads: from a layer's hidden units to class probabilities, or to a mean outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import is_traced, probability, straightened_exp
from pbdn_pymc.stacking.layers import Layer

NEWTON_STEPS = 6


@dataclass(frozen=True)
class NoisyOr:
    """One iSHM for each class, called its side. A side fires if any of its own units does.

    The layer's units are in the order of the sides.
    """

    r: np.ndarray  # (width,): each unit's weight in its side's rate
    sizes: np.ndarray  # (sides,): how many units each side has
    trust: float = 0.5  # see `pool`

    @cached_property
    def owners(self) -> np.ndarray:
        """The side of each unit (width,)."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def weights(self) -> np.ndarray:
        """The matrix (sides, width) that turns hidden units into rates."""
        return self.r * (self.owners == np.arange(len(self.sizes))[:, None])

    def machines(self, layer: Layer) -> list[Machine]:
        """Return each side as a machine on the layer's standardised inputs."""
        ends = np.cumsum(self.sizes)[:-1]
        return list(map(Machine, np.split(self.r, ends), np.split(layer.beta, ends)))

    def rates(self, hidden: np.ndarray) -> np.ndarray:
        """Return each side's lambda (rows, sides) for hidden units (rows, width)."""
        return (self.weights @ hidden.T).T

    def own(self, hidden: np.ndarray) -> np.ndarray:
        """Return each side's probability of its own class (rows, sides)."""
        return probability(self.rates(hidden))

    def shares(self, hidden: np.ndarray) -> np.ndarray:
        """Return each unit's share of its side's rate (rows, width)."""
        parts = np.maximum(hidden * self.r, 1e-300)
        totals = np.add.reduceat(parts, np.cumsum(self.sizes) - self.sizes, axis=1)
        return parts / totals[:, self.owners]

    def __call__(self, hidden: np.ndarray) -> np.ndarray:
        """Return the probability of each class (rows, classes)."""
        return pool(self.own(hidden), self.trust)


@dataclass(frozen=True)
class Linear:
    """A mean outcome that is linear in the hidden units or, with `log_link`, whose log is.

    The log link turns straight at `knee`. Only a model that was saved in format 2 has a `ceiling`,
    at which the linear part is cut off. The mean stays within the `limits` of the outcome.
    """

    weights: np.ndarray  # (width,)
    intercept: float
    log_link: bool = False
    knee: float = np.inf
    ceiling: float = np.inf
    limits: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, hidden: np.ndarray) -> np.ndarray:
        """Return the mean outcome (rows, 1) for hidden units (rows, width)."""
        linear = np.minimum(hidden @ self.weights + self.intercept, self.ceiling)[:, None]
        return (straightened_exp(linear, self.knee) if self.log_link else linear).clip(*self.limits)


@dataclass(frozen=True)
class Mimic:
    """Stands in for the joint network's outputs, which the family then reads as it would those.

    That serves outcomes with more than one number to them, such as a survival curve.
    """

    weights: np.ndarray  # (width, outputs)
    intercept: np.ndarray  # (outputs,)
    free: dict[str, Any]  # the likelihood's free variables

    def __call__(self, hidden: np.ndarray) -> np.ndarray:
        """Return the outputs (rows, outputs) for hidden units (rows, width)."""
        return hidden @ self.weights + self.intercept


type Head = NoisyOr | Linear | Mimic


def pool(own: np.ndarray, trust: float) -> np.ndarray:
    """Turn each side's probability of its own class, (..., classes), into a distribution.

    With two classes, each side gives an estimate of the second class's probability. They are
    averaged, with the weight `trust` on the second side. More sides are `_reconciled`.
    """
    if own.shape[-1] > 2:
        return _reconciled(own)
    weights = np.array([1.0 - trust, trust])
    return weights * own + weights[::-1] * (1.0 - own[..., ::-1])


def _reconciled(own: np.ndarray) -> np.ndarray:
    """Multiply every side's odds by the one factor that makes the probabilities sum to 1.

    Dividing by the sum would take most from the surest side, and leave it underconfident.
    """
    own = own.clip(1e-100, 1 - 1e-12)
    against = (1.0 - own) / own  # a side's probability is factor / (factor + against)
    # Newton's method, on the factor's log, starts from the factor that is exact for two sides.
    surest = against.min(axis=-1, keepdims=True)
    is_surest = against == surest
    ties = is_surest.sum(axis=-1, keepdims=True) - 1
    factor = np.sqrt(surest / ((~is_surest / against).sum(axis=-1, keepdims=True) + ties / surest))
    p = own
    for _ in range(NEWTON_STEPS + 1):
        np.divide(factor, np.add(factor, against, out=p), out=p)
        total = p.sum(axis=-1, keepdims=True)
        if not is_traced(total) and np.abs(total - 1.0).max() < 1e-12:
            break
        slope = total - np.einsum("...c,...c->...", p, p)[..., None]
        factor *= np.exp((1.0 - total) / (slope + 1e-12))
    return np.divide(p, total, out=p)
