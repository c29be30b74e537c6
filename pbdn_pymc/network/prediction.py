"""Predictions of an ensemble of stacks, a chunk of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from pbdn_pymc.network.layers import Layer, inputs_of, pool
from pbdn_pymc.network.machine import Draws, probability
from pbdn_pymc.network.rows import Matrix, chunks, dense
from pbdn_pymc.network.stack import Stack

MEAN_DRAWS = 100
"""The draws of each class's iSHM that the posterior mean averages, over all networks."""

INTERVAL_DRAWS = 600


def _draws(stacks: Sequence[Stack], total: int) -> list[list[Draws]]:
    share = -(-total // len(stacks))
    return [[side.draws(share) for side in stack.used[-1].sides] for stack in stacks]


def _own_probabilities(
    stacks: Sequence[Stack], X: Matrix, total: int
) -> Iterator[list[tuple[Layer, np.ndarray]]]:
    """Yield, for each chunk, every top layer with its sides' (rows, draws, classes)."""
    drawn = _draws(stacks, total)
    widest = max(len(draws.hyperplanes.r) for sides in drawn for draws in sides)
    kept = sum(len(draws.starts) for sides in drawn for draws in sides)
    for part in chunks(X.shape[0], 4 * (X.shape[1] + widest + kept)):  # small enough for the cache
        rows, tops = dense(X[part]), []
        for stack, sides in zip(stacks, drawn, strict=True):
            inputs = inputs_of(stack.layers, stack.depth - 1, rows)[:]
            rates = np.stack([draws.rates(inputs) for draws in sides], axis=-1)
            tops.append((stack.used[-1], probability(rates)))
        yield tops


def mean_probabilities(stacks: Sequence[Stack], X: Matrix) -> np.ndarray:
    """Return the probability of each class (rows, classes), averaged over draws and networks."""
    parts = [
        sum(pool(own.mean(axis=1), top.trust) for top, own in tops) / len(tops)
        for tops in _own_probabilities(stacks, X, MEAN_DRAWS)
    ]
    return np.concatenate(parts)


def intervals(stacks: Sequence[Stack], X: Matrix, prob: float) -> np.ndarray:
    """Return equal-tailed intervals (rows, classes, 2) over draws, sides and networks."""
    tails, parts = [(1 - prob) / 2, (1 + prob) / 2], []
    for tops in _own_probabilities(stacks, X, INTERVAL_DRAWS):
        views = [view for top, own in tops for view in _views(own, top.trust)]
        draws = [each for each, _ in views]
        weights = [np.full(each.shape[1], weight / each.shape[1]) for each, weight in views]
        parts.append(_quantiles(np.hstack(draws).swapaxes(1, 2), np.hstack(weights), tails))
    return np.concatenate(parts)


def _views(own: np.ndarray, trust: float) -> list[tuple[np.ndarray, float]]:
    """Return weighted estimates (rows, draws, classes) of the probabilities.

    A class's own side is a whole estimate, and so is what the other sides leave. They saw the
    same rows, so pooling their draws as if independent would give too narrow an interval, and
    would hide their disagreement.
    """
    count = own.shape[-1]
    if count == 2:
        return [(pool(own, 0.0), 1 - trust), (pool(own, 1.0), trust)]
    left = (1.0 - own.sum(axis=-1, keepdims=True) + own).clip(0, 1)
    return [(own, 1 / count), (left, 1 / count), (pool(own, trust), 1 - 2 / count)]


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    order = np.argsort(values, axis=-1)
    mass = np.cumsum(weights[order], axis=-1) / weights.sum()
    ranks = np.stack([(mass[..., :-1] < level).sum(axis=-1) for level in levels], axis=-1)
    return np.take_along_axis(values, np.take_along_axis(order, ranks, axis=-1), axis=-1)


def prediction_cost(stacks: Sequence[Stack]) -> float:
    """Count the coefficients that a prediction multiplies, in logistic regressions."""
    total = 0
    for stack, top in zip(stacks, _draws(stacks, MEAN_DRAWS), strict=True):
        lower = [side.machine for layer in stack.used[:-1] for side in layer.sides]
        total += sum(each.beta.size for each in lower + [draws.hyperplanes for draws in top])
    return total / (len(stacks[0].layers[0].scaling.mean) + 1)
