"""Reordering, splitting and dropping the units of a small network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.stacking.heads import Head, NoisyOr
from pbdn_pymc.stacking.layers import Layer, forward, read_levels
from pbdn_pymc.stacking.stack import Network

SPLIT = 1.0
"""The halves of a split unit move apart by margins of this standard deviation."""


def with_units(network: Network, kept: Sequence[np.ndarray]) -> Network:
    """Return the network with these units of each layer, which must keep the sides in order.

    The copies of a repeated unit share its outgoing weights, so repeating changes no prediction.
    """
    levels = [np.arange(network.layers[0].beta.shape[1] - 1), *kept]
    sizes = [len(levels[0]), *(layer.width for layer in network.layers)]
    layers, heads = [], []
    for t, (layer, head, units) in enumerate(zip(network.layers, network.heads, kept, strict=True)):
        starts = np.cumsum([0, *read_levels(sizes[: t + 1])])
        read = np.concatenate(list(map(np.add, read_levels(levels[: t + 1]), starts)))
        beta = layer.beta[np.ix_(units, np.append(0, 1 + read))] / np.append(1, _copies(read))
        layers.append(Layer(Scaling(layer.scaling.mean[read], layer.scaling.scale[read]), beta))
        heads.append(_head_of(head, units))
    return Network(tuple(layers), tuple(heads))


def _copies(units: np.ndarray) -> np.ndarray:
    return np.bincount(units)[units]


def _head_of(head: Head, units: np.ndarray) -> Head:
    if isinstance(head, NoisyOr):
        return replace(
            head, r=head.r[units] / _copies(units), sizes=np.bincount(head.owners[units])
        )
    return replace(head, weights=(head.weights[units].T / _copies(units)).T)


def deepened(network: Network, X: np.ndarray) -> Network:
    """Put a copy of a network's only layer on top of it, which changes no prediction."""
    (layer,), hidden = network.layers, Scaling.of(forward(network.layers, X)[1])
    scaling = Scaling(
        np.append(layer.scaling.mean, hidden.mean), np.append(layer.scaling.scale, hidden.scale)
    )
    top = Layer(scaling, np.pad(layer.beta, [(0, 0), (0, layer.width)]))
    return Network((layer, top), network.heads * 2)


def doubled(network: Network, first: int, X: np.ndarray, rng: np.random.Generator) -> Network:
    """Split each unit from the layer `first` upwards in two, which lean in opposite directions."""
    wider = with_units(
        network,
        [np.arange(each.width).repeat(1 + (t >= first)) for t, each in enumerate(network.layers)],
    )
    layers, levels = list(wider.layers), forward(wider.layers, X[:1000])
    for t in range(first, len(layers)):
        inputs = layers[t].scaling.apply(np.hstack(read_levels(levels[: t + 1])))
        lean = rng.normal(size=(layers[t].width // 2, inputs.shape[1]))
        lean *= SPLIT / ((inputs @ lean.T).std(axis=0)[:, None] + 1e-12)
        leans = np.stack([lean, -lean], axis=1).reshape(-1, inputs.shape[1])
        layers[t] = replace(layers[t], beta=layers[t].beta + np.pad(leans, [(0, 0), (1, 0)]))
    return replace(wider, layers=tuple(layers))
