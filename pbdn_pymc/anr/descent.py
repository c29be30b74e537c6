"""Adam on a network whose layers gain and lose units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from pbdn_pymc.anr.network import Layers
from pbdn_pymc.numerics.adam import adam_step

SECOND_DECAY = 0.99
"""Adam forgets faster than is usual, so that a new unit's step size settles in about 100 steps."""

FULL_RATE_INPUTS = 16
"""A layer with more inputs takes smaller steps: as 1 / sqrt(inputs), like its weights."""


@dataclass
class LayerDescent:
    """Weights with Adam's two moment estimates, all of one shape and updated in place."""

    layers: Layers
    first: Layers
    second: Layers
    steps: int = 0

    @classmethod
    def at(cls, layers: Layers) -> "LayerDescent":
        """Start from these weights."""
        return cls(layers, _zeros_like(layers), _zeros_like(layers))

    def step(self, slopes: Sequence[np.ndarray], rate: float) -> None:
        """Move against the gradient, which has an array for each of ``layers.arrays``."""
        self.steps += 1
        inputs = [w.size // w.shape[-1] for w in self.layers.weights] * 2
        arrays = self.layers.arrays, self.first.arrays, self.second.arrays
        for value, first, second, slope, n_inputs in zip(*arrays, slopes, inputs, strict=True):
            size = (
                rate if n_inputs <= FULL_RATE_INPUTS else rate * sqrt(FULL_RATE_INPUTS / n_inputs)
            )
            adam_step(value, first, second, slope, size, self.steps, SECOND_DECAY)

    def add_units(self, index: int, weights: np.ndarray, biases: np.ndarray) -> None:
        """Append units to a hidden layer, with zero outgoing weights and zero moments."""
        self.layers = _widened(self.layers, index, weights, biases)
        zeros = np.zeros_like(weights), np.zeros_like(biases)
        self.first = _widened(self.first, index, *zeros)
        self.second = _widened(self.second, index, *zeros)

    def keep_units(self, index: int, units: np.ndarray, layers: Layers) -> None:
        """Go on from `layers`, in which a hidden layer has only these of its units."""
        self.layers = layers
        self.first = narrowed(self.first, index, units)
        self.second = narrowed(self.second, index, units)


def narrowed(layers: Layers, index: int, units: np.ndarray) -> Layers:
    """Return the network with only these units in a hidden layer."""
    return _edited(layers, index, lambda array, axis: array.take(units, axis))


def _widened(layers: Layers, index: int, weights: np.ndarray, biases: np.ndarray) -> Layers:
    def extend(array: np.ndarray, axis: int) -> np.ndarray:
        if axis == -1:
            return np.concatenate([array, biases if array.ndim == 1 else weights], axis)
        silent = np.zeros((*array.shape[:-2], len(biases), array.shape[-1]), array.dtype)
        return np.concatenate([array, silent], axis)

    return _edited(layers, index, extend)


def _edited(layers: Layers, index: int, edit: Callable[[np.ndarray, int], np.ndarray]) -> Layers:
    """Apply ``edit(array, axis)`` to the three arrays that have an axis for a layer's units."""
    weights, biases = list(layers.weights), list(layers.biases)
    for arrays, at, axis in ((weights, index, -1), (biases, index, -1), (weights, index + 1, -2)):
        arrays[at] = np.ascontiguousarray(edit(arrays[at], axis))
    return replace(layers, weights=tuple(weights), biases=tuple(biases))


def _zeros_like(layers: Layers) -> Layers:
    weights, biases = (tuple(map(np.zeros_like, part)) for part in (layers.weights, layers.biases))
    return replace(layers, weights=weights, biases=biases)
