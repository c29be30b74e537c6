"""Greedy depth: add a layer to every stack until its criterion stops improving."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pbdn_pymc.network.stack import Stack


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
        values = [each[self.criterion] for each in stack.scores[: len(stack.layers)]]
        if self.depth is not None or not values:
            return replace(stack, depth=min(self.depth or 0, len(values)))
        depth = 1
        while depth < min(len(values), self.max_depth) and values[depth] < values[depth - 1]:
            depth += 1
        return replace(stack, depth=depth)

    def _needs_layer(self, stack: Stack) -> bool:
        return len(stack.layers) < (self.depth or min(self.max_depth, stack.depth + 1))
