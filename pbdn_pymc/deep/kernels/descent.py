"""One step of Adam on a batch of rows, in two halves with the likelihood's slope between them."""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.deep.kernels.passes import FIRST_UNIT, add_gradient, backward, forward
from pbdn_pymc.numerics.adam import adam_step

SECOND_DECAY = 0.99


class Descender(NamedTuple):
    """What the steps read, and what they update in place."""

    blocks: np.ndarray
    shift: float
    tiles: np.ndarray  # those of all the rows
    batch: np.ndarray  # tiles for one batch
    slopes: np.ndarray  # a tile
    precision: np.ndarray  # of each weight's prior: (weights,), float32, like the six below
    weights: np.ndarray
    free: np.ndarray  # 1 for a weight that moves, and else 0
    gradient: np.ndarray
    first: np.ndarray  # Adam's two moments
    second: np.ndarray
    average: np.ndarray  # of the recent weights


@kernel
def outputs_at(descent: Descender, weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Write the outputs (rows, outputs) of some rows, and leave the last batch of them loaded."""
    blocks, size, stored = descent.blocks, descent.batch.shape[2], descent.tiles.shape[2]
    for start in range(0, len(rows), size):
        tile, some = descent.batch[start // size % len(descent.batch)], rows[start : start + size]
        for i in range(len(some)):
            source, at = descent.tiles[some[i] // stored], some[i] % stored
            for node in range(blocks[0, FIRST_UNIT]):
                tile[node, i] = source[node, at]
        forward(weights, blocks, descent.shift, tile)
        for c in range(out.shape[1]):
            for i in range(len(some)):
                out[start + i, c] = tile[blocks[-1, FIRST_UNIT] + c, i]


@kernel
def descend(descent: Descender, slope: np.ndarray, rate: float, step: int, share: float) -> None:
    """Take one step, given the log-likelihood's slope (rows, outputs) on the loaded batch.

    The new weights get this `share` of the average. A slope that is not finite counts as 0.
    """
    blocks, weights, gradient, slopes = (
        descent.blocks,
        descent.weights,
        descent.gradient,
        descent.slopes,
    )
    first, size = blocks[-1, FIRST_UNIT], slopes.shape[1]
    for j in range(weights.size):
        gradient[j] = descent.precision[j] * weights[j]
    for start in range(0, len(slope), size):
        tile = descent.batch[start // size]
        for c in range(slope.shape[1]):
            for i in range(size):
                pull = slope[start + i, c] if start + i < len(slope) else 0.0
                slopes[first + c, i] = -pull if abs(pull) < 1e15 else 0.0
        add_gradient(blocks[-1], tile, slopes, gradient)
        backward(weights, blocks, descent.shift, tile, slopes, gradient)
    for j in range(weights.size):
        gradient[j] *= descent.free[j]
    adam_step(weights, descent.first, descent.second, gradient, rate, step, SECOND_DECAY)
    for j in range(weights.size):
        descent.average[j] += np.float32(share) * (weights[j] - descent.average[j])
