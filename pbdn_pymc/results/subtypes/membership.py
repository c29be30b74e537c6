"""What the training rows say about each hyperplane: its average row, its share and its support."""

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, Scaling, sample_of
from pbdn_pymc.results.subtypes.support import grouped
from pbdn_pymc.stacking.layers import forward, inputs_of, row_chunks
from pbdn_pymc.stacking.stack import Network, Stack
from pbdn_pymc.tables.training import Training

LARGEST_ROW = 1 / 3
"""An average could reveal a row that gives more than this share of it, so it is withheld."""

SUPPORT_DRAWS, SUPPORT_ROWS = 60, 2000
"""Support is measured on at most this many draws, and this many rows of each class."""


def averages(network: Network, index: int, X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Average the rows for each hyperplane of a layer, weighted by its chance of firing on them.

    Returns
    -------
    ndarray of shape (width, features)
        Coarse, in the units of X. NaN for a hyperplane whose average one row would dominate.
    """
    layers, r = network.layers[: index + 1], network.heads[index].r
    sums = np.zeros((len(r), X.shape[1]))
    mass, largest = np.zeros((2, len(r)))
    for part in row_chunks(layers, X):
        levels = forward(layers, X[part])
        fires = np.maximum(probability(levels[-1] * r) * weights[part, None], 1e-300)
        sums += fires.T @ levels[0]
        mass += fires.sum(axis=0)
        largest = np.maximum(largest, fires.max(axis=0))
    means = coarse(sums / mass[:, None], Scaling.of(X, constant=0.0).scale)
    return np.where((largest > LARGEST_ROW * mass)[:, None], np.nan, means)


def membership(
    network: Network, built: Stack, index: int, X: Matrix, codes: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Measure how a layer's hyperplanes divide the rows of their classes, and how surely.

    Parameters
    ----------
    network : Network
        The network to describe.
    built : Stack
        Holds the posterior draws to compare with, if any, and the layers that they read.
    index : int
    X : matrix of shape (rows, features)
    codes, weights : ndarray of shape (rows,)

    Returns
    -------
    dict of arrays of shape (width,)
        The "share" of its class's rows that each hyperplane explains, and the results of
        `grouped`, where "group" counts within the class.
    """
    layers, head = network.layers[: index + 1], network.heads[index]
    explained = np.zeros(len(head.r))
    for part in row_chunks(layers, X):
        shares = head.shares(forward(layers, X[part])[-1])
        explained += weights[part] @ (shares * (codes[part, None] == head.owners))

    sides = []
    for side in range(len(head.sizes)):
        rows = np.flatnonzero(codes == side)
        rows = rows[sample_of(len(rows), SUPPORT_ROWS)]
        own = head.shares(forward(layers, X[rows])[-1])[:, head.owners == side]
        sides.append(grouped(own, _drawn_shares(built, index, side, X[rows]), weights[rows]))
    found = {name: np.concatenate([each[name] for each in sides]) for name in sides[0]}
    return {"share": explained / np.bincount(codes, weights)[head.owners]} | found


def _drawn_shares(built: Stack, index: int, side: int, rows: Matrix) -> list[np.ndarray]:
    """Return each hyperplane's share of the rate (rows, hyperplanes), for some posterior draws."""
    if not any(built.posteriors[index:][:1]):  # the projection may have added the layer
        return []
    draws = built.posteriors[index][side].draws(SUPPORT_DRAWS)
    inputs = inputs_of(built.layers, index, rows)[:]
    return [draws.machine(each).shares(inputs) for each in range(len(draws.starts))]


def subtype_facts(network: Network, built: Stack, rows: Training) -> tuple[dict, ...]:
    """Measure, for each layer, all that needs the training rows, which a model does not keep."""
    return tuple(
        {"mean": averages(network, index, rows.matrix, rows.weights)}
        | membership(network, built, index, rows.matrix, rows.y, rows.weights)
        for index in range(len(network.layers))
    )
