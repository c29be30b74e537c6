"""Training one iSHM to a point estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.machine import Machine, log_likelihood
from pbdn_pymc.network.rows import CHUNK_CELLS, Matrix
from pbdn_pymc.optimise.descent import Adam
from pbdn_pymc.optimise.evidence import evidence
from pbdn_pymc.optimise.find_map import find_map, refit
from pbdn_pymc.optimise.objective import compiled_objective
from pbdn_pymc.optimise.pruning import Refitted, fired, paying, weakest
from pbdn_pymc.optimise.whitening import whitened, with_unit_spread
from pbdn_pymc.stacking.trainer import Task, Trained

FIRST_B = 1.0
"""Where b is free, it starts here."""

START_SPREAD = 2.0
FULL_PRICE_WIDTH = 7
RATE = 0.1
FULL_RATE_INPUTS = 20
LEAST_BATCHES = 3000
BATCH_SIZES = (100, 300)
PRUNINGS = 8
ATTEMPTS = 3
SAMPLE_ROWS = 5000

PAPER_BATCHES = 4000
PAPER_START = 0.1


def _sample(X: Matrix, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return all the rows or, if they are many, a sample with at least one positive."""
    size = min(SAMPLE_ROWS, max(100, 4 * CHUNK_CELLS // X.shape[1]))
    if len(y) <= size:
        return X[:], y
    rows = np.append(np.sort(rng.integers(len(y), size=size)), y.argmax())
    return X[rows], y[rows]


def through_positives(X: np.ndarray, y: np.ndarray, size: int, rng: np.random.Generator) -> Machine:
    """Start each hyperplane through a positive row, facing away from a negative one.

    From small random weights, all hyperplanes follow one gradient and the fit can collapse.
    """
    positives = X[rng.choice(np.flatnonzero(y), size)]
    others = X[~y] if not y.all() else X
    away = positives - (others[rng.integers(len(others), size=size)] + others.mean(axis=0)) / 2
    normal = START_SPREAD * with_unit_spread(whitened(away, X), X)
    beta = np.column_stack([-(normal * positives).sum(axis=1), normal])
    exposure = Machine(np.ones(size), beta).hidden(X).mean(axis=0)
    return Machine(y.mean() / size / np.maximum(exposure, 1e-3), beta)


def _prices(cost: np.ndarray) -> np.ndarray:
    """Charge each hyperplane its Laplace cost in a wide machine, and less in a narrow one.

    A narrow layer leaves the next one little to build on, and cannot overfit much.
    """
    return cost * len(cost) / FULL_PRICE_WIDTH


def _first_b(prior: Prior) -> float:
    return FIRST_B if isinstance(prior.b, tuple) else prior.b


@dataclass(frozen=True)
class _PointTrainer:
    prior: Prior
    max_hyperplanes: int

    @property
    def runs(self) -> int:
        return 1

    def merge(self, runs: Sequence[Machine], task: Task) -> Trained:
        return Trained(runs[0])


class MAPTrainer(_PointTrainer):
    """One ``pm.find_MAP`` at full width, then pruning and refitting."""

    def run(self, task: Task, rng: np.random.Generator) -> Machine:
        inputs, y = task.inputs, task.y
        X, objective = inputs[:], compiled_objective(self.prior, self.max_hyperplanes)

        def refitted(machine: Machine) -> Refitted:
            b, cost = evidence(machine, X, 1.0, self.prior)
            machine = refit(objective, machine, b, X, y)
            return Refitted(machine, -log_likelihood(machine.rate(X), y).sum(), _prices(cost))

        start = through_positives(X, y, self.max_hyperplanes, rng)
        found = find_map(replace(self.prior, b=_first_b(self.prior)), start, X, y)
        found = found if _is_finite(found) else start
        return paying(found.active(X[y]), X, y, refitted)


@dataclass(frozen=True)
class SGDTrainer(_PointTrainer):
    """Adam at a falling rate, pruned by the paper's rule and by each hyperplane's worth."""

    batches: int | None
    batch_size: int | None

    def run(self, task: Task, rng: np.random.Generator) -> Machine:
        inputs, y = task.inputs, task.y
        X = inputs[:] if len(y) * inputs.shape[1] <= 2 * CHUNK_CELLS else inputs
        rates = self._rates(len(y), len(inputs.below) + 1, inputs.shape[1])
        for attempt in range(ATTEMPTS):
            with np.errstate(all="ignore"):
                machine = self._descend(X, y, rates / 10**attempt, rng)
            if machine is not None:
                return machine
        raise ValueError(
            f"SGD diverged {ATTEMPTS} times, at ever smaller rates. Use a tighter prior, or "
            'inference="gibbs".'
        )

    def _descend(
        self, X: Matrix, y: np.ndarray, rates: np.ndarray, rng: np.random.Generator
    ) -> Machine | None:
        sample = _sample(X, y, rng)
        adam = self._start(*sample, rng)
        b = np.full(self.max_hyperplanes, _first_b(self.prior))
        size = self.batch_size or int(np.clip(len(y) // 20, *BATCH_SIZES))
        stages = np.array_split(rates, min(PRUNINGS, len(rates)))
        for stage, stage_rates in enumerate(stages, 1):
            adam.descend(X, y, b, stage_rates, size, rng)
            if not _is_finite(adam.machine):
                return None
            adam.keep(fired(adam.machine, X, y, rng))
            if stage < len(stages):
                b = self._review(adam, *sample, len(y), stage > 1)
        return adam.machine

    def _rates(self, n_rows: int, depth: int, n_inputs: int) -> np.ndarray:
        count = self.batches or int(LEAST_BATCHES * max(1.0, n_rows / 1000) ** 0.4)
        rate = RATE * min(1.0, FULL_RATE_INPUTS / n_inputs) ** 0.7
        return rate * (1 + np.cos(np.pi * np.arange(count) / count)) / 2

    def _start(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Adam:
        start = through_positives(X, y, self.max_hyperplanes, rng)
        return Adam(compiled_objective(self.prior, self.max_hyperplanes), start)

    def _review(
        self, adam: Adam, X: np.ndarray, y: np.ndarray, n_rows: int, prune: bool
    ) -> np.ndarray:
        """Drop the hyperplanes that do not pay their price on the sample, and return b."""
        b, cost = evidence(adam.machine, X, n_rows / len(y), self.prior)
        while prune and len(b) > 1:
            index, r, lost = weakest(adam.machine, X, y)
            if lost > _prices(cost)[index]:
                break
            others = np.delete(np.arange(len(b)), index)
            adam.keep(others, r)
            b, cost = b[others], cost[others]
        return b


class PaperSGDTrainer(SGDTrainer):
    """The steps, start and pruning that reproduce the paper's figures."""

    def _rates(self, n_rows: int, depth: int, n_inputs: int) -> np.ndarray:
        return np.full(self.batches or PAPER_BATCHES, 0.05 / (4 + depth))

    def _start(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Adam:
        drawn = PAPER_START * rng.standard_normal((self.max_hyperplanes, X.shape[1] + 2))
        start = Machine(np.exp(drawn[:, 0]), drawn[:, 1:])
        return Adam(compiled_objective(self.prior, self.max_hyperplanes), start, in_logs=False)

    def _review(
        self, adam: Adam, X: np.ndarray, y: np.ndarray, n_rows: int, prune: bool
    ) -> np.ndarray:
        """Prune by the Bernoulli rule alone, and restart Adam as the author's script does."""
        adam.restart()
        return np.full(len(adam.table), _first_b(self.prior))


def _is_finite(machine: Machine) -> bool:
    return bool(np.isfinite(machine.r).all() and np.isfinite(machine.beta).all())
