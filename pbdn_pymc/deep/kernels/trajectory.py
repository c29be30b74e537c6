"""Leapfrog steps over a network's weights and the scales of their priors.

The position holds a number z for each weight, then the logarithm of each scale. A weight's prior
variance is a product of up to three scales. When they move it by a factor e^change from its value
at the anchor, the weight is z e^(freedom change / 2). A freedom of 1 lets the weight follow its
prior, and 0 leaves it where the data hold it.

The direct weights, from the features to the outputs, also take back whatever the hidden units add
to the linear part of the fit. The hidden units then move without disturbing what the data fix
best. That shift does not change volumes, so it needs no correction.

`deep/move.py` says what the anchor is, and why this is exact.
"""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.jit import kernel, scalar
from pbdn_pymc.deep.kernels.passes import (
    FIRST_UNIT,
    FORWARD,
    INPUTS,
    START,
    UNITS,
    add_gradient,
    add_product,
    backward,
    clear,
    forward,
    make_tiles,
)
from pbdn_pymc.numerics.elementary import exp_minus, log


class Circuit(NamedTuple):
    """What stays the same for a whole chain. An index equal to the number of scales means none."""

    blocks: np.ndarray
    shift: float
    tiles: np.ndarray
    unit_scale: np.ndarray  # (nodes,): the scale of the weights into each node
    input_scales: np.ndarray  # (2, inputs of all blocks): each input's own scale, and its group's
    power: np.ndarray  # (scales,): a variance is a product of scales to these powers


class Geometry(NamedTuple):
    """What stays the same for one trajectory."""

    shape: np.ndarray  # (scales,): of their gamma priors
    rate: np.ndarray  # (scales,)
    floor: np.ndarray  # (scales,): the anchor follows ln(scale + floor)
    anchor: np.ndarray  # (scales,)
    tether: np.ndarray  # (scales,): the precision of the anchor
    precision: np.ndarray  # (weights,): of their priors, at the anchor
    freedom: np.ndarray  # (weights,)
    curvature: np.ndarray  # (outputs, padded rows): of the log-likelihood, roughly
    spread: np.ndarray  # (position,): the square root of the diagonal part of the inverse metric
    directions: np.ndarray  # (layers, room): each a flat (rank, inputs), where it departs from that
    damping: np.ndarray  # (nodes, rank): the share of the inverse metric that each direction loses


class Particle(NamedTuple):
    """What the steps update, in place."""

    position: np.ndarray
    momentum: np.ndarray
    outputs: np.ndarray  # (rows, outputs), float64
    weights: np.ndarray  # (weights,), float32
    by_weight: np.ndarray  # (14, position): the lines named below
    by_scale: np.ndarray  # (5, scales + 1)
    slopes: np.ndarray  # a tile
    small: np.ndarray  # (weights,), float32: room for a second set of weights


GRADIENT, VELOCITY, TAKEN, WEIGHT, _CHANGE, _FADE, _STRETCH, _PRECISION = range(8)
_INPUT_CHANGE, _INPUT_FADE, _LINEAR_PART, _BY_WEIGHT, _UNBALANCED, _BY_CHANGE = range(8, 14)
_MOVED, _FADED, _SHARE, _BY_MOVED, _BY_FADED = range(5)
_ALL = np.int64(0)  # start from the first item; a plain 0 would compile a kernel again


def make_particle(network: Circuit, n_rows: int) -> Particle:
    """Return the working memory for trajectories of a network on so many rows."""
    last, (_, nodes, tile_rows) = network.blocks[-1], network.tiles.shape
    size, n_scales = last[START] + last[UNITS] * last[INPUTS], len(network.power)
    by_scale = np.zeros((5, n_scales + 1))
    by_scale[_FADED] = 1.0
    return Particle(
        position=np.zeros(size + n_scales),
        momentum=np.zeros(size + n_scales),
        outputs=np.zeros((n_rows, last[UNITS])),
        weights=np.zeros(size, np.float32),
        by_weight=np.zeros((14, size + n_scales)),
        by_scale=by_scale,
        slopes=make_tiles(np.zeros((tile_rows, 0)), nodes)[0],
        small=np.zeros(size, np.float32),
    )


@scalar
def _exp(x: float) -> float:
    return exp_minus(-min(x, 300.0))


@kernel
def _precondition(
    blocks: np.ndarray, geometry: Geometry, vector: np.ndarray, first: int, out: np.ndarray
) -> None:
    """Multiply by the inverse metric, from block `first` on."""
    start, rank = blocks[first, START], geometry.damping.shape[1]
    spread, rest, result = geometry.spread[start:], vector[start:], out[start:]
    for j in range(spread.size):
        result[j] = spread[j] * rest[j]
    for index in range(first | 1, len(blocks), 2):
        block = blocks[index]
        units, inputs = block[UNITS], block[INPUTS]
        flat = out[block[START] : block[START] + units * inputs]
        directions = geometry.directions[index // 2][: rank * inputs].reshape(rank, inputs)
        along = np.dot(flat.reshape(units, inputs), directions.T)
        damping, each = geometry.damping[block[FIRST_UNIT] :].reshape(-1), along.reshape(-1)
        for j in range(each.size):
            each[j] *= damping[j]
        lost = np.dot(along, directions).reshape(-1)
        for j in range(flat.size):
            flat[j] -= lost[j]
    for j in range(spread.size):
        result[j] *= spread[j]


@kernel
def _set_weights(network: Circuit, geometry: Geometry, particle: Particle) -> float:
    """Turn the position into weights, and return the potential energy of the scales."""
    work, by_scale, size = particle.by_weight, particle.by_scale, particle.weights.size
    log_scales, energy = particle.position[size:], 0.0
    moved, faded, share = by_scale[_MOVED], by_scale[_FADED], by_scale[_SHARE]
    for s in range(log_scales.size):
        scale = _exp(log_scales[s])
        share[s] = scale / (scale + geometry.floor[s])
        moved[s] = log(scale + geometry.floor[s]) - geometry.anchor[s]
        energy += geometry.rate[s] * scale - geometry.shape[s] * log_scales[s]
        energy += 0.5 * geometry.tether[s] * moved[s] ** 2
    for s in range(log_scales.size):
        moved[s] *= network.power[s]
        faded[s] = _exp(0.5 * network.power[s] * log(share[s]))
    slot = 0
    for block in network.blocks:
        inputs = block[INPUTS]
        own, group = network.input_scales[0][slot:], network.input_scales[1][slot:]
        changes, fades = work[_INPUT_CHANGE], work[_INPUT_FADE]
        for v in range(inputs):
            changes[v], fades[v] = moved[own[v]] + moved[group[v]], faded[own[v]]
        for k in range(block[UNITS]):
            at, unit = block[START] + k * inputs, moved[network.unit_scale[block[FIRST_UNIT] + k]]
            for v in range(inputs):
                work[_CHANGE, np.uintp(at + v)] = unit + changes[v]
                work[_FADE, np.uintp(at + v)] = fades[v]
        slot += inputs
    change, stretch, precision = work[_CHANGE], work[_STRETCH], work[_PRECISION]
    for j in range(size):
        stretch[j] = _exp(0.5 * geometry.freedom[j] * change[j])
    for j in range(size):
        precision[j] = geometry.precision[j] * _exp(-change[j])
    for j in range(size):
        work[WEIGHT, j] = particle.position[j] * stretch[j]
    return energy


@kernel
def _round(values: np.ndarray, factors: np.ndarray, first: int, out: np.ndarray) -> None:
    for j in range(np.uintp(first), np.uintp(out.size)):
        product = values[j] * factors[j]
        out[j] = product if abs(product) > 1e-15 else 0.0  # underflows are slow


@kernel
def _place(network: Circuit, geometry: Geometry, particle: Particle) -> float:
    """Compute the outputs at the position, and return its energy apart from the likelihood's."""
    energy = _set_weights(network, geometry, particle)
    blocks, work, slopes = network.blocks, particle.by_weight, particle.slopes
    weight, direct, rows = work[WEIGHT], blocks[-1], slopes.shape[1]
    first, size = direct[FIRST_UNIT], particle.weights.size
    _round(weight, work[_FADE], _ALL, particle.weights)
    for j in range(direct[START], size):
        particle.weights[j] = work[_LINEAR_PART, j] = 0.0
    for t in range(len(network.tiles)):
        tile = network.tiles[t]
        forward(particle.weights, blocks, network.shift, tile)
        for c in range(direct[UNITS]):
            curvature = geometry.curvature[c][t * rows :]
            for i in range(rows):
                slopes[first + c, i] = curvature[i] * tile[first + c, i]
        add_gradient(direct, tile, slopes, work[_LINEAR_PART])
    _precondition(blocks, geometry, work[_LINEAR_PART], len(blocks) - 1, work[TAKEN])
    for j in range(direct[START], size):
        weight[j] -= work[TAKEN, j]
    _round(weight, work[_FADE], direct[START], particle.weights)
    for t in range(len(network.tiles)):
        tile, outputs = network.tiles[t], particle.outputs[t * rows : (t + 1) * rows]
        add_product(particle.weights, direct, tile, FORWARD)
        for c in range(direct[UNITS]):
            for i in range(len(outputs)):
                outputs[i, c] = tile[first + c, i]
    for j in range(size):
        energy += 0.5 * work[_PRECISION, j] * weight[j] ** 2
        energy += 0.5 * (1.0 - geometry.freedom[j]) * work[_CHANGE, j]
    return energy


@kernel
def _load_slopes(slope: np.ndarray, t: int, first: int, slopes: np.ndarray) -> None:
    rows = slope[t * slopes.shape[1] : (t + 1) * slopes.shape[1]]
    for c in range(slope.shape[1]):
        for i in range(len(rows)):
            slopes[first + c, i] += rows[i, c]


@kernel
def _pull_weights(
    network: Circuit, geometry: Geometry, particle: Particle, slope: np.ndarray
) -> None:
    """Write the gradient by the weights to `_BY_WEIGHT`, given the likelihood's by the outputs."""
    blocks, work, slopes = network.blocks, particle.by_weight, particle.slopes
    direct, size, rows = blocks[-1], particle.weights.size, slopes.shape[1]
    first, by_weight = direct[FIRST_UNIT], work[_BY_WEIGHT]
    for j in range(size):
        by_weight[j] = 0.0
    for t in range(len(network.tiles)):
        clear(slopes, first, len(slopes))
        _load_slopes(slope, t, first, slopes)
        add_gradient(direct, network.tiles[t], slopes, by_weight)
    for j in range(direct[START], size):
        work[_UNBALANCED, j] = work[_PRECISION, j] * work[WEIGHT, j] - by_weight[j]
    _precondition(blocks, geometry, work[_UNBALANCED], len(blocks) - 1, work[VELOCITY])
    _round(work[VELOCITY], work[_FADE], direct[START], particle.small)
    for t in range(len(network.tiles)):
        tile = network.tiles[t]
        clear(tile, first, len(tile))
        add_product(particle.small, direct, tile, FORWARD)
        for c in range(direct[UNITS]):
            curvature = geometry.curvature[c][t * rows :]
            for i in range(rows):
                slopes[first + c, i] = curvature[i] * tile[first + c, i]
        _load_slopes(slope, t, first, slopes)
        backward(particle.weights, blocks, network.shift, tile, slopes, by_weight)


@kernel
def _pull(network: Circuit, geometry: Geometry, particle: Particle, slope: np.ndarray) -> None:
    """Write the gradient of the log-density by the position to `GRADIENT`."""
    _pull_weights(network, geometry, particle, slope)
    work, by_scale, size = particle.by_weight, particle.by_scale, particle.weights.size
    gradient, by_change, by_fade = work[GRADIENT], work[_BY_CHANGE], work[_BY_WEIGHT]
    for j in range(size):
        by_fade[j] *= work[_FADE, j]
    for j in range(size):
        by_change[j] = work[_PRECISION, j] * work[WEIGHT, j]
    for j in range(size):
        gradient[j] = (by_fade[j] - by_change[j]) * work[_STRETCH, j]
    for j in range(size):
        followed = geometry.freedom[j] * (gradient[j] * particle.position[j] + 1.0)
        by_change[j] = followed + by_change[j] * work[WEIGHT, j] - 1.0
    for j in range(size):
        by_fade[j] *= work[WEIGHT, j]
    by_moved, by_faded, slot = by_scale[_BY_MOVED], by_scale[_BY_FADED], 0
    for s in range(by_moved.size):
        by_moved[s] = by_faded[s] = 0.0
    for block in network.blocks:
        inputs = block[INPUTS]
        own, group = network.input_scales[0][slot:], network.input_scales[1][slot:]
        for k in range(block[UNITS]):
            at, unit = block[START] + k * inputs, 0.0
            for v in range(inputs):
                unit += by_change[np.uintp(at + v)]
            by_moved[network.unit_scale[block[FIRST_UNIT] + k]] += unit
        for v in range(inputs):
            changed = faded = 0.0
            for k in range(block[UNITS]):
                changed += by_change[np.uintp(block[START] + k * inputs + v)]
                faded += by_fade[np.uintp(block[START] + k * inputs + v)]
            by_moved[own[v]] += changed
            by_moved[group[v]] += changed
            by_faded[own[v]] += faded
        slot += inputs
    log_scales, out = particle.position[size:], gradient[size:]
    for s in range(out.size):
        share, power = by_scale[_SHARE, s], network.power[s]
        tether = geometry.tether[s] * by_scale[_MOVED, s] / power
        out[s] = geometry.shape[s] - geometry.rate[s] * _exp(log_scales[s]) - share * tether
        out[s] += 0.5 * power * (share * by_moved[s] + (1.0 - share) * by_faded[s])


@kernel
def kinetic_energy(network: Circuit, geometry: Geometry, particle: Particle) -> float:
    """Set the velocity from the momentum, and return the kinetic energy."""
    momentum, velocity, energy = particle.momentum, particle.by_weight[VELOCITY], 0.0
    _precondition(network.blocks, geometry, momentum, _ALL, velocity)
    for j in range(momentum.size):
        energy += 0.5 * momentum[j] * velocity[j]
    return energy


@kernel
def kick(
    network: Circuit, geometry: Geometry, particle: Particle, slope: np.ndarray, time: float
) -> float:
    """Push the momentum along the gradient for some time, and return the kinetic energy."""
    _pull(network, geometry, particle, slope)
    for j in range(particle.momentum.size):
        particle.momentum[j] += time * particle.by_weight[GRADIENT, j]
    return kinetic_energy(network, geometry, particle)


@kernel
def drift(network: Circuit, geometry: Geometry, particle: Particle, time: float) -> float:
    """Move the position at its velocity for some time, and `_place` the network there."""
    for j in range(particle.position.size):
        particle.position[j] += time * particle.by_weight[VELOCITY, j]
    return _place(network, geometry, particle)
