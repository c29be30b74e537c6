"""Predictions of an ensemble of stacks, a chunk of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from pbdn_pymc.network.layers import Layer, pool
from pbdn_pymc.network.machine import Draws, probability, softplus
from pbdn_pymc.network.rows import Matrix, chunks, dense
from pbdn_pymc.network.stack import Stack

MEAN_DRAWS = 100
"""The draws of each class's iSHM that the posterior mean averages, over all networks."""

INTERVAL_DRAWS = 600


def _draws(stacks: Sequence[Stack], total: int) -> list[list[Draws]]:
    share = -(-total // len(stacks))
    return [[side.draws(share) for side in stack.used[-1].sides] for stack in stacks]


class _Forward:
    """A stack's forward pass on (units, rows) arrays, whose long inner loops are the faster."""

    def __init__(self, stack: Stack, top: Sequence[Draws]) -> None:
        machines = [[side.machine for side in layer.sides] for layer in stack.used[:-1]]
        machines.append([draws.hyperplanes for draws in top])
        self.means = [layer.scaling.mean[:, None] for layer in stack.used]
        self.weights = [
            np.vstack([each.beta for each in sides]) / np.append(1.0, layer.scaling.scale)
            for layer, sides in zip(stack.used, machines, strict=True)
        ]
        r = np.concatenate([each.r for each in machines[-1]])
        sizes = [np.diff(draws.starts, append=len(draws.hyperplanes.r)) for draws in top]
        self.sums = sparse.csr_array((r, np.arange(len(r)), np.append(0, np.cumsum(sizes))))
        self.classes = len(top)

    def own(self, columns: np.ndarray) -> np.ndarray:
        """Return each side's probability (rows, draws, classes), given X as (features, rows)."""
        below, last = columns[:0], columns
        for mean, weights in zip(self.means, self.weights, strict=True):
            inputs, middle = np.empty((1 + len(mean), columns.shape[1])), len(below)
            inputs[0] = 1.0
            np.subtract(below, mean[:middle], out=inputs[1 : 1 + middle])
            np.subtract(last, mean[middle:], out=inputs[1 + middle :])
            below, last = last, softplus(weights @ inputs)
        return probability(self.sums @ last).reshape(self.classes, -1, columns.shape[1]).T


def _own_probabilities(
    stacks: Sequence[Stack], X: Matrix, total: int
) -> Iterator[list[tuple[Layer, np.ndarray]]]:
    """Yield, for each chunk, every top layer with its sides' (rows, draws, classes)."""
    passes = [_Forward(*each) for each in zip(stacks, _draws(stacks, total), strict=True)]
    widest = max(sum(weights.shape) for each in passes for weights in each.weights)
    kept = sum(each.sums.shape[0] for each in passes)
    for part in chunks(X.shape[0], 8 * (widest + kept)):  # small enough for the cache
        columns = np.ascontiguousarray(dense(X[part]).T)
        yield [(s.used[-1], each.own(columns)) for s, each in zip(stacks, passes, strict=True)]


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
