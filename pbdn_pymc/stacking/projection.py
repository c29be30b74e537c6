"""Projecting the joint network's predictions onto the small network."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pbdn_pymc.numerics.rows import dense, share_at_ends
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.stacking.linear_heads import headed
from pbdn_pymc.stacking.refitting import refit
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


def project(
    built: Network,
    family: Family,
    predict: Callable[[np.ndarray], np.ndarray],
    rows: Training,
    rng: np.random.Generator,
) -> tuple[Network, float]:
    """Project a model's predictions onto a small network.

    Parameters
    ----------
    built : Network
        The network to start from.
    family : Family
    predict : callable
        Gives the predictions (rows, outputs).
    rows : Training
        Its y is the class codes on which the network was built.
    rng : numpy.random.Generator

    Returns
    -------
    network : Network
    fidelity : float
        The share of the predictions' variance over the rows that the network reproduces.
    """
    budget = np.clip(3 * len(rows.y), *ROWS_BY_CLASSES) // (rows.y.max() + 1)
    most = max(LEAST_ROWS, min(budget, MOST_CELLS // rows.matrix.shape[1]))
    rows = subsample(rows, int(most * (1 - COPIED_SHARE)), rng)
    real, weights = dense(rows.matrix), rows.weights
    copied = np.resize(np.arange(len(real)), np.clip(most - len(real), 0, COPIES * len(real)))
    X = np.vstack([real, _altered(real, copied, rng)])
    target = predict(X)
    network = refit(
        headed(built, family, X, target), X, target, np.append(weights, weights[copied])
    )
    wanted = target[: len(real)]
    missed = weights @ (network.mean(real) - wanted) ** 2
    spread = weights @ (wanted - np.average(wanted, axis=0, weights=weights)) ** 2
    return network, float(np.clip(1.0 - missed.sum() / (spread.sum() + 1e-300), 0.0, 1.0))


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
