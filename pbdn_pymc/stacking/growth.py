"""Growing a small network until it is faithful to the joint one, and pruning what it can spare.

The network is judged on rows that it has not been fitted to. Its *gap* there is about the share
by which its loss would exceed the joint network's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.resizing import deepened, doubled, with_units
from pbdn_pymc.stacking.stack import Network

FAITHFUL, FAR = 0.035, 0.1
"""A network grows while its gap is above the first. Beyond the second, lower layers grow too."""

ROUNDS, LEAST_CLOSING = 2, 0.1
"""There are at most so many rounds of growth. Each is kept if it closes this share of the gap."""

LEAST_GROWN = 12
"""A top layer that grows gets at least so many units at once."""

MOST_ROWS, JUDGED_ROWS = 20_000, 2000
"""Each round adds new rows, and keeps at most so many of the latest."""

SPARED = 0.05
"""Pruning may widen the gap by this share."""


class Lesson(NamedTuple):
    """Rows (rows, features), what a network should give for them, and how much each counts."""

    X: np.ndarray
    target: np.ndarray
    weights: np.ndarray


class Limits(NamedTuple):
    """Whether a second layer may be added, and the most units that any layer may grow to."""

    may_deepen: bool
    width: int


@dataclass(frozen=True)
class Growth:
    """How to teach a small network: `draw` makes a new lesson, on which the other two work."""

    draw: Callable[[], Lesson]
    refit: Callable[..., Network]
    gap: Callable[[Network, Lesson], float]
    limits: Limits
    rng: np.random.Generator

    def grown(self, start: Network, lesson: Lesson) -> Network:
        """Refit a network to a first lesson, and grow it where it falls short."""
        first = network = self.refit(start, *lesson)
        fresh = self.draw()
        for done in range(ROUNDS):
            if (gap := self.gap(network, fresh)) <= FAITHFUL:
                break
            # A classifier's first layer holds its subtypes, so it is the last to be split.
            whole = not isinstance(network.heads[0], NoisyOr) or (done > 0 and gap > FAR)
            if (larger := self._larger(network, whole, lesson.X)) is network:
                break
            lesson = Lesson(
                *(np.concatenate(both)[-MOST_ROWS:] for both in zip(lesson, fresh, strict=True))
            )
            larger, fresh = self.refit(larger, *lesson), self.draw()
            if self.gap(larger, fresh) > (1 - LEAST_CLOSING) * self.gap(network, fresh):
                break
            network = larger
        return network if network is first else self._pruned(network, fresh)

    def _larger(self, network: Network, whole: bool, X: np.ndarray) -> Network:
        """Double the top layer or the `whole` network, as far as the limits allow."""
        if len(network.layers) == 1 and self.limits.may_deepen:
            network = deepened(network, X)
        top, enough = len(network.layers) - 1, False
        while not enough and 2 * network.layers[top].width <= self.limits.width:
            fits = 2 * max(layer.width for layer in network.layers) <= self.limits.width
            network = doubled(network, 0 if whole and fits else top, X, self.rng)
            whole, enough = False, network.layers[top].width >= LEAST_GROWN
        return network

    def _pruned(self, network: Network, fresh: Lesson) -> Network:
        """Drop the top layer's least missed units, but never the last of a side."""
        fresh = Lesson(*(each[sample_of(len(each), JUDGED_ROWS)] for each in fresh))
        *lower, kept = [np.arange(layer.width) for layer in network.layers]
        owners = getattr(network.heads[-1], "owners", np.zeros_like(kept))

        def gap_without(unit: int) -> float:
            if (owners[kept] == owners[unit]).sum() == 1:
                return np.inf
            return self.gap(with_units(network, [*lower, kept[kept != unit]]), fresh)

        allowed = (1 + SPARED) * self.gap(network, fresh)
        gaps = [gap_without(k) for k in range(len(kept))]
        for unit in np.argsort(gaps):
            if gaps[unit] <= allowed and gap_without(int(unit)) <= allowed:
                kept = kept[kept != unit]
        return with_units(network, [*lower, kept])
