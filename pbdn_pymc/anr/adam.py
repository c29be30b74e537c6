"""Adam on a network whose layers gain and lose units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numba
import numpy as np

from pbdn_pymc.network.anr import Layers

# The second moment forgets faster than is usual, so a new unit's settles within about 100 steps.
FIRST_DECAY, SECOND_DECAY = 0.9, 0.99
EPSILON = 1e-8
# A layer with more inputs than this takes smaller steps, as 1 / sqrt(inputs) like its weights.
FULL_RATE_INPUTS = 16
# Weights of dead units decay for ever, and subnormal floats slow a matrix product many times over.
NEGLIGIBLE = 1e-15


@dataclass
class Adam:
    """Weights with their two moment estimates, all of one shape and updated in place."""

    layers: Layers
    first: Layers
    second: Layers
    steps: int = 0

    @classmethod
    def at(cls, layers: Layers) -> "Adam":
        """Start from these weights."""
        return cls(layers, _zeros_like(layers), _zeros_like(layers))

    def step(self, slopes: Sequence[np.ndarray], rate: float) -> None:
        """Move against the gradient, which has an array for each of ``layers.arrays``."""
        self.steps += 1
        rate *= (1 - SECOND_DECAY**self.steps) ** 0.5 / (1 - FIRST_DECAY**self.steps)
        inputs = [w.size // w.shape[-1] for w in self.layers.weights] * 2
        arrays = self.layers.arrays, self.first.arrays, self.second.arrays
        for value, first, second, slope, n_inputs in zip(*arrays, slopes, inputs, strict=True):
            _update(value, first, second, slope, rate, n_inputs)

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


@numba.njit(cache=True, error_model="numpy", fastmath={"contract", "arcp"})
def _update(
    value: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    slope: np.ndarray,
    rate: float,
    n_inputs: int,
) -> None:
    x, m, v, g = value.reshape(-1), first.reshape(-1), second.reshape(-1), slope.ravel()
    size = np.float32(rate * min(1.0, np.sqrt(FULL_RATE_INPUTS / n_inputs)))
    zero, tiny = np.float32(0), np.float32(NEGLIGIBLE)
    for i in range(len(x)):
        gradient = zero if abs(g[i]) < tiny else g[i]
        mean = m[i] + np.float32(1 - FIRST_DECAY) * (gradient - m[i])
        square = v[i] + np.float32(1 - SECOND_DECAY) * (gradient * gradient - v[i])
        moved = x[i] - size * mean / (np.sqrt(square) + np.float32(EPSILON))
        m[i] = zero if abs(mean) < tiny else mean
        v[i] = zero if square < tiny * tiny else square
        x[i] = zero if abs(moved) < tiny else moved
