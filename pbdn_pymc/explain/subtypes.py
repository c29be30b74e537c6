"""Subtypes: the average row of each hyperplane, weighted by how surely the hyperplane fires."""

from collections.abc import Sequence

import numpy as np

from pbdn_pymc.network.layers import Layer, inputs_of
from pbdn_pymc.network.machine import probability
from pbdn_pymc.network.rows import Matrix, dense

LARGEST_ROW = 1 / 3
"""An average is withheld if one row gives more than this share of it, lest it reveal the row."""


def subtypes_of(
    layers: Sequence[Layer], index: int, X: Matrix, codes: np.ndarray
) -> dict[str, np.ndarray]:
    """Describe the hyperplanes of `layers[index]`, side by side, from the training rows.

    Returns
    -------
    dict
        "mean" (width, features): sum_i p_ik x_i / sum_i p_ik in the units of X, or NaN.
        "share" (width,): the expected share of its class's rows that each hyperplane explains.
    """
    layer, inputs = layers[index], inputs_of(layers, index, X)
    r = np.concatenate([side.machine.r for side in layer.sides])
    owner = owners(layer)
    starts = np.searchsorted(owner, np.arange(len(layer.sides)))
    sums = np.zeros((layer.width, X.shape[1]))
    mass, largest, explained = np.zeros((3, layer.width))
    for part in inputs.parts(4 * layer.width):
        rates = np.maximum(layer.hidden(inputs[part]) * r, 1e-300)
        fires = probability(rates)
        sums += fires.T @ dense(X[part])
        mass += fires.sum(axis=0)
        largest = np.maximum(largest, fires.max(axis=0))
        shares = rates / np.add.reduceat(rates, starts, axis=1)[:, owner]
        explained += shares.sum(axis=0, where=codes[part, None] == owner)
    mean = sums / mass[:, None]
    mean[largest > LARGEST_ROW * mass] = np.nan
    return {"mean": mean, "share": explained / np.bincount(codes)[owner]}


def owners(layer: Layer) -> np.ndarray:
    """Return the side of each hidden unit (width,)."""
    return np.repeat(np.arange(len(layer.sides)), [len(side.machine.r) for side in layer.sides])
