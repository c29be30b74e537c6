"""Hidden layers, and the forward pass through them.

Level 0 of a network is its features, and level t + 1 is the hidden units of layer t.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pbdn_pymc.numerics.links import is_traced, softplus
from pbdn_pymc.numerics.rows import Matrix, Scaling, chunks, dense, unscaled


def read_levels[Level](levels: Sequence[Level]) -> Sequence[Level]:
    """Return those of the levels that the next layer reads, the lower first.

    This is the skip connection: a layer reads the level under it, and the one under that.
    """
    return levels[-2:]


@dataclass(frozen=True)
class Layer:
    """Softplus units. `beta` (width, 1 + inputs) reads inputs that `scaling` has standardised."""

    scaling: Scaling
    beta: np.ndarray

    @property
    def width(self) -> int:
        """The number of hidden units."""
        return len(self.beta)

    @cached_property
    def weights(self) -> np.ndarray:
        """The hyperplanes (width, 1 + inputs) in the inputs' own units, intercept first."""
        return unscaled(self.beta, self.scaling)

    def margins(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return psi (rows, width) for the levels that this layer reads, in their own units.

        Each unit's values lie together in memory, so that loops over a few units stay fast.
        """
        psi, start = self.weights[:, :1], 1
        for level in inputs:
            part = self.weights[:, start : start + level.shape[1]] @ level.T
            psi, start = np.add(part, psi, out=part), start + level.shape[1]
        return psi.T


def forward(layers: Sequence[Layer], rows: Matrix) -> list[np.ndarray]:
    """Return every level (rows, units) for these rows of features, the features first."""
    levels: list[Any] = [rows if is_traced(rows) else dense(rows)]
    for layer in layers:
        levels.append(softplus(layer.margins(read_levels(levels))))
    return levels


def row_chunks(layers: Sequence[Layer], X: Matrix, cells_per_row: int = 0) -> list[slice]:
    """Split the rows into chunks that hold every level, and so many more numbers a row."""
    cells = X.shape[1] + sum(layer.width for layer in layers) + cells_per_row
    return list(chunks(X.shape[0], 8 * cells))  # an eighth of the usual size stays in the cache


@dataclass(frozen=True)
class LayerInputs:
    """What a layer on top of `below` reads, as a matrix whose rows are computed on demand."""

    X: Matrix
    below: Sequence[Layer]
    scaling: Scaling | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of inputs."""
        widths = [self.X.shape[1], *(layer.width for layer in self.below)]
        return self.X.shape[0], sum(read_levels(widths))

    def __getitem__(self, rows: Any) -> np.ndarray:
        levels = read_levels(forward(self.below, self.X[rows]))
        inputs = np.ascontiguousarray(np.hstack(levels) if self.below else levels[0])
        return inputs if self.scaling is None else self.scaling.apply(inputs)

    def parts(self, cells_per_row: int = 0) -> list[slice]:
        """Return chunks of rows that leave room for so many more numbers a row."""
        return row_chunks(self.below, self.X, cells_per_row)


def inputs_of(layers: Sequence[Layer], index: int, X: Matrix) -> LayerInputs:
    """Return the standardised inputs of `layers[index]` for the rows of X."""
    return LayerInputs(X, layers[:index], layers[index].scaling)
