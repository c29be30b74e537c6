"""The training rows as the growth loop reads them: standardised, in float32, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
    """

    X: Matrix
    target: np.ndarray
    scaling: Scaling
    input_shape: tuple[int, ...]
    n_classes: int | None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, index: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and the target of some rows."""
        inputs = self.scaling.apply(self.X[index]).astype(np.float32, order="C")
        return inputs.reshape(-1, *self.input_shape), self.target[index]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows on which units are judged: all of them, unless they are many."""
        size = np.clip(SAMPLE_CELLS // self.X.shape[1], *SAMPLE_ROWS)
        return self.take(rng.permutation(len(self))[:size])

    def batches(
        self, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield every row once, shuffled, in batches of at most `size` and of even length.

        A short last batch would take a full step on a much noisier gradient.
        """
        order = rng.permutation(len(self))
        n_batches = -(-len(self) // size)
        edges = np.arange(n_batches + 1) * len(self) // n_batches
        # Chunks an eighth of the usual size stay in the processor's cache.
        for part in chunks(n_batches, 8 * size * self.X.shape[1]):
            first = edges[part.start]
            inputs, target = self.take(order[first : edges[part.stop]])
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


def mean_loss(outputs: np.ndarray, target: np.ndarray) -> float:
    """Return the mean squared error of one output, or the mean cross-entropy of several."""
    if outputs.shape[1] == 1:
        errors = outputs[:, 0].astype(np.float64) - target
        return float(errors @ errors) / len(target)
    logits = np.array(outputs.T, dtype=np.float64, order="C")
    logits -= logits.max(axis=0)
    chosen = logits[target, np.arange(len(target))]
    return float((np.log(np.exp(logits).sum(axis=0)) - chosen).sum()) / len(target)
