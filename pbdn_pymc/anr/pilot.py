"""Short first fits that set gamma and the weights' prior from the loss on held-out rows.

The training loss cannot do that. It falls as the network overfits, so a price that follows it
buys more units, which lower it again.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from pbdn_pymc.anr.growth import Growth
from pbdn_pymc.anr.plan import GrowthPlan
from pbdn_pymc.anr.price import unit_price
from pbdn_pymc.anr.rows import Batch, Batches

FOLDS = 5
LEAST_ROWS = 10

ENOUGH_HELD_OUT = 200
"""Priors are compared on as many folds as hold this many rows, or groups of rows.

On a few dozen rows, a network that overfits badly can have the lowest loss by luck.
"""

WEIGHT_SCALES = (1.0, 0.3, 0.1)
"""The automatic prior standard deviations, in the order in which they are tried."""

OVERFIT = 1.15
"""A narrower prior is worth trying if the held-out loss is this many times the training loss."""

NARROWER_GAIN = 0.03
"""A narrower prior is kept if it cuts the held-out loss by this share. Less is mostly chance."""


class Fold(NamedTuple):
    """The rows on which a pilot trains, and those on which it is judged."""

    training: Batches
    held: Batch
    weight: float  # of all the held-out rows
    rng: np.random.Generator


@dataclass
class PilotedFit:
    """The pilots that a plan needs, and then the fit to all the rows.

    Attributes
    ----------
    scales : tuple of float
        The prior standard deviations to choose among.
    started : list of Growth
        Every network begun so far. After `run`, the last is the result.
    """

    plan: GrowthPlan
    scales: tuple[float, ...]
    rows: Batches
    rng: np.random.Generator
    started: list[Growth] = field(default_factory=list)

    @property
    def most_epochs(self) -> int:
        """How often `run` can call `advance`."""
        return len(self.scales) * self._n_folds * self._pilot_epochs + self.plan.epochs

    @cached_property
    def _n_folds(self) -> int:
        if len(self.scales) == 1:
            return 1
        n_groups = len(np.unique(self.rows.table.groups[self.rows.positions]))
        return min(ceil(FOLDS * ENOUGH_HELD_OUT / n_groups), FOLDS)

    @property
    def _pilot_epochs(self) -> int:
        wanted = len(self.scales) > 1 or (self.plan.gamma is None and self.plan.rule != "fixed")
        return self.plan.epochs // 2 if wanted and len(self.rows) >= LEAST_ROWS else 0

    def run(self, advance: Callable[[str], None]) -> Growth:
        """Return the grown network. `advance` gets a description after each epoch."""
        plan, noise = self.plan, 0.0
        if self._pilot_epochs and (best := self._best_pilot(advance)):
            plan, noise = replace(plan, weight_scale=best.plan.weight_scale), best.noise
            if plan.gamma is None:
                gamma = unit_price(best.error, best.descent.layers, self.rows.count)
                plan = replace(plan, gamma=gamma)
        self.started.append(Growth(self.rows, plan, self.rng, noise))
        self.started[-1].run(advance)
        return self.started[-1]

    def furthest(self) -> Growth | None:
        """Return the network that has trained for the most epochs, if any has finished one."""
        trained = [each for each in self.started if each.widths]
        return max(trained, key=lambda each: len(each.widths), default=None)

    def _folds(self) -> list[Fold]:
        """Hold out different rows in each fold. Further folds leave the fit's generator alone."""
        folds, left = [], self.rows
        for index, rng in enumerate([self.rng, *self.rng.spawn(self._n_folds - 1)]):
            held, left = left.split(1 / (FOLDS - index), rng)
            if not len(held):
                break
            others = replace(self.rows, positions=np.setdiff1d(self.rows.positions, held.positions))
            folds.append(Fold(others, held.sample(rng), held.count, rng))
        return folds

    def _best_pilot(self, advance: Callable[[str], None]) -> Growth | None:
        """Return the first fold's pilot under the prior that does best over all the folds."""
        folds, best, least = self._folds(), None, np.inf
        if not folds:
            return None
        for scale in self.scales:
            plan, losses = replace(self.plan, epochs=self._pilot_epochs, weight_scale=scale), []
            for fold in folds:
                self.started.append(pilot := Growth(fold.training, plan, fold.rng))
                losses.append((_final_loss(pilot, fold.held, advance), pilot.losses[-1]))
            loss, training_loss = np.average(losses, axis=0, weights=[f.weight for f in folds])
            if loss > (1 - NARROWER_GAIN) * least:
                break
            best, least = self.started[-len(folds)], loss
            if loss < OVERFIT * training_loss:
                break
        for _ in range(self._pilot_epochs * (len(self.scales) * self._n_folds - len(self.started))):
            advance("pilot")
        return best


def _final_loss(pilot: Growth, held: Batch, advance: Callable[[str], None]) -> float:
    """Run a pilot, telling it its least held-out loss as it goes, and return the last one."""
    losses = []

    def watch(description: str) -> None:
        losses.append(held.loss(pilot.descent.layers))
        pilot.noise = min(losses[-1], pilot.noise or np.inf)
        advance(f"pilot: {description}")

    pilot.run(watch)
    return losses[-1]
