"""Training one iSHM to a point estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from pbdn_pymc.ishm.batches import Rows, importance, rows_that_fit, sample, subset
from pbdn_pymc.ishm.descent import Descent
from pbdn_pymc.ishm.evidence import evidence
from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.ishm.pruning import fired, weakest
from pbdn_pymc.ishm.whitening import through_positives
from pbdn_pymc.stacking.trainer import Task, Trained

FIRST_B = 1.0
"""The first value of b, where the prior does not fix it."""

RATE, FULL_RATE_INPUTS = 0.1, 20
"""Adam's first step size, and the number of inputs beyond which it is smaller."""

LEAST_BATCHES = 3000
"""Adam takes this many steps on up to 1,000 rows, and twice as many on 16 times the rows."""

BATCH_SIZES = (100, 256)

STAGES = 6
"""Between stages, b is estimated again and weak hyperplanes are dropped."""

SAMPLE_ROWS = 3000
"""The start, and the review between stages, use at most this many rows."""

FULL_PRICE_WIDTH = 7
"""In a machine of this width a hyperplane must save its whole cost, and in others in proportion.

A narrow machine cannot overfit much, and would leave the next layer little to build on.
"""

READS = 8
"""Of a table too large for memory, each sample is read about this many times before the next."""

PAPER_BATCHES, PAPER_STAGES, PAPER_START = 4000, 8, 0.1


@dataclass(frozen=True)
class SGDTrainer:
    """Adam at a falling rate, which drops each hyperplane that does not pay for its weights.

    Where b is free, it is `b_share` times the value that the evidence gives.
    """

    prior: Prior
    max_hyperplanes: int
    batches: int | None = None
    batch_size: int | None = None
    b_share: float = 1.0

    @property
    def runs(self) -> int:
        """One descent makes a machine."""
        return 1

    def run(self, task: Task, rng: np.random.Generator) -> Machine:
        """Fit a machine to the rows that have weight."""
        return self._descend(task, rng).machine

    def merge(self, runs: Sequence[Machine], task: Task) -> Trained:
        """Return the one machine."""
        return Trained(runs[0])

    def _descend(self, task: Task, rng: np.random.Generator) -> Descent:
        n_rows = int(np.count_nonzero(task.weights))
        size = self.batch_size or int(np.clip(n_rows // 20, *BATCH_SIZES))
        most = max(size, rows_that_fit(task.inputs))
        rows = subset(task.inputs, task.y, task.weights, most, rng)
        descent, odds = self._start(rows, rng), rows.weights
        for stage, rates in enumerate(self._stages(task, n_rows), 1):
            if n_rows <= most:
                descent.run(rows, odds, rates, size, rng)
            else:
                for some in np.array_split(rates, ceil(len(rates) * size / (READS * most))):
                    rows = subset(task.inputs, task.y, task.weights, most, rng)
                    descent.run(rows, self._odds(descent, rows), some, size, rng)
            odds = self._odds(descent, rows)
            self._review(descent, rows, odds, stage, rng)
        return descent

    def _first_b(self) -> float:
        return FIRST_B if isinstance(self.prior.b, tuple) else self.prior.b

    def _start(self, rows: Rows, rng: np.random.Generator) -> Descent:
        some = subset(*rows, SAMPLE_ROWS, rng)
        start = through_positives(*some, self.max_hyperplanes, rng)
        return Descent(start, self._first_b(), self.prior)

    def _stages(self, task: Task, n_rows: int) -> list[np.ndarray]:
        """Return the step sizes, an array for each stage."""
        count = self.batches or int(LEAST_BATCHES * max(1.0, n_rows / 1000) ** 0.25)
        rate = RATE * min(1.0, FULL_RATE_INPUTS / task.inputs.shape[1]) ** 0.7
        rates = rate * (1 + np.cos(np.pi * np.arange(count) / count)) / 2
        return np.array_split(rates, min(STAGES, count))

    def _odds(self, descent: Descent, rows: Rows) -> np.ndarray:
        """Return the odds with which batches draw each row."""
        return importance(descent.machine, rows)

    def _review(
        self, descent: Descent, rows: Rows, odds: np.ndarray, stage: int, rng: np.random.Generator
    ) -> None:
        """Set b after each stage but the last and, from the second on, drop weak hyperplanes."""
        if stage == STAGES:
            return
        some = sample(rows, odds, SAMPLE_ROWS, rng)
        b, costs = evidence(descent.machine, some.X, some.weights, self.prior)
        descent.b = b * self.b_share if isinstance(self.prior.b, tuple) else b
        while stage > 1 and len(costs) > 1:
            index, r, lost = weakest(descent.machine, *some)
            if lost > costs[index] * len(costs) / FULL_PRICE_WIDTH:
                break
            descent.keep(np.delete(np.arange(len(costs)), index), r)
            costs = np.delete(costs, index)


class MAPTrainer(SGDTrainer):
    """Finds the width and b as `SGDTrainer` does, then the mode on all rows by ``pm.find_MAP``."""

    def run(self, task: Task, rng: np.random.Generator) -> Machine:
        """Fit a machine to the rows that have weight."""
        from pbdn_pymc.ishm.find_map import find_map

        used = np.flatnonzero(task.weights)
        rows = Rows(task.inputs[used], task.y[used], task.weights[used])
        return find_map(self._descend(task, rng), rows)


class PaperSGDTrainer(SGDTrainer):
    """The steps, start and pruning that reproduce the paper's figures."""

    def _start(self, rows: Rows, rng: np.random.Generator) -> Descent:
        drawn = PAPER_START * rng.standard_normal((self.max_hyperplanes, rows.X.shape[1] + 2))
        start = Machine(np.exp(drawn[:, 0]), drawn[:, 1:])
        return Descent(start, self._first_b(), self.prior, in_logs=False)

    def _stages(self, task: Task, n_rows: int) -> list[np.ndarray]:
        rates = np.full(self.batches or PAPER_BATCHES, 0.05 / (5 + len(task.inputs.below)))
        return np.array_split(rates, min(PAPER_STAGES, len(rates)))

    def _odds(self, descent: Descent, rows: Rows) -> np.ndarray:
        return rows.weights

    def _review(
        self, descent: Descent, rows: Rows, odds: np.ndarray, stage: int, rng: np.random.Generator
    ) -> None:
        """Prune by the Bernoulli rule alone, and restart Adam as the author's script does."""
        descent.keep(fired(descent.machine, rows.X, rows.y > 0, rng))
        descent.restart()
