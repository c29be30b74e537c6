"""Fitting one layer: an iSHM for each class against the rest, and the head that pools them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from pbdn_pymc.backend.threads import on_one_thread, run_jobs
from pbdn_pymc.numerics.rows import Matrix, Scaling
from pbdn_pymc.stacking.criteria import criteria
from pbdn_pymc.stacking.heads import NoisyOr, pool
from pbdn_pymc.stacking.layers import Layer, LayerInputs, forward, read_levels, row_chunks
from pbdn_pymc.stacking.stack import Stack
from pbdn_pymc.stacking.trainer import Task, Trained, Trainer
from pbdn_pymc.tables.training import Training

TRUST_PRIOR_ROWS = 2.0
"""Each of two sides starts with this many rows in its favour, so that neither is ever ignored."""


@dataclass(frozen=True)
class Builder:
    """The training rows of a stack, and how to fit its layers to them."""

    trainer: Trainer
    rows: Training  # its y is each row's class, counted from 0
    typical: Matrix  # rows that set each layer's scaling, in which no class is favoured
    as_paper: bool  # whether hidden units stay unscaled, and two sides count equally
    scores_loo: bool
    seed: int
    n_jobs: int | None
    advance: Callable[[str], None]

    def deepen(self, stacks: dict[int, Stack]) -> dict[int, Stack]:
        """Add a layer to each of the stacks, which are keyed by their position in the fit."""
        self.advance(f"Building layer {max(len(stack.layers) for stack in stacks.values()) + 1}")
        sides, runs = range(self.rows.y.max() + 1), range(self.trainer.runs)
        inputs = {n: on_one_thread(self.inputs, stack.layers) for n, stack in stacks.items()}
        tasks = {
            (n, len(stack.layers), side): Task(
                inputs[n], self.rows.y == side, self.rows.weights, self.rows.groups
            )
            for n, stack in stacks.items()
            for side in sides
        }
        jobs = [(self.trainer.run, tasks[at], self.rng(*at, run)) for at in tasks for run in runs]
        ran = iter(run_jobs(jobs, self.n_jobs))
        merges = [(self.trainer.merge, [next(ran) for _ in runs], tasks[at]) for at in tasks]
        merged = iter(run_jobs(merges, self.n_jobs))
        return {
            n: on_one_thread(
                self._extended, stack, inputs[n].scaling, [next(merged) for _ in sides]
            )
            for n, stack in stacks.items()
        }

    def built(self, stack: Stack) -> bool:
        """Say whether the stack was fitted to these rows, by scoring its first layer again."""
        if len(stack.heads[0].sizes) != self.rows.y.max() + 1:
            return False
        fit = self._fit(stack.layers[:1], stack.heads[0])["sides_log_likelihood"]
        return bool(np.isclose(fit, stack.scores[0]["sides_log_likelihood"], rtol=1e-7, atol=0))

    def rng(self, *place: int) -> np.random.Generator:
        """Seed a job by its place, so that neither `n_jobs` nor a pause changes the result."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def inputs(self, below: Sequence[Layer]) -> LayerInputs:
        """Return the standardised inputs of a new layer on top of `below`."""
        raw, typical = LayerInputs(self.rows.matrix, below), LayerInputs(self.typical, below)
        # The rows say nothing of a constant column's weight, so the model must not see it vary.
        scaling = Scaling.of(typical, constant=np.inf)
        if not self.as_paper:
            return replace(raw, scaling=scaling.tempered(typical))
        levels = [
            np.zeros(self.rows.matrix.shape[1], bool),
            *(np.ones(each.width, bool) for each in below),
        ]
        hidden = np.concatenate(read_levels(levels))
        scaling.mean[hidden], scaling.scale[hidden] = 0.0, 1.0
        return replace(raw, scaling=scaling)

    def stacked(
        self, stack: Stack, layer: Layer, head: NoisyOr, trained: Sequence[Trained] = ()
    ) -> Stack:
        """Return the stack with one more layer, its scores, and any draws that `trained` holds."""
        layers, heads = (*stack.layers, layer), (*stack.heads, head)
        fit, held_out = self._fit(layers, head), _held_out(trained) if self.scores_loo else None
        scores = criteria(
            [each.machines(layer) for each, layer in zip(heads, layers, strict=True)],
            fit["sides_log_likelihood"],
            None if held_out is None else self._sides_fit(held_out),
        )
        drawn = tuple(each.posterior for each in trained if each.posterior is not None)
        tried = (*stack.scores[: len(stack.layers)], {"width": layer.width} | fit | scores)
        return Stack(layers, heads, (*stack.posteriors, drawn), tried)

    def _extended(self, stack: Stack, scaling: Scaling, trained: Sequence[Trained]) -> Stack:
        machines, held_out = [each.machine for each in trained], _held_out(trained)
        layer = Layer(scaling, np.vstack([each.beta for each in machines]))
        sizes = np.array([len(each.r) for each in machines])
        head = NoisyOr(np.concatenate([each.r for each in machines]), sizes)
        if len(machines) == 2 and not self.as_paper:
            own = self._own((*stack.layers, layer), head) if held_out is None else held_out
            head = replace(head, trust=self._best_trust(own))
        return self.stacked(stack, layer, head, trained)

    def _own(self, layers: Sequence[Layer], head: NoisyOr) -> np.ndarray:
        parts = row_chunks(layers, self.rows.matrix)
        return np.concatenate(
            [head.own(forward(layers, self.rows.matrix[part])[-1]) for part in parts]
        )

    def _fit(self, layers: Sequence[Layer], head: NoisyOr) -> dict[str, float]:
        """Return the log-likelihood of the pooled probabilities, and the sum of the sides' own."""
        own = self._own(layers, head)
        return {
            "log_likelihood": self._pooled_fit(own, head.trust),
            "sides_log_likelihood": self._sides_fit(own),
        }

    def _pooled_fit(self, own: np.ndarray, trust: float) -> float:
        p = pool(own, trust)[np.arange(len(own)), self.rows.y]
        return float(self.rows.weights @ np.log(p.clip(1e-15)))

    def _sides_fit(self, own: np.ndarray) -> float:
        is_class = self.rows.y[:, None] == np.arange(own.shape[1])
        return float(
            self.rows.weights @ np.log(np.where(is_class, own, 1 - own).clip(1e-15)).sum(1)
        )

    def _best_trust(self, own: np.ndarray) -> float:
        """Return the weight of the second side under which `pool` best predicts the rows.

        A side can only draw a convex region round the other class, so one of the two often fits
        far better than the other.
        """

        def loss(trust: float) -> float:
            return -TRUST_PRIOR_ROWS * np.log(trust * (1.0 - trust)) - self._pooled_fit(own, trust)

        return float(minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-3}).x)


def _held_out(trained: Sequence[Trained]) -> np.ndarray | None:
    """Return the sides' held-out probabilities (rows, classes), if the trainer gave any."""
    columns = [each.held_out for each in trained if each.held_out is not None]
    return np.column_stack(columns) if columns else None
