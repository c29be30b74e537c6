"""Predicting from stacks as they were built: an average over networks and top-layer draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pbdn_pymc.ishm.machine import Draws
from pbdn_pymc.numerics.draws import tails
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.stacking.heads import pool
from pbdn_pymc.stacking.layers import Layer, forward, row_chunks
from pbdn_pymc.stacking.stack import Stack

MEAN_DRAWS = 100
"""A prediction averages this many draws of each side, shared out among the networks."""

INTERVAL_DRAWS = 600
CENTRING_ROUNDS = 50


class DrawnNetwork:
    """A stack whose top layer holds the hyperplanes of many draws, to be evaluated at once.

    Parameters
    ----------
    stack : Stack
    most : int, optional
        The most draws of each side, evenly spaced. A point estimate is one draw.
    """

    def __init__(self, stack: Stack, most: int | None = None) -> None:
        (*lower, top), head = stack.network.layers, stack.network.heads[-1]
        sides = [each.draws(most) for each in stack.posteriors[len(lower)]]
        sides = sides or [Draws(machine, np.zeros(1, int)) for machine in head.machines(top)]
        beta = np.vstack([side.hyperplanes.beta for side in sides])
        r = np.concatenate([side.hyperplanes.r for side in sides])
        sizes = [np.diff(side.starts, append=len(side.hyperplanes.r)) for side in sides]
        self.layers = (*lower, Layer(top.scaling, beta))
        self.sums = sparse.csr_array((r, np.arange(len(r)), np.append(0, np.cumsum(sizes))))
        self.n_sides, self.trust = len(sides), head.trust

    def own(self, rows: Matrix) -> np.ndarray:
        """Return each side's probability of its own class (rows, draws, classes)."""
        rates = self.sums @ forward(self.layers, rows)[-1].T
        return probability(rates.reshape(self.n_sides, -1, rows.shape[0]).T)


@dataclass(frozen=True)
class Ensemble(Weights):
    """Independently built stacks, which predict by their average."""

    stacks: Sequence[Stack]

    @cached_property
    def _networks(self) -> list[DrawnNetwork]:
        return self._drawn(MEAN_DRAWS)

    def _drawn(self, total: int) -> list[DrawnNetwork]:
        return [DrawnNetwork(stack, -(-total // len(self.stacks))) for stack in self.stacks]

    @property
    def chains(self) -> int:
        return len(self.stacks)

    @property
    def has_draws(self) -> bool:
        return all(stack.posteriors[stack.depth - 1] for stack in self.stacks)

    @property
    def gives_response(self) -> bool:
        return True

    @property
    def multiplications(self) -> int:
        """The number of coefficients that one row's prediction multiplies."""
        return sum(layer.beta.size for network in self._networks for layer in network.layers)

    def mean(self, X: Matrix) -> np.ndarray:
        """Return the probability of each class (rows, classes)."""
        return np.concatenate([_mean(chunk) for chunk in _by_chunk(self._networks, X)])

    def response_draws(self, X: Matrix, most: int | None = None) -> np.ndarray:
        """Return class probabilities (draws, rows, classes), network by network.

        The mean of all of them is the prediction. `most` takes fewer, evenly spaced.
        """
        networks, parts = self._drawn(min(most, MEAN_DRAWS)) if most else self._networks, []
        for chunk in _by_chunk(networks, X):
            parts.append(_centred(np.hstack([pool(*each) for each in chunk]), _mean(chunk)))
        return np.concatenate(parts).swapaxes(0, 1)[:most]

    def mean_interval(self, X: Matrix, prob: float) -> np.ndarray:
        """Return equal-tailed intervals (rows, classes, 2) over draws, sides and networks."""
        parts = []
        for chunk in _by_chunk(self._drawn(INTERVAL_DRAWS), X):
            views = [view for own, trust in chunk for view in _views(own, trust)]
            draws = np.hstack([each for each, _ in views]).swapaxes(1, 2)
            weights = [np.full(each.shape[1], weight / each.shape[1]) for each, weight in views]
            parts.append(_quantiles(draws, np.hstack(weights), tails(prob)))
        return np.concatenate(parts)


type _Chunk = list[tuple[np.ndarray, float]]
"""For some rows, each network's `DrawnNetwork.own` and its trust."""


def _by_chunk(networks: Sequence[DrawnNetwork], X: Matrix) -> Iterator[_Chunk]:
    kept = sum(network.sums.shape[0] for network in networks)
    widest = max(networks, key=lambda network: network.layers[-1].width)
    for part in row_chunks(widest.layers, X, kept):
        yield [(network.own(X[part]), network.trust) for network in networks]


def _mean(chunk: _Chunk) -> np.ndarray:
    return np.mean([pool(own.mean(axis=1), trust) for own, trust in chunk], axis=0)


def _centred(draws: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Rescale distributions (rows, draws, classes) so that their average is `mean`.

    A prediction pools the sides' averages. With three or more classes, that is not quite the
    average of the pooled draws.
    """
    for _ in range(CENTRING_ROUNDS):
        draws /= draws.sum(axis=2, keepdims=True)
        draws *= (mean / np.maximum(draws.mean(axis=1), 1e-300))[:, None]
        if np.abs(draws.sum(axis=2) - 1.0).max() < 1e-9:
            break
    return draws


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


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    order = np.argsort(values, axis=-1)
    mass = np.cumsum(weights[order], axis=-1) / weights.sum()
    ranks = np.stack([(mass[..., :-1] < level).sum(axis=-1) for level in levels], axis=-1)
    return np.take_along_axis(values, np.take_along_axis(order, ranks, axis=-1), axis=-1)
