"""Slice sampling of a scalar on any scale, by doubling and shrinking a bracket (Neal, 2003)."""

from collections.abc import Callable
from functools import cache

import numpy as np

MOST_DOUBLINGS = 200


def slice_sample(density: Callable[[float], float], at: float, rng: np.random.Generator) -> float:
    """Return the next value of a scalar, given its log-density.

    The bracket is measured from `at`, so that it can grow even where adding 1 changes no digit.
    """
    level = density(at) - rng.standard_exponential()

    @cache
    def inside(offset: float) -> bool:
        return density(at + offset) >= level

    start = -rng.random()
    brackets = [(start, start + 1.0)]
    while len(brackets) <= MOST_DOUBLINGS and any(map(inside, brackets[-1])):
        low, high = brackets[-1]
        brackets.append((2 * low - high, high) if rng.random() < 0.5 else (low, 2 * high - low))
    low, high = brackets[-1]
    while True:
        offset = rng.uniform(low, high)
        if at + offset == at:
            return at
        if inside(offset) and _leads_back(inside, offset, brackets):
            return at + offset
        low, high = (offset, high) if offset < 0 else (low, offset)


def _leads_back(
    inside: Callable[[float], bool], offset: float, brackets: list[tuple[float, float]]
) -> bool:
    """Say whether doubling from `offset` could reach the last bracket, so the move is reversible.

    It could not if a smaller bracket round `offset` has both ends outside the slice.
    """
    low, high = brackets[-1]
    for _ in brackets[1:]:
        middle = (low + high) / 2
        low, high = (low, middle) if offset < middle else (middle, high)
        if not (low <= 0 < high or inside(low) or inside(high)):
            return False
    return True
