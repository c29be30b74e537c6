"""Subtypes: the average row of each hyperplane, weighted by how surely the hyperplane fires."""

import numpy as np

from pbdn_pymc.network.layers import forward, row_chunks
from pbdn_pymc.network.machine import probability
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Network

LARGEST_ROW = 1 / 3
"""An average is withheld if one row gives more than this share of it, lest it reveal the row."""


def subtypes_of(
    network: Network, index: int, X: Matrix, codes: np.ndarray
) -> dict[str, np.ndarray]:
    """Describe the hyperplanes of one layer, side by side, from the training rows.

    Returns
    -------
    dict
        "mean" (width, features): sum_i p_ik x_i / sum_i p_ik in the units of X, or NaN.
        "share" (width,): the expected share of its class's rows that each hyperplane explains.
    """
    layers, head = network.layers[: index + 1], network.heads[index]
    layer, owner = layers[-1], head.owners
    sums = np.zeros((layer.width, X.shape[1]))
    mass, largest, explained = np.zeros((3, layer.width))
    for part in row_chunks(layers, X):
        levels = forward(layers, X[part])
        fires = probability(np.maximum(levels[-1] * head.r, 1e-300))
        sums += fires.T @ levels[0]
        mass += fires.sum(axis=0)
        largest = np.maximum(largest, fires.max(axis=0))
        explained += head.shares(levels[-1]).sum(axis=0, where=codes[part, None] == owner)
    mean = sums / mass[:, None]
    mean[largest > LARGEST_ROW * mass] = np.nan
    return {"mean": mean, "share": explained / np.bincount(codes)[owner]}
