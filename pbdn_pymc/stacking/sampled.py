"""Training one iSHM by Gibbs sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from arviz_stats.base import array_stats
from scipy import sparse

from pbdn_pymc.ishm.chain import sample_chain
from pbdn_pymc.ishm.machine import Draws, Machine, Posterior, log_likelihood
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import chunks
from pbdn_pymc.stacking.refitting import project_machine
from pbdn_pymc.stacking.trainer import Task, Trained

PROJECTION_DRAWS = 25
TRUNCATED_DRAWS = 100
SMOOTHED_CELLS = 10**7
"""Pareto-smoothed leave-one-out reads as many draws as keep rows x draws within this."""

PAPER_PRUNE_EVERY = 200
PAPER_KEPT_DRAWS = 250

_TRACED = [field.name for field in fields(Posterior)]


@dataclass(frozen=True)
class GibbsTrainer:
    """Samples the posterior, and stacks the small machine nearest its mean prediction."""

    prior: Prior
    max_hyperplanes: int
    runs: int
    draws: int
    tune: int
    sweeps: int
    smooth: bool  # whether leave-one-out weights are Pareto-smoothed, which takes longer

    def run(self, task: Task, rng: np.random.Generator) -> Posterior:
        return sample_chain(
            task.inputs[:],
            task.y,
            weights=task.weights,
            prior=self.prior,
            max_hyperplanes=self.max_hyperplanes,
            draws=self.draws,
            tune=self.tune,
            seed=rng,
            sweeps=self.sweeps,
            **self._sweep_options(),
        )

    def merge(self, runs: Sequence[Posterior], task: Task) -> Trained:
        X = task.inputs[:]
        posterior = Posterior(*(np.concatenate([getattr(run, n) for run in runs]) for n in _TRACED))
        machine = self._machine(runs, posterior, X, task)
        return Trained(machine, posterior, leave_one_out(posterior, X, task, self.smooth))

    def _sweep_options(self) -> dict[str, object]:
        return {}

    def _machine(
        self, runs: Sequence[Posterior], posterior: Posterior, X: np.ndarray, task: Task
    ) -> Machine:
        """Start from a typical draw of every chain, so that no chain's mode is left out."""
        means, starts = [], []
        for run in runs:
            draws = run.draws(PROJECTION_DRAWS)
            rates = np.concatenate([draws.rates(X[part]) for part in _parts(draws, X)])
            means.append(probability(rates).mean(axis=1))
            nearest = (task.weights @ log_likelihood(rates, means[-1][:, None])).argmax()
            starts.append(draws.machine(int(nearest)).active(X[task.y]))
        r = np.concatenate([start.r for start in starts]) / len(starts)
        start = Machine(r, np.concatenate([start.beta for start in starts]))
        return project_machine(start, X, np.mean(means, axis=0), task.weights)


class PaperGibbsTrainer(GibbsTrainer):
    """The counts sweep with pruning. It stacks the best-fitting draw."""

    def merge(self, runs: Sequence[Posterior], task: Task) -> Trained:
        machine, posterior, held_out = super().merge(runs, task)
        every = max(1, self.draws // PAPER_KEPT_DRAWS)
        kept = (getattr(posterior, name)[:, ::every].copy() for name in _TRACED)
        return Trained(machine, Posterior(*kept), held_out)

    def _sweep_options(self) -> dict[str, object]:
        return {"augmentation": "counts", "prune_every": PAPER_PRUNE_EVERY}

    def _machine(
        self, runs: Sequence[Posterior], posterior: Posterior, X: np.ndarray, task: Task
    ) -> Machine:
        draws = posterior.draws()
        fit = sum(
            task.weights[part] @ log_likelihood(draws.rates(X[part]), task.y[part, None])
            for part in _parts(draws, X)
        )
        return draws.machine(int(np.argmax(fit))).active(X[task.y])


def _parts(draws: Draws, X: np.ndarray) -> list[slice]:
    return list(chunks(len(X), len(draws.hyperplanes.r)))


def leave_one_out(posterior: Posterior, X: np.ndarray, task: Task, smooth: bool) -> np.ndarray:
    """Return each row's probability of being positive, had the sampler not seen its group.

    A group that counts for more than one observation has one observation's worth left out.
    Importance weights are Pareto-smoothed over many draws, or else truncated over a few.
    """
    draws = posterior.draws(max(TRUNCATED_DRAWS, SMOOTHED_CELLS // len(X) * smooth))
    rates = np.concatenate([draws.rates(X[part]) for part in _parts(draws, X)])
    groups = np.unique(task.groups, return_inverse=True)[1]
    shares = task.weights / np.maximum(np.bincount(groups, task.weights), 1.0)[groups]
    members = sparse.csr_array((shares, (groups, np.arange(len(groups)))))
    left_out = members @ log_likelihood(rates, task.y[:, None])  # (groups, draws)
    weights = np.exp(left_out.min(axis=1, keepdims=True) - left_out)
    if smooth:
        has_tail = np.ptp(np.sort(weights, axis=1)[:, -5:], axis=1) > 1e-9
        weights[has_tail] = np.exp(array_stats.psislw(left_out[has_tail])[0])
    else:
        cap = weights.mean(axis=1, keepdims=True) * np.sqrt(weights.shape[1])
        weights = np.minimum(weights, cap)
    return np.average(probability(rates), axis=1, weights=weights[groups])
