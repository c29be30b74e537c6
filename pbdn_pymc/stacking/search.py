"""Greedy depth: add a layer to every network until its criterion stops improving."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from pbdn_pymc.network.layers import Layer, LayerInputs
from pbdn_pymc.network.rows import Matrix, Scaling
from pbdn_pymc.network.stack import Stack
from pbdn_pymc.stacking.criteria import best_trust, score
from pbdn_pymc.stacking.trainer import Trained, Trainer
from pbdn_pymc.threads import on_one_thread

TRUST_ROWS = 20_000
"""Without leave-one-out probabilities, at most this many training rows weigh the sides."""


@dataclass(frozen=True)
class Search:
    """How networks are stacked, whatever fits their iSHMs."""

    trainer: Trainer
    criterion: str
    depth: int | None
    max_depth: int
    weigh_sides: bool
    scale_hidden: bool
    seed: int

    def chosen(self, stack: Stack) -> Stack:
        """Return the stack with its depth set, among the layers that it has."""
        values = [each[self.criterion] for each in stack.scores[: len(stack.layers)]]
        if self.depth is not None or not values:
            return replace(stack, depth=min(self.depth or 0, len(values)))
        depth = 1
        while depth < min(len(values), self.max_depth) and values[depth] < values[depth - 1]:
            depth += 1
        return replace(stack, depth=depth)

    def is_finished(self, stack: Stack) -> bool:
        """Say whether a `chosen` stack needs no more layers."""
        return len(stack.layers) >= (self.depth or min(self.max_depth, stack.depth + 1))

    def grow(
        self,
        stacks: Sequence[Stack],
        X: Matrix,
        codes: np.ndarray,
        n_jobs: int | None,
        advance: Callable[[str], None],
    ) -> Iterator[list[Stack]]:
        """Yield all the stacks each time the unfinished ones have gained a layer."""
        stacks = [self.chosen(stack) for stack in stacks]
        masks = [codes == code for code in range(codes.max() + 1)]
        runs = range(self.trainer.runs)
        with Parallel(n_jobs, return_as="generator", batch_size=1) as parallel:

            def results(label: str, jobs: Iterator[tuple]) -> Iterator[Any]:
                done = []
                for result in parallel(delayed(on_one_thread)(*job) for job in jobs):
                    done.append(result)
                    advance(label)
                return iter(done)

            while growing := [n for n, stack in enumerate(stacks) if not self.is_finished(stack)]:
                inputs = {n: on_one_thread(self._inputs, stacks[n], X) for n in growing}
                label = f"Layer {max(len(stacks[n].layers) for n in growing) + 1}"
                sides = list(product(growing, range(len(masks))))
                ran = results(
                    label,
                    (
                        (self.trainer.run, inputs[n], masks[c], self._rng(n, inputs[n], c, run))
                        for (n, c), run in product(sides, runs)
                    ),
                )
                merges = [(inputs[n], masks[c], [next(ran) for _ in runs]) for n, c in sides]
                merged = results(label, ((self.trainer.merge, r, i, y) for i, y, r in merges))
                for n in growing:
                    trained = [next(merged) for _ in masks]
                    stacks[n] = on_one_thread(self._extended, stacks[n], trained, inputs[n], codes)
                yield list(stacks)

    def _rng(self, network: int, inputs: LayerInputs, side: int, run: int) -> np.random.Generator:
        """Seed a job by its place, so that neither `n_jobs` nor a pause changes the result."""
        place = (network, len(inputs.below), side, run)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def _inputs(self, stack: Stack, X: Matrix) -> LayerInputs:
        raw = LayerInputs(X, [layer.compact() for layer in stack.layers])
        # The rows say nothing of a constant column's weight, so the model must not see it vary.
        scaling = Scaling.of(raw, constant=np.inf)
        if self.scale_hidden:
            scaling = scaling.tempered(raw)
        else:
            hidden = slice(X.shape[1] if len(stack.layers) < 2 else 0, None)
            scaling.mean[hidden], scaling.scale[hidden] = 0.0, 1.0
        return replace(raw, scaling=scaling)

    def _extended(
        self, stack: Stack, trained: Sequence[Trained], inputs: LayerInputs, codes: np.ndarray
    ) -> Stack:
        assert inputs.scaling is not None
        top = Layer(inputs.scaling, tuple(each.side for each in trained))
        columns = [each.held_out for each in trained if each.held_out is not None]
        held_out = np.column_stack(columns) if columns else None
        if self.weigh_sides and held_out is not None:
            top = replace(top, trust=best_trust(held_out, codes))
        elif self.weigh_sides:
            rows = np.linspace(0, len(codes) - 1, min(len(codes), TRUST_ROWS)).astype(int)
            own = [top.own(inputs[each]) for each in np.array_split(rows, -(-len(rows) // 1000))]
            top = replace(top, trust=best_trust(np.concatenate(own), codes[rows]))
        held_out = held_out if self.criterion == "loo" else None
        scores = score(top, inputs, codes, held_out)
        layers = (*stack.layers, top)
        return self.chosen(Stack(layers, (*stack.scores[: len(stack.layers)], scores)))
