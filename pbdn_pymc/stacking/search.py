"""Greedy depth: add a layer to every stack until its criterion stops improving."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pbdn_pymc.stacking.stack import Stack

HELD_OUT = "held_out_log_likelihood"
"""The score of a point estimate on rows that it has not seen."""

LEAST_GAIN, CLEAR_GAIN = 0.02, 0.06
"""A layer must cut the held-out loss by the first share.

It must cut it by the second share if the criterion advises against the layer.
"""


@dataclass(frozen=True)
class Search:
    """When to stop adding layers: at a fixed `depth`, or else where `criterion` first rises."""

    criterion: str
    depth: int | None
    max_depth: int

    def grow(
        self, stacks: Sequence[Stack], deepen: Callable[[dict[int, Stack]], dict[int, Stack]]
    ) -> Iterator[list[Stack]]:
        """Yield all the stacks at the start, and each time the unfinished ones gain a layer.

        `deepen` adds a layer, and its scores, to stacks that are keyed by their position.
        """
        grown, current = dict(enumerate(stacks)), list(stacks)
        while grown:
            for position, stack in grown.items():
                current[position] = self._with_depth(stack)
            yield list(current)
            growing = {n: stack for n, stack in enumerate(current) if self._needs_layer(stack)}
            grown = deepen(growing) if growing else {}

    def _with_depth(self, stack: Stack) -> Stack:
        """Return the stack with its depth chosen among the layers that it has."""
        scores = stack.scores[: len(stack.layers)]
        if self.depth is not None or not scores:
            return replace(stack, depth=min(self.depth or 0, len(scores)))
        depth = 1
        while depth < min(len(scores), self.max_depth) and self._improves(*scores[depth - 1 :][:2]):
            depth += 1
        return replace(stack, depth=depth)

    def _improves(self, lower: dict[str, float], upper: dict[str, float]) -> bool:
        falls = upper[self.criterion] < lower[self.criterion]
        if HELD_OUT not in lower or HELD_OUT not in upper:
            return falls
        # The extra nat stops the search where the rows are already predicted almost perfectly.
        needed = 1.0 - lower[HELD_OUT] * (LEAST_GAIN if falls else CLEAR_GAIN)
        return upper[HELD_OUT] - lower[HELD_OUT] > needed

    def _needs_layer(self, stack: Stack) -> bool:
        return len(stack.layers) < (self.depth or min(self.max_depth, stack.depth + 1))
