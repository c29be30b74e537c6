"""Making new units, and finding those that do not pay their price."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import prod

import numpy as np

from pbdn_pymc.anr.descent import narrowed
from pbdn_pymc.anr.network import Layers, weight_shapes
from pbdn_pymc.anr.rows import Batch

COVARIANCE_ROWS, COVARIANCE_VALUES = 10_000, 50_000
"""The units' covariance is taken from at most so many rows and, for filters, so many pixels."""


def random_layers(
    input_shape: tuple[int, ...],
    widths: Sequence[int],
    n_convolutions: int,
    rng: np.random.Generator,
) -> Layers:
    """Return starting weights. `widths` ends with the number of outputs."""
    shapes = weight_shapes(input_shape, widths, n_convolutions)
    weights, biases = zip(*(random_units(shape, rng) for shape in shapes), strict=True)
    return Layers(weights, biases, n_convolutions, input_shape)


def random_units(
    shape: tuple[int, ...], rng: np.random.Generator, gain: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return incoming weights of this shape and their biases, with variance gain² / inputs."""
    scale = np.float32(gain * prod(shape[:-1]) ** -0.5)
    return (
        scale * rng.standard_normal(shape, np.float32),
        scale * rng.standard_normal(shape[-1], np.float32),
    )


def paying_units(
    layers: Layers,
    index: int,
    rows: Batch,
    loss: float,
    price: float,
    ridge: float,
) -> tuple[np.ndarray, Layers, float]:
    """Take units out of a hidden layer for as long as that lowers loss + price * units.

    Both losses of each comparison are measured on the same rows at the same weights, so the noise
    of mini-batch training cancels. Removals are tried in blocks that double after a success and
    halve after a failure, so that a wide layer needs few passes.

    Parameters
    ----------
    rows : Batch
        Its inputs are the layer's values, of shape (rows, units) or (rows, height, width, units).
    loss : float
        The mean loss of `layers` on these rows.
    price : float
        Of one unit, in mean loss.
    ridge : float
        The weight prior's share of the objective, as a multiple of the squared weights.

    Returns
    -------
    kept : ndarray of int
        At least one unit.
    layers : Layers
        The network with only those units.
    loss : float
        Its mean loss.
    """
    stays, best = np.ones(rows.inputs.shape[-1], dtype=bool), layers
    removals = _removals(layers, index, rows.inputs, ridge)
    ahead: list[tuple[int, np.ndarray, float]] = []
    block, failed = 1, False
    while block:
        ahead += islice(removals, max(0, block - len(ahead)))
        if not (trial := ahead[:block]):
            break
        candidate = _silenced(best, index, trial)
        new_loss = rows.loss(candidate, index + 1)
        if new_loss - loss < price * len(trial):
            stays[[unit for unit, _, _ in trial]] = False
            best, loss, ahead = candidate, new_loss, ahead[block:]
        else:
            failed = True
        block = len(trial) // 2 if failed else 2 * block
    kept = np.flatnonzero(stays)
    return kept, narrowed(best, index, kept), loss


def _removals(
    layers: Layers, index: int, values: np.ndarray, ridge: float
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yield all units but one, least needed first, each with its regression on those left.

    A unit is needed if the others cannot imitate it and the next layer uses it. So its need is
    the variance that the regression leaves, times the sum of its squared outgoing weights.
    """
    n_units = values.shape[-1]
    samples = values[:COVARIANCE_ROWS].reshape(-1, n_units)[:COVARIANCE_VALUES]
    mean = samples.mean(axis=0, dtype=np.float64)
    centred = samples - mean
    covariance = centred.T @ centred / len(samples)
    covariance += (ridge + 1e-8 * covariance.diagonal().max() + 1e-12) * np.eye(n_units)
    precision = np.linalg.inv(covariance)
    outgoing = np.moveaxis(layers.weights[index + 1], -2, 0).reshape(n_units, -1).astype(np.float64)
    left = np.ones(n_units, dtype=bool)
    for _ in range(n_units - 1):
        need = (outgoing[left] ** 2).sum(axis=1) / precision.diagonal()[left]
        unit = int(np.flatnonzero(left)[need.argmin()])
        left[unit] = False
        slopes = np.where(left, -precision[unit] / precision[unit, unit], 0.0)
        yield unit, slopes, mean[unit] - slopes @ mean
        outgoing += np.outer(slopes, outgoing[unit])
        precision += np.outer(slopes, precision[unit])


def _silenced(
    layers: Layers, index: int, removals: Sequence[tuple[int, np.ndarray, float]]
) -> Layers:
    """Hand each removed unit's outgoing weights to the units that imitate it, leaving it zeros."""
    weights, biases = list(layers.weights), list(layers.biases)
    outgoing = weights[index + 1] = weights[index + 1].copy()
    bias = biases[index + 1] = biases[index + 1].copy()
    for unit, slopes, intercept in removals:
        heard = outgoing[..., unit : unit + 1, :]
        bias += intercept * heard.reshape(-1, len(bias)).sum(axis=0)
        outgoing += slopes[:, None].astype(outgoing.dtype) * heard
        heard[...] = 0
    return replace(layers, weights=tuple(weights), biases=tuple(biases))
