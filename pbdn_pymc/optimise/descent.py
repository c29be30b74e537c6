"""Mini-batch Adam on the declared log-density, with memory that does not grow with the rows."""

from collections.abc import Iterator

import numpy as np

from pbdn_pymc.model.compiling import Compiled
from pbdn_pymc.network.machine import Machine
from pbdn_pymc.network.rows import Matrix, chunks
from pbdn_pymc.optimise.objective import as_machine, as_table

FIRST_DECAY, SECOND_DECAY = 0.9, 0.999
EPSILON = 1e-8


def batches(
    X: Matrix, y: np.ndarray, count: int, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of rows drawn at random, fetching a chunk of them at a time."""
    for part in chunks(count, 4 * size * X.shape[1]):
        rows = rng.integers(len(y), size=(part.stop - part.start) * size)
        inputs, labels = np.ascontiguousarray(X[rows]), y[rows].astype(np.int32)
        for start in range(0, len(rows), size):
            yield inputs[start : start + size], labels[start : start + size]


class Adam:
    """A machine in descent, whose hyperplanes can be dropped along the way.

    Without `in_logs`, the density is that of r rather than of ln r, which drives weak weights to
    zero.
    """

    def __init__(self, objective: Compiled, start: Machine, in_logs: bool = True) -> None:
        self.objective, self.in_logs, self.table = objective, in_logs, as_table(start)
        self.restart()

    def restart(self) -> None:
        """Forget the gradients so far."""
        self.steps = 0
        self.first, self.second = np.zeros_like(self.table), np.zeros_like(self.table)

    @property
    def machine(self) -> Machine:
        return as_machine(self.table)

    def descend(
        self,
        X: Matrix,
        y: np.ndarray,
        b: np.ndarray,
        rates: np.ndarray,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        """Take a step at each of the rates, on a batch of `size` rows."""
        weight = np.array(len(y) / size)
        for rate, batch in zip(rates.tolist(), batches(X, y, len(rates), size, rng), strict=True):
            slope = self.objective(*batch, weight, b, self.table)[1]
            if not self.in_logs:
                slope[:, 0] += 1.0
            self.steps += 1
            rate *= (1 - SECOND_DECAY**self.steps) ** 0.5 / (1 - FIRST_DECAY**self.steps)
            self.first += (1 - FIRST_DECAY) * (slope - self.first)
            self.second += (1 - SECOND_DECAY) * (slope * slope - self.second)
            self.table -= rate * self.first / (np.sqrt(self.second) + EPSILON)

    def keep(self, which: np.ndarray, r: np.ndarray | None = None) -> None:
        """Go on with only these hyperplanes, given by index, and perhaps new weights for them."""
        self.table, self.first, self.second = (
            a[which] for a in (self.table, self.first, self.second)
        )
        if r is not None:
            self.table[:, 0] = np.log(r)
