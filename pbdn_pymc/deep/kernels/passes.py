"""The deep network's forward and backward passes, in float32.

Rows of data are cut into tiles that fit the processor's cache. A tile is a matrix with a column
for each row of data, and a line for each node of the network: the constant 1, the features, the
hidden units, and the outputs.

`blocks` lists the weight matrices, each as the seven integers named below. Every layer has two
blocks: first the one that reads the hidden units below it, then the one that reads the features.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pbdn_pymc.backend.jit import kernel, scalar
from pbdn_pymc.backend.lanes import LANES, load, multiply_add, repeated, store, total

START, FIRST_UNIT, UNITS, FIRST_INPUT, INPUTS, LEVELS, CODES = range(7)

FORWARD, BACK = np.False_, np.True_
"""These are NumPy scalars, because numba compiles a kernel again for each plain constant."""

_TILE_ROWS = 13 * LANES
_f = np.float32
_ROUNDER = _f(2**23 + 127)


def _series(function: Callable[[np.ndarray], np.ndarray], degree: int, *span: float) -> tuple:
    """Return the coefficients of a polynomial that follows a function over a span, lowest first."""
    fitted = Chebyshev.interpolate(function, degree, span).convert(kind=Polynomial)
    return tuple(fitted.coef.astype(np.float32))


# Both are good to about 1e-7, relatively. ln(1 + e) is 2 atanh(s), with s = e / (e + 2).
_EXP2 = _series(np.exp2, 5, -0.5, 0.5)
_ATANH = _series(lambda square: 2 * np.arctanh(square**0.5) / square**0.5, 4, 0, 1 / 9)


def make_tiles(X: np.ndarray, n_nodes: int) -> np.ndarray:
    """Return tiles (tiles, nodes, rows of a tile) that hold 1 and X, padded with rows of zeros."""
    n_rows, n_features = X.shape
    count = max(1, -(-n_rows // _TILE_ROWS))
    size = LANES * max(1, -(-n_rows // (count * LANES)))
    # A vector that straddles two cache lines takes twice as long to load.
    memory = np.zeros(count * n_nodes * size + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    tiles = memory[skip : skip - LANES].reshape(count, n_nodes, size)
    tiles[:, 0] = 1.0
    for t, tile in enumerate(tiles):
        rows = X[t * size : (t + 1) * size]
        tile[1 : 1 + n_features, : len(rows)] = rows.T
    return tiles


@scalar
def _exp_minus(x: np.float32) -> np.float32:
    """Return exp(-x) for x >= 0. It stops near 1e-26, before products with it would underflow."""
    x = (x if x < _f(60) else _f(60)) * _f(-1 / math.log(2))
    rounded = x + _ROUNDER  # this leaves the exponent of the result in the low bits
    r, c = x - (rounded - _ROUNDER), _EXP2
    rest = (c[0] + c[1] * r) + r * r * ((c[2] + c[3] * r) + r * r * (c[4] + c[5] * r))
    return rest * np.int32(_f(rounded).view(np.int32) << 23).view(np.float32)


@scalar
def _log1p(e: np.float32) -> np.float32:
    """Return ln(1 + e) for e from 0 to 1."""
    s, c = e / (e + _f(2)), _ATANH
    q = s * s
    return s * ((c[0] + c[1] * q) + q * q * ((c[2] + c[3] * q) + q * q * c[4]))


@kernel
def clear(tile: np.ndarray, first: int, stop: int) -> None:
    """Set some nodes to zero."""
    for node in range(first, stop):
        for i in range(0, tile.shape[1], LANES):
            store(tile, node, i, repeated(0))


@kernel
def add_product(weights: np.ndarray, block: np.ndarray, tile: np.ndarray, back: bool) -> None:
    """Add a block's weighted inputs to its units or, going `back`, its units to its inputs."""
    first, count, stride = block[FIRST_UNIT], block[UNITS], block[INPUTS]
    source, length, step = block[FIRST_INPUT], block[INPUTS] - block[LEVELS], 1
    for code in range(source + length, source + length + block[CODES]):
        for k in range(count):
            at = block[START] + k * stride + length
            for i in range(tile.shape[1]):
                tile[first + k, i] += weights[np.uintp(at + np.int32(tile[code, i]))]
    if back:
        first, count, stride, source, length, step = source, length, step, first, count, stride
    for k0 in range(0, count, 4):
        # Four nodes are summed at once. Past the last node, it is computed again.
        k1, k2, k3 = min(k0 + 1, count - 1), min(k0 + 2, count - 1), min(k0 + 3, count - 1)
        for i in range(0, tile.shape[1], LANES):
            s0, s1 = load(tile, first + k0, i), load(tile, first + k1, i)
            s2, s3 = load(tile, first + k2, i), load(tile, first + k3, i)
            for v in range(length):
                values, at = load(tile, source + v, i), block[START] + v * step
                s0 = multiply_add(repeated(weights[np.uintp(at + k0 * stride)]), values, s0)
                s1 = multiply_add(repeated(weights[np.uintp(at + k1 * stride)]), values, s1)
                s2 = multiply_add(repeated(weights[np.uintp(at + k2 * stride)]), values, s2)
                s3 = multiply_add(repeated(weights[np.uintp(at + k3 * stride)]), values, s3)
            store(tile, first + k0, i, s0)
            store(tile, first + k1, i, s1)
            store(tile, first + k2, i, s2)
            store(tile, first + k3, i, s3)


@kernel
def add_gradient(block: np.ndarray, tile: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    """For each weight of a block, add its input times its unit's slope, summed over the rows."""
    unit, units, source, inputs = block[FIRST_UNIT], block[UNITS], block[FIRST_INPUT], block[INPUTS]
    lines = inputs - block[LEVELS]
    for code in range(source + lines, source + lines + block[CODES]):
        for i in range(tile.shape[1]):
            at = block[START] + lines + np.int32(tile[code, i])
            for k in range(units):
                out[np.uintp(at + k * inputs)] += slopes[unit + k, i]
    for v0 in range(0, lines, 2):
        v1 = min(v0 + 1, lines - 1)
        for k0 in range(0, units, 2):
            k1 = min(k0 + 1, units - 1)
            s00 = s01 = s10 = s11 = repeated(0)
            for i in range(0, tile.shape[1], LANES):
                x0, x1 = load(tile, source + v0, i), load(tile, source + v1, i)
                d0, d1 = load(slopes, unit + k0, i), load(slopes, unit + k1, i)
                s00, s01 = multiply_add(d0, x0, s00), multiply_add(d0, x1, s01)
                s10, s11 = multiply_add(d1, x0, s10), multiply_add(d1, x1, s11)
            at0, at1 = block[START] + k0 * inputs, block[START] + k1 * inputs
            a, b = np.uintp(at0 + v0), np.uintp(at0 + v1)
            c, d = np.uintp(at1 + v0), np.uintp(at1 + v1)
            out[a], out[b], out[c], out[d] = (
                out[a] + total(s00),
                out[b] + total(s01),
                out[c] + total(s10),
                out[d] + total(s11),
            )


@kernel
def forward(weights: np.ndarray, blocks: np.ndarray, shift: float, tile: np.ndarray) -> None:
    """Fill in the nodes that the blocks lead to. A hidden unit is its softplus less `shift`."""
    clear(tile, blocks[0, FIRST_UNIT], tile.shape[0])
    for index in range(len(blocks)):
        block = blocks[index]
        add_product(weights, block, tile, FORWARD)
        if index % 2 and index < len(blocks) - 1:
            # Two short loops overlap their steps better than one long one.
            for node in range(block[FIRST_UNIT], block[FIRST_UNIT] + block[UNITS]):
                unit, spare = tile[node], tile[-1]
                for i in range(unit.size):
                    spare[i] = _exp_minus(abs(unit[i]))
                for i in range(unit.size):
                    unit[i] = (unit[i] if unit[i] > 0 else _f(0)) - _f(shift) + _log1p(spare[i])
            clear(tile, len(tile) - 1, len(tile))


@kernel
def backward(
    weights: np.ndarray,
    blocks: np.ndarray,
    shift: float,
    tile: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the gradient by all blocks but the last, given the outputs' `slopes`."""
    clear(slopes, blocks[0, FIRST_UNIT], blocks[-1, FIRST_UNIT])
    for index in range(len(blocks) - 2, -1, -1):
        block = blocks[index]
        if index % 2:
            nodes = slice(block[FIRST_UNIT], block[FIRST_UNIT] + block[UNITS])
            units, slope = tile[nodes].reshape(-1), slopes[nodes].reshape(-1)
            for i in range(units.size):  # the derivative of softplus is 1 - exp(-softplus)
                slope[i] *= _f(1) - _exp_minus(units[i] + _f(shift))
        add_gradient(block, tile, slopes, out)
        if index % 2 == 0:
            add_product(weights, block, slopes, BACK)


@kernel
def outputs_of_draws(
    weights: np.ndarray, blocks: np.ndarray, shift: float, tiles: np.ndarray, out: np.ndarray
) -> None:
    """Write the outputs (outputs, draws, padded rows) of each draw of the weights."""
    first, size = blocks[-1, FIRST_UNIT], tiles.shape[2]
    for t in range(len(tiles)):
        tile = tiles[t]
        for draw in range(len(weights)):
            forward(weights[draw], blocks, shift, tile)
            for c in range(len(out)):
                line = out[c, draw][t * size :]
                for i in range(size):
                    line[i] = tile[first + c, i]
