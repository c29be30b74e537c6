"""The iSHM's log-density with its gradient, and mini-batch descent on it.

This restates the PyMC declaration for speed, and a test holds the two together. A `table` has a
row for each hyperplane: ln r, the intercept, and then the other coefficients. Unlike the samplers'
kernels these call BLAS, so their callers hold it to one thread.
"""

import numpy as np

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.numerics.adam import adam_step
from pbdn_pymc.numerics.elementary import any_event, log, softplus_sigmoid

BLOCK_ROWS = 512
"""Rows are taken so many at a time, so that their margins stay in the processor's cache."""

LEAST_RATE = 1e-30
SECOND_DECAY = 0.999


@kernel
def _add_likelihood(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, table: np.ndarray, slope: np.ndarray
) -> float:
    """Return minus the weighted log-likelihood, and add its gradient to `slope`."""
    size, n_inputs, n_rows = len(table), X.shape[1], len(y)
    beta = np.empty((size, n_inputs), X.dtype)
    for k in range(size):
        for v in range(n_inputs):
            beta[k, v] = table[k, 2 + v]
    margins, hidden = np.dot(beta, X.T), np.empty((size, n_rows))
    rate = np.full(n_rows, LEAST_RATE)
    for k in range(size):
        r, intercept = np.exp(table[k, 0]), table[k, 1]
        for i in range(n_rows):
            softplus, sigmoid = softplus_sigmoid(margins[k, i] + intercept)
            hidden[k, i], margins[k, i] = softplus, sigmoid
            rate[i] += r * softplus
    loss, by_rate = 0.0, np.empty(n_rows)
    for i in range(n_rows):
        p = any_event(rate[i])
        loss += weights[i] * ((1.0 - y[i]) * rate[i] - y[i] * log(p))
        by_rate[i] = weights[i] * (1.0 - y[i] / p)
    for k in range(size):
        r, by_r, by_intercept = np.exp(table[k, 0]), 0.0, 0.0
        for i in range(n_rows):
            by_margin = r * by_rate[i] * margins[k, i]
            by_r += by_rate[i] * hidden[k, i]
            by_intercept += by_margin
            margins[k, i] = by_margin if abs(by_margin) > 1e-20 else 0.0  # subnormals are slow
        slope[k, 0] += r * by_r
        slope[k, 1] += by_intercept
    by_beta = np.dot(margins, X)
    for k in range(size):
        for v in range(n_inputs):
            slope[k, 2 + v] += by_beta[k, v]
    return loss


@kernel
def loss_and_slope(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    b: np.ndarray,
    prior: tuple[float, float, float],
) -> tuple[float, np.ndarray]:
    """Return minus the log-density, up to a constant, and its gradient by the table.

    X is a C-contiguous (rows, inputs) matrix, y (rows,) holds probabilities, and b has a value for
    each hyperplane. `prior` is the shape and rate of r's gamma prior, and `alpha_shape`.
    """
    r_shape, r_rate, alpha_shape = prior
    loss, slope = 0.0, np.empty_like(table)
    for k in range(len(table)):
        r = np.exp(table[k, 0])
        loss += r_rate * r - r_shape * table[k, 0]
        slope[k, 0] = r_rate * r - r_shape
        for v in range(1, table.shape[1]):
            spread = 2 * b[k] + table[k, v] ** 2
            loss += (alpha_shape + 0.5) * log(spread * (0.5 / b[k]))
            slope[k, v] = (2 * alpha_shape + 1) * table[k, v] / spread
    for start in range(0, len(y), BLOCK_ROWS):
        stop = start + BLOCK_ROWS
        loss += _add_likelihood(X[start:stop], y[start:stop], weights[start:stop], table, slope)
    return loss, slope


@kernel
def descend(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
    state: np.ndarray,
    steps: int,
    b: np.ndarray,
    prior: tuple[float, float, float],
) -> None:
    """Take a step of Adam at each rate, on the rows that `batches` (steps, rows) lists.

    `state` stacks the table and its two moment estimates, which `steps` earlier steps have made.
    """
    size = batches.shape[1]
    inputs, labels, counts = np.empty((size, X.shape[1]), X.dtype), np.empty(size), np.empty(size)
    for step in range(len(rates)):
        for i in range(size):
            row = batches[step, i]
            labels[i], counts[i] = y[row], weights[row]
            for v in range(X.shape[1]):
                inputs[i, v] = X[row, v]
        slope = loss_and_slope(inputs, labels, counts, state[0], b, prior)[1]
        adam_step(state[0], state[1], state[2], slope, rates[step], steps + step + 1, SECOND_DECAY)
