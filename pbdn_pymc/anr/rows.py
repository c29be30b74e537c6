"""The training rows as the growth loop reads them: standardised, in float32, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pbdn_pymc.network.anr import Layers
from pbdn_pymc.network.rows import Matrix, Scaling, chunks

# Units are judged on a fixed sample of rows, held in memory: about this many cells of X,
SAMPLE_CELLS = 2**22
# but within these numbers of rows.
SAMPLE_ROWS = (1024, 50_000)


@dataclass(frozen=True)
class Rows:
    """A table and its target.

    Attributes
    ----------
    X : matrix of shape (rows, features)
        In the user's units.
    target : ndarray of shape (rows,)
        Standardised float32 numbers, or int32 class codes.
    scaling : Scaling
    input_shape : tuple of int
        The shape in which the network reads a row.
    n_classes : int or None
    image_shape : tuple of int
        (height, width, channels), or empty if the rows are not images.
    positions : ndarray of int, optional
        The rows in use, if they are not all of them.
    """

    X: Matrix
    target: np.ndarray
    scaling: Scaling
    input_shape: tuple[int, ...]
    n_classes: int | None
    image_shape: tuple[int, ...] = ()
    positions: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.target if self.positions is None else self.positions)

    def split(self, count: int, rng: np.random.Generator) -> tuple["Rows", "Rows"]:
        """Return `count` random rows and the others, without copying the table."""
        order = rng.permutation(len(self) if self.positions is None else self.positions)
        return replace(self, positions=order[:count]), replace(self, positions=order[count:])

    def take(self, index: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and the target of some rows."""
        if self.positions is not None:
            index = self.positions[index]
        inputs = self.scaling.apply(self.X[index]).astype(np.float32, order="C")
        return inputs.reshape(-1, *self.input_shape), self.target[index]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows on which units are judged: all of them, unless they are many."""
        size = np.clip(SAMPLE_CELLS // self.X.shape[1], *SAMPLE_ROWS)
        return self.take(rng.permutation(len(self))[:size])

    def batches(
        self, size: int, rng: np.random.Generator, max_shift: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield every row once, shuffled, in batches of at most `size` and of even length.

        A short last batch would take a full step on a much noisier gradient. Images are moved
        by up to `max_shift` pixels.
        """
        order = rng.permutation(len(self))
        n_batches = -(-len(self) // size)
        edges = np.arange(n_batches + 1) * len(self) // n_batches
        # Chunks an eighth of the usual size stay in the processor's cache.
        for part in chunks(n_batches, 8 * size * self.X.shape[1]):
            first = edges[part.start]
            inputs, target = self.take(order[first : edges[part.stop]])
            if max_shift:
                images = inputs.reshape(-1, *self.image_shape)
                inputs = shifted(images, max_shift, rng).reshape(inputs.shape)
            cuts = (edges[part.start : part.stop + 1] - first).tolist()
            for start, stop in zip(cuts, cuts[1:], strict=False):
                yield inputs[start:stop], target[start:stop]

    def loss(self, layers: Layers) -> float:
        """Return the mean loss over every row."""
        total = 0.0
        for part in chunks(len(self), layers.cells_per_row):
            inputs, target = self.take(part)
            total += len(target) * mean_loss(layers.forward(inputs), target)
        return total / len(self)


def shifted(images: np.ndarray, max_shift: int, rng: np.random.Generator) -> np.ndarray:
    """Move each image by a random number of pixels down and across, repeating its edge."""
    margin = (max_shift, max_shift)
    padded = np.pad(images, ((0, 0), margin, margin, (0, 0)), mode="edge")
    views = np.moveaxis(sliding_window_view(padded, images.shape[1:3], axis=(1, 2)), 3, -1)
    down, across = rng.integers(2 * max_shift + 1, size=(2, len(images)))
    return np.ascontiguousarray(views[np.arange(len(images)), down, across])


def mean_loss(outputs: np.ndarray, target: np.ndarray) -> float:
    """Return the mean squared error of one output, or the mean cross-entropy of several."""
    if outputs.shape[1] == 1:
        errors = outputs[:, 0].astype(np.float64) - target
        return float(errors @ errors) / len(target)
    logits = np.array(outputs.T, dtype=np.float64, order="C")
    logits -= logits.max(axis=0)
    chosen = logits[target, np.arange(len(target))]
    return float((np.log(np.exp(logits).sum(axis=0)) - chosen).sum()) / len(target)
