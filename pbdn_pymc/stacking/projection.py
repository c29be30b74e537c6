"""Projecting the joint network's predictions onto the small network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, rel_entr
from sklearn.neighbors import NearestNeighbors

from pbdn_pymc.numerics.rows import dense, share_at_ends
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.stacking.growth import Growth, Lesson, Limits
from pbdn_pymc.stacking.heads import Mimic
from pbdn_pymc.stacking.linear_heads import headed, mimicking
from pbdn_pymc.stacking.refitting import refit, refit_outputs
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.stacking.subsample import subsample
from pbdn_pymc.tables.training import Training

COPIES, COPIED_SHARE = 2, 1 / 2
"""Each row gets up to this many altered copies. They are at least this share of all the rows."""

NEIGHBOURS, REACH = 20, 0.5
"""A copy moves up to this share of the way to or from one of its row's nearest neighbours."""

SWAPPED_NUMBERS, SWAPPED_FLAGS = 0.05, 0.5
"""A copy takes each number, and all its flags together, from a random row with these chances."""

ROWS_BY_CLASSES = (10_000, 40_000)
"""The projection uses 3 x rows / classes rows, with 3 x rows kept within these limits."""

MOST_CELLS = 2 * 10**6
LEAST_ROWS = 2_000

LEAST_LOSS = 0.005
"""Each row's loss counts as this many nats more, so that sure predictions can be matched."""

LEAST_SENSITIVITY = 0.1
"""Every output counts by at least this share of the average, even if the response ignores it."""


class Goal(NamedTuple):
    """The outputs that a small network should give in place of the joint one's."""

    inputs: np.ndarray  # (rows, features): what the networks may read
    outputs: np.ndarray  # (rows, outputs)
    sensitivity: np.ndarray  # (rows, outputs): the square of the prediction's slope in each
    free: dict[str, Any]  # the likelihood's free variables


def project(
    built: Network,
    family: Family,
    predict: Callable[[np.ndarray], np.ndarray],
    noise: float | None,
    rows: Training,
    limits: Limits,
    rng: np.random.Generator,
) -> Network:
    """Project a model's predictions onto a small network.

    Parameters
    ----------
    built : Network
        The network to start from.
    family : Family
    predict : callable
        Gives the predictions (rows, outputs).
    noise : float or None
        Their mean squared error, or None if they are probabilities.
    rows : Training
        Its y is the class codes on which the network was built.
    limits : Limits
    rng : numpy.random.Generator

    Returns
    -------
    Network
    """

    def draw() -> Lesson:
        X, weights = _rows_like(rows, rng)
        return Lesson(X, predict(X), weights)

    def gap(network: Network, lesson: Lesson) -> float:
        found, (_, wanted, weights) = network.mean(lesson.X), lesson
        if noise is not None:
            return np.average((found - wanted)[:, 0] ** 2, weights=weights) / (2 * noise + 1e-300)
        excess, loss = rel_entr(wanted, found + 1e-9).sum(axis=1), entr(wanted).sum(axis=1)
        return weights @ excess / (weights @ (loss + LEAST_LOSS))

    lesson = draw()
    start = headed(built, family, lesson.X, lesson.target)
    return Growth(draw, refit, gap, limits, rng).grown(start, lesson)


def project_outputs(
    built: Network,
    outputs: Callable[[np.ndarray], Goal],
    rows: Training,
    limits: Limits,
    rng: np.random.Generator,
) -> Network[Mimic]:
    """Project a model's outputs onto a small network. `outputs` is `Fit.typical_outputs`.

    The gap is the share of the predictions' variance that the small network misses.
    """
    free: dict[str, Any] = {}

    def draw() -> Lesson:
        X, weights = _rows_like(rows, rng)
        X, target, sensitivity, own = outputs(X)
        free.update(own)
        sensitivity = sensitivity / (sensitivity.mean(axis=0) @ target.var(axis=0) + 1e-100)
        counts = sensitivity + LEAST_SENSITIVITY * sensitivity.mean()
        return Lesson(X, target, weights[:, None] / weights.mean() * counts)

    def gap(network: Network, lesson: Lesson) -> float:
        return (lesson.weights * (network.mean(lesson.X) - lesson.target) ** 2).sum(axis=1).mean()

    lesson = draw()
    start = mimicking(built.layers, lesson.X, lesson.target, free)
    return Growth(draw, refit_outputs, gap, limits, rng).grown(start, lesson)


def _rows_like(rows: Training, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return some of the rows with altered copies of them, and how much each counts."""
    budget = np.clip(3 * len(rows.y), *ROWS_BY_CLASSES) // (rows.y.max() + 1)
    most = max(LEAST_ROWS, min(budget, MOST_CELLS // rows.matrix.shape[1]))
    rows = subsample(rows, int(most * (1 - COPIED_SHARE)), rng)
    real, weights = dense(rows.matrix), rows.weights
    copied = np.resize(np.arange(len(real)), np.clip(most - len(real), 0, COPIES * len(real)))
    return np.vstack([real, _altered(real, copied, rng)]), np.append(weights, weights[copied])


def _altered(real: np.ndarray, copied: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return new rows like real[copied], lest the fit learn the real ones by heart."""
    is_flag = share_at_ends(real) == 1
    copies, scaled = real[copied], real * (~is_flag / np.where(is_flag, 1.0, real.std(axis=0)))
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(real)), algorithm="brute")
    near = search.fit(scaled).kneighbors(scaled, return_distance=False)[copied]
    neighbours = real[rng.permuted(near, axis=1)[:, 0]]
    moved = copies + (neighbours - copies) * ~is_flag * rng.uniform(-REACH, REACH, (len(copies), 1))
    # Flags change together, so that a copy has one level of each category.
    takes_flags = rng.random((len(copies), 1)) < SWAPPED_FLAGS
    swapped = np.where(is_flag, takes_flags, rng.random(copies.shape) < SWAPPED_NUMBERS)
    return np.where(swapped, real[rng.integers(len(real), size=len(copies))], moved)
