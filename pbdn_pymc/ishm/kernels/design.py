"""The design matrix as the kernels read it, and its products."""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.jit import kernel

WHOLE_BLOCK = 72
"""Up to this many coefficients are drawn jointly from a dense Gram matrix."""

SPARSE_BLOCK = 256
"""Up to this many are drawn jointly if the matrix is sparse enough."""

WIDE_BLOCK = 32
"""Wider data is drawn in blocks of this many, so that a row costs V rather than V²."""

TILE_ROWS = 1024
"""A loop that reads the rows several times takes this many at once, so that they stay in cache."""

_SCATTER_COST = 12  # the time of one scattered update, in vectorised multiply-adds


class Design(NamedTuple):
    """The inputs, transposed, after a leading column of ones.

    Where that is quicker, the matrix is also held as `shift` plus a CSR matrix. The shift is each
    column's median, so that columns which were sparse before standardising are sparse again.
    """

    columns: np.ndarray  # (coefficients, rows)
    edges: np.ndarray  # (blocks + 1,): where each block of coefficients starts
    shift: np.ndarray  # (coefficients,), or empty where the dense product is quicker
    starts: np.ndarray  # (rows + 1,)
    indices: np.ndarray
    values: np.ndarray


def make_design(X: np.ndarray) -> Design:
    """Arrange X (rows, features) for the kernels."""
    n_rows, size = X.shape[0], X.shape[1] + 1
    columns = np.ones((size, n_rows))
    columns[1:] = X.T
    block = size if size <= WHOLE_BLOCK else WIDE_BLOCK
    if WIDE_BLOCK < size <= SPARSE_BLOCK and n_rows:
        shift = np.median(columns, axis=1)
        rows, indices = np.nonzero(shift != columns.T)
        lengths = np.bincount(rows, minlength=n_rows)
        if _SCATTER_COST * np.mean(lengths**2) < size * WHOLE_BLOCK:
            starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.uint32)
            values = columns[indices, rows] - shift[indices]
            edges = np.array([0, size])
            return Design(columns, edges, shift, starts, indices.astype("u4"), values)
    edges = np.append(np.arange(0, size, block), size)
    none = np.empty(0, np.uint32)
    return Design(columns, edges, np.empty(0), none, none, np.empty(0))


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return the inner product over the length of a."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """Copy a vector. Slice assignment would do, but takes numba seconds to compile."""
    for i in range(source.size):
        out[i] = source[i]


@kernel
def filled(size: int, value: float) -> np.ndarray:
    """Return `np.full(size, value)`, which numba would be slower to compile."""
    out = np.empty(size)
    for i in range(size):
        out[i] = value
    return out


@kernel
def add_combination(vectors: np.ndarray, weights: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add sum_j weights[j] * vectors[j, start:] to `out`, over the length of `out`."""
    last = weights.size - 1
    for j in range(0, weights.size, 4):
        # Four vectors share a pass. Past the end, the last one is repeated with a weight of 0.
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        w0, w1 = weights[j], weights[j1] * (j1 - j)
        w2, w3 = weights[j2] * (j2 - j1), weights[j3] * (j3 - j2)
        for i in range(out.size):
            at = np.uint64(start + i)  # unsigned, or a check for negative indices stops vectorising
            low = w0 * vectors[j, at] + w1 * vectors[j1, at]
            out[i] += low + w2 * vectors[j2, at] + w3 * vectors[j3, at]


@kernel
def combine(vectors: np.ndarray, weights: np.ndarray, start: int, out: np.ndarray) -> None:
    """Write that sum to `out`. For the design's columns it is X beta, from row `start` on."""
    for i in range(out.size):
        out[i] = 0.0
    add_combination(vectors, weights, start, out)


@kernel
def add_correlation(vectors: np.ndarray, weights: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add the inner product of vectors[j, start:] and `weights` to each out[j]. This is X' w."""
    last = out.size - 1
    for j in range(0, out.size, 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        s0, s1, s2, s3 = out[j], out[j1], out[j2], out[j3]
        for i in range(weights.size):
            at = np.uint64(start + i)
            s0 += vectors[j, at] * weights[i]
            s1 += vectors[j1, at] * weights[i]
            s2 += vectors[j2, at] * weights[i]
            s3 += vectors[j3, at] * weights[i]
        out[j], out[j1], out[j2], out[j3] = s0, s1, s2, s3


@kernel
def _add_dense_gram(columns: np.ndarray, omega: np.ndarray, out: np.ndarray) -> None:
    """Add 2 x 4 entries at once, so that each number that is loaded serves several sums."""
    size = columns.shape[0]
    last = size - 1
    for start in range(0, omega.size, TILE_ROWS):
        rows = slice(start, start + TILE_ROWS)
        w = omega[rows]
        for a in range(0, size, 2):
            left0, left1 = columns[a][rows], columns[min(a + 1, last)][rows]
            for b in range(0, a + 1, 4):
                v0, v1 = columns[b][rows], columns[min(b + 1, last)][rows]
                v2, v3 = columns[min(b + 2, last)][rows], columns[min(b + 3, last)][rows]
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
                for i in range(w.size):
                    upper, lower = left0[i] * w[i], left1[i] * w[i]
                    s0, s1 = s0 + upper * v0[i], s1 + upper * v1[i]
                    s2, s3 = s2 + upper * v2[i], s3 + upper * v3[i]
                    t0, t1 = t0 + lower * v0[i], t1 + lower * v1[i]
                    t2, t3 = t2 + lower * v2[i], t3 + lower * v3[i]
                sums = (s0, s1, s2, s3, t0, t1, t2, t3)
                for entry in range(8):
                    row, column = a + entry // 4, b + entry % 4
                    if column <= row < size:
                        out[row, column] += sums[entry]


@kernel
def _add_sparse_gram(design: Design, omega: np.ndarray, out: np.ndarray) -> None:
    shift, starts, indices, values = design.shift, design.starts, design.indices, design.values
    sums, total = filled(shift.size, 0.0), 0.0
    for i in range(omega.size):
        total += omega[i]
        for p in range(starts[i], starts[i + 1]):
            row, weighted = indices[p], omega[i] * values[p]
            sums[row] += weighted
            for q in range(starts[i], np.uint32(p + 1)):
                out[row, indices[q]] += weighted * values[q]
    for a in range(shift.size):
        for b in range(a + 1):
            out[a, b] += (sums[a] + total * shift[a]) * shift[b] + shift[a] * sums[b]


@kernel
def gram(design: Design, omega: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the lower triangle of X' diag(omega) X for one block of columns."""
    out = np.empty((stop - start, stop - start))
    for a in range(stop - start):
        for b in range(stop - start):
            out[a, b] = 0.0
    if design.shift.size:
        _add_sparse_gram(design, omega, out)
    else:
        _add_dense_gram(design.columns[start:stop], omega, out)
    return out
