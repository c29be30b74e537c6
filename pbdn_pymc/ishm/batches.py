"""The rows that SGD reads: held in memory where they fit, and drawn by their importance."""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, chunks

HELD_CELLS = 2**24
"""At most about this many inputs are in memory at a time, in float32."""


class Rows(NamedTuple):
    """Rows in memory. With their weights they stand for the whole training table."""

    X: np.ndarray  # (rows, inputs)
    y: np.ndarray  # (rows,), 0.0 or 1.0
    weights: np.ndarray  # (rows,), positive


def draw(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` row numbers in order, each as often as its share of `odds`, up to rounding."""
    ends = np.cumsum(odds)
    ends = (ends / ends[-1] * count + rng.random()).astype(int)
    return np.repeat(np.arange(len(odds)), np.diff(ends, prepend=0))


def _chosen(
    weights: np.ndarray, odds: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return at `most` so many rows, and weights with which they stand for all."""
    rows = np.flatnonzero(weights)
    if len(rows) <= most:
        return rows, weights[rows].astype(float)
    rows, copies = np.unique(draw(odds, most, rng), return_counts=True)
    return rows, copies * weights[rows] / odds[rows] * odds.sum() / most


def rows_that_fit(X: Matrix) -> int:
    """Return how many rows of X may be held in memory."""
    return HELD_CELLS // X.shape[1]


def subset(
    X: Matrix, y: np.ndarray, weights: np.ndarray, most: int, rng: np.random.Generator
) -> Rows:
    """Read the rows that have weight or, if they are more than `most`, a sample of them.

    A sample takes half its rows from each label, so that a rare one is not missed.
    """
    totals = np.where(y, weights @ y, weights @ (1.0 - y))
    rows, kept = _chosen(weights, weights / np.maximum(totals, 1e-300), most, rng)
    inputs = np.empty((len(rows), X.shape[1]), np.float32)
    for part in chunks(len(rows), 8 * X.shape[1]):
        inputs[part] = X[rows[part]]
    return Rows(inputs, y[rows].astype(float), kept)


def sample(rows: Rows, odds: np.ndarray, most: int, rng: np.random.Generator) -> Rows:
    """Return the rows or, if they are more than `most`, a sample drawn with these odds."""
    which, weights = _chosen(rows.weights, odds, most, rng)
    return Rows(rows.X[which], rows.y[which], weights)


def importance(machine: Machine, rows: Rows) -> np.ndarray:
    """Return the odds with which to draw each row, so that the gradient has little noise.

    Half the draws go by weight alone. The others go to rows as far as the machine misses them.
    """
    parts = chunks(len(rows.y), 8 * (rows.X.shape[1] + len(machine.r)))
    rates = np.concatenate([machine.rate(rows.X[part]) for part in parts])
    missed = np.abs(rows.y - probability(rates))
    return rows.weights * (missed + np.average(missed, weights=rows.weights) + 1e-6)
