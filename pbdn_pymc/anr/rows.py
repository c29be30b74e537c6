"""The training rows as the growth loop reads them: standardised, in float32, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pbdn_pymc.anr.network import Layers
from pbdn_pymc.numerics.rows import Scaling, chunks
from pbdn_pymc.tables.holdout import held_out
from pbdn_pymc.tables.training import Training

SAMPLE_CELLS, SAMPLE_ROWS = 2**22, (1024, 50_000)
"""Units are judged on a sample of about 4 million cells of X, kept to 1,024 to 50,000 rows."""


class Batch(NamedTuple):
    """Some rows in memory. Over all the rows in use, the weights have a mean of 1."""

    inputs: np.ndarray  # (rows, *input_shape), or a hidden layer's values
    target: np.ndarray  # (rows,): standardised numbers, or class codes
    weights: np.ndarray  # (rows,)

    def loss(self, layers: Layers, start: int = 0) -> float:
        """Return the mean squared error or cross-entropy, with layer `start` reading the inputs."""
        outputs = layers.forward(self.inputs, start)
        if outputs.shape[1] == 1:
            losses = (outputs[:, 0].astype(np.float64) - self.target) ** 2
        else:
            logits = np.array(outputs.T, dtype=np.float64, order="C")
            logits -= logits.max(axis=0)
            losses = (
                np.log(np.exp(logits).sum(axis=0)) - logits[self.target, np.arange(len(outputs))]
            )
        return float(losses @ self.weights / self.weights.sum())


@dataclass(frozen=True)
class Batches:
    """The rows of a table that a fit uses, and how the network reads them.

    Attributes
    ----------
    table : Training
        Its y is standardised float32 numbers, or int32 class codes.
    positions : ndarray of int
        The rows in use.
    scaling : Scaling
    input_shape : tuple of int
        The shape in which the network reads a row.
    n_classes : int or None
    image_shape : tuple of int
        (height, width, channels), or empty if the rows are not images.
    """

    table: Training
    positions: np.ndarray
    scaling: Scaling
    input_shape: tuple[int, ...]
    n_classes: int | None
    image_shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def count(self) -> float:
        """The number of observations that the rows stand for: the sum of their weights."""
        return float(self.table.weights[self.positions].sum())

    def split(self, share: float, rng: np.random.Generator) -> tuple["Batches", "Batches"]:
        """Return a share of the groups and the other rows, without copying the table."""
        strata = self.table.y[self.positions] if self.n_classes else None
        held = held_out(self.table.groups[self.positions], share, rng, strata)
        return (
            replace(self, positions=self.positions[held]),
            replace(self, positions=self.positions[~held]),
        )

    def take(self, index: np.ndarray | slice) -> Batch:
        """Return some of the rows."""
        at = self.positions[index]
        inputs = self.scaling.apply(self.table.matrix[at]).astype(np.float32, order="C")
        weights = (self.table.weights[at] * (len(self) / self.count)).astype(np.float32)
        return Batch(inputs.reshape(-1, *self.input_shape), self.table.y[at], weights)

    def sample(self, rng: np.random.Generator) -> Batch:
        """Return the rows on which units are judged: all of them, unless they are many."""
        size = np.clip(SAMPLE_CELLS // len(self.scaling.mean), *SAMPLE_ROWS)
        return self.take(rng.permutation(len(self))[:size])

    def batches(
        self, size: int, rng: np.random.Generator, max_shift: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield every row once, shuffled, in batches of at most `size` and of nearly equal length.

        A short last batch would take a full step on a much noisier gradient. Images are moved
        by up to `max_shift` pixels.
        """
        order = rng.permutation(len(self))
        n_batches = -(-len(self) // size)
        edges = np.arange(n_batches + 1) * len(self) // n_batches
        # Chunks an eighth of the usual size stay in the processor's cache.
        for part in chunks(n_batches, 8 * size * len(self.scaling.mean)):
            first = edges[part.start]
            inputs, target, weights = self.take(order[first : edges[part.stop]])
            if max_shift:
                images = inputs.reshape(-1, *self.image_shape)
                inputs = shifted(images, max_shift, rng).reshape(inputs.shape)
            cuts = (edges[part.start : part.stop + 1] - first).tolist()
            for start, stop in zip(cuts, cuts[1:], strict=False):
                yield inputs[start:stop], target[start:stop], weights[start:stop]

    def loss(self, layers: Layers) -> float:
        """Return the mean loss over every row."""
        batches = map(self.take, chunks(len(self), layers.cells_per_row))
        return sum(float(each.weights.sum()) * each.loss(layers) for each in batches) / len(self)


def shifted(images: np.ndarray, max_shift: int, rng: np.random.Generator) -> np.ndarray:
    """Move each image by a random number of pixels down and across, repeating its edge."""
    margin = (max_shift, max_shift)
    padded = np.pad(images, ((0, 0), margin, margin, (0, 0)), mode="edge")
    views = np.moveaxis(sliding_window_view(padded, images.shape[1:3], axis=(1, 2)), 3, -1)
    down, across = rng.integers(2 * max_shift + 1, size=(2, len(images)))
    return np.ascontiguousarray(views[np.arange(len(images)), down, across])
