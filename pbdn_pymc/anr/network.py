"""The weights of a grown network, and its forward pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from pbdn_pymc.numerics.rows import Matrix, Scaling, chunks
from pbdn_pymc.numerics.weights import Weights

WINDOW = 3
"""The side of a convolution's filter, in pixels."""


@dataclass(frozen=True)
class Layers:
    """The weights of a ReLU network: convolutions, then dense layers, then a linear output.

    A convolution pads with zeros to keep the image's size, and is followed by 2 x 2 max pooling
    that rounds odd sizes up.

    Attributes
    ----------
    weights : tuple of ndarray
        One array a layer, whose last two axes are always (inputs, units). A convolution's is
        (3, 3, inputs, units), and that of the layer after the last convolution is
        (height, width, inputs, units).
    biases : tuple of ndarray of shape (units,)
    n_convolutions : int
    input_shape : tuple of int
        (features,), or (height, width, channels) if there are convolutions.
    """

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    n_convolutions: int
    input_shape: tuple[int, ...]

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of filters or units of each hidden layer."""
        return tuple(len(bias) for bias in self.biases[:-1])

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """Every layer's weights, then every layer's biases."""
        return self.weights + self.biases

    @property
    def n_parameters(self) -> int:
        """The number of weights and biases."""
        return sum(array.size for array in self.arrays)

    @property
    def cells_per_row(self) -> int:
        """A bound on the size of the largest array that one row's forward pass makes."""
        cells, sides = [prod(self.input_shape), *map(len, self.biases)], self.input_shape[:-1]
        for weights in self.weights[: self.n_convolutions]:
            cells.append(prod(sides) * weights.shape[-1])
            sides = tuple((side + 1) // 2 for side in sides)
        return max(cells)

    def forward(self, inputs: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Pass the inputs of layer `start` through the layers before `stop`, a chunk at a time.

        Parameters
        ----------
        inputs : ndarray of shape (rows, units) or (rows, height, width, units)

        Returns
        -------
        ndarray of shape (rows, units) or (rows, height, width, units)
        """
        indices = range(len(self.weights))[start:stop]
        parts = []
        for part in chunks(len(inputs), self.cells_per_row):
            values = inputs[part]
            for index in indices:
                values = self._apply(index, values)
            parts.append(values)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _apply(self, index: int, inputs: np.ndarray) -> np.ndarray:
        weights = self.weights[index]
        if index < self.n_convolutions:
            from pbdn_pymc.anr.convolution import convolve_pool

            values = convolve_pool(np.ascontiguousarray(inputs), weights.astype(inputs.dtype))[0]
        else:
            values = inputs.reshape(len(inputs), -1) @ weights.reshape(-1, weights.shape[-1])
        values += self.biases[index]
        return values if index == len(self.weights) - 1 else np.maximum(values, 0, out=values)


@dataclass(frozen=True)
class GrownNetwork(Weights):
    """A network with the scalings that connect it to the user's units.

    Attributes
    ----------
    layers : Layers
    inputs : Scaling
        Of the features.
    outputs : Scaling
        Of the target; the identity for class logits.
    """

    layers: Layers
    inputs: Scaling
    outputs: Scaling

    @property
    def multiplications(self) -> int:
        return self.layers.n_parameters

    def evaluate(self, inputs: np.ndarray, most: int | None = None) -> np.ndarray:
        return self.predict(inputs).T[:, None]

    def rescaled(self, outputs: Scaling) -> "GrownNetwork":
        """Return the same function, with its last layer restated for another output scaling."""
        (*weights, last), (*biases, bias) = self.layers.weights, self.layers.biases
        weights.append((last * self.outputs.scale / outputs.scale).astype(last.dtype))
        biases.append(
            outputs.apply(bias * self.outputs.scale + self.outputs.mean).astype(bias.dtype)
        )
        layers = replace(self.layers, weights=tuple(weights), biases=tuple(biases))
        return replace(self, layers=layers, outputs=outputs)

    def predict(self, X: Matrix) -> np.ndarray:
        """Return the mean or the class logits, of shape (rows, outputs), for flat rows X."""
        parts = [
            self.layers.forward(self.inputs.apply(X[part]).reshape(-1, *self.layers.input_shape))
            for part in chunks(X.shape[0], self.layers.cells_per_row)
        ]
        return self.outputs.mean + self.outputs.scale * np.concatenate(parts)


def weight_shapes[Size](
    input_shape: Sequence[Size], widths: Sequence[Size], n_convolutions: int
) -> Iterator[tuple]:
    """Yield the shape of each layer's weights. Sizes may be integers or symbolic.

    `widths` ends with the number of outputs.
    """
    *sides, inputs = input_shape
    for index, units in enumerate(widths):
        if index < n_convolutions:
            yield (WINDOW, WINDOW, inputs, units)
            sides = [(side + 1) // 2 for side in sides]  # type: ignore[operator, misc]
        else:
            yield (*sides, inputs, units)
            sides = []
        inputs = units
