"""A Hamiltonian move of one hyperplane's (log r, beta), with every latent integrated out.

Pólya-gamma weights overstate the curvature of rows far from a hyperplane, so where classes are
nearly separable the Gibbs draw takes tiny steps. This move uses the true curvature instead: each
slot learns a metric and a step size during warm-up, and both are frozen afterwards.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pbdn_pymc.kernels.chain import Chain, Hyperprior, weight, weights
from pbdn_pymc.kernels.design import Design, combine, copy, correlate, dot, gram
from pbdn_pymc.kernels.elementary import any_event, log, softplus_sigmoid
from pbdn_pymc.kernels.jit import kernel
from pbdn_pymc.kernels.rng_pointer import Handle, generator
from pbdn_pymc.kernels.triangular import factorise, solve_lower, solve_upper

LEAST_ROWS = 1.5
"""A hyperplane moves only while it explains this many positive rows, before and after."""

TARGET_ACCEPTANCE = 0.7
FIRST_STEP = 0.3
METRIC_EVERY = 4


class Tuning(NamedTuple):
    """What each slot has learned. A position is log r, then beta.

    The metric is block diagonal, with log r joining the first block of coefficients. Row v of a
    slot's matrix holds row v of its block.
    """

    edges: np.ndarray  # (blocks + 1,)
    metric: np.ndarray  # (hyperplanes, position, largest block)
    factor: np.ndarray  # the same shape: Cholesky factors
    step: np.ndarray  # (hyperplanes,)
    age: np.ndarray  # (hyperplanes,): moves learned from; 0 where the slot has no metric


def make_tuning(design: Design, hyperplanes: int) -> Tuning:
    """Return the tuning of a chain that has learned nothing yet."""
    edges = np.append(0, design.edges[1:] + 1)
    shape = (hyperplanes, edges[-1], np.diff(edges).max())
    step, age = np.full(hyperplanes, FIRST_STEP), np.zeros(hyperplanes, np.int64)
    return Tuning(edges, np.zeros(shape), np.zeros(shape), step, age)


@kernel
def _rows_explained(r: float, soft: np.ndarray, others: np.ndarray) -> float:
    total = 0.0
    for i in range(others.size):
        total += r * soft[i] / (others[i] + r * soft[i])
    return total


@kernel
def _log_density(
    chain: Chain, k: int, prior: Hyperprior, at: np.ndarray, soft: np.ndarray, others: np.ndarray
) -> float:
    r, negatives = weight(at[0]), soft[others.size :]
    total = chain.gamma0[0] / chain.b.size * at[0] - chain.c0[0] * r
    for v in range(1, at.size):
        total -= (prior.alpha_shape + 0.5) * log(1.0 + at[v] ** 2 / (2.0 * chain.b[k]))
    for i in range(others.size):
        total += log(any_event(others[i] + r * soft[i]))
    for i in range(negatives.size):
        total -= r * negatives[i]
    return total


@kernel
def _gradient(
    design: Design,
    chain: Chain,
    k: int,
    prior: Hyperprior,
    at: np.ndarray,
    others: np.ndarray,
    soft: np.ndarray,
    slope: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the gradient of the log-density to `out`, and the rows' softplus to `soft`."""
    r, by_log_r = weight(at[0]), 0.0
    combine(design.columns, at[1:], slope)
    for i in range(slope.size):
        soft[i], sigmoid = softplus_sigmoid(slope[i])
        slope[i] = -r * sigmoid
        by_log_r -= soft[i]
    for i in range(others.size):
        inverse = 1.0 / any_event(others[i] + r * soft[i])
        slope[i] *= 1.0 - inverse
        by_log_r += inverse * soft[i]
    correlate(design.columns, slope, out[1:])
    out[0] = chain.gamma0[0] / chain.b.size + r * (by_log_r - chain.c0[0])
    for v in range(1, at.size):
        out[v] -= (2.0 * prior.alpha_shape + 1.0) * at[v] / (2.0 * chain.b[k] + at[v] ** 2)


@kernel
def _learn_metric(design: Design, chain: Chain, k: int, prior: Hyperprior, tuning: Tuning) -> bool:
    """Blend the Fisher information here into slot k's metric; say whether it factorises."""
    r, soft, metric = weight(chain.log_r[k]), chain.soft[k], tuning.metric[k]
    omega, cross, own = np.empty(soft.size), np.empty(soft.size), 1.0 + chain.c0[0] * r
    combine(chain.soft, weights(chain.log_r), omega)
    for i in range(soft.size):
        information = r * r * (1.0 / any_event(omega[i]) - 1.0)
        sigmoid = any_event(soft[i])
        omega[i], cross[i] = information * sigmoid * sigmoid, information * sigmoid * soft[i]
        own += information * soft[i] * soft[i]
    mixed = np.empty(design.edges[1])
    correlate(design.columns, cross, mixed)
    share = max(1.0 / (1 + tuning.age[k] // METRIC_EVERY), 0.15)
    metric[0, 0] += share * (own - metric[0, 0])
    for v in range(mixed.size):
        metric[v + 1, 0] += share * (mixed[v] - metric[v + 1, 0])
    for block in range(design.edges.size - 1):
        start, stop = design.edges[block], design.edges[block + 1]
        fisher, offset = gram(design, omega, start, stop), int(block == 0)
        for v in range(stop - start):
            spread = 2.0 * chain.b[k] + chain.beta[k, start + v] ** 2
            fisher[v, v] += (2.0 * prior.alpha_shape + 1.0) / spread
            row = metric[start + v + 1][offset:]
            for w in range(v + 1):
                row[w] += share * (fisher[v, w] - row[w])
    for v in range(metric.shape[0]):
        copy(metric[v], tuning.factor[k, v])
    for block in range(tuning.edges.size - 1):
        start, stop = tuning.edges[block], tuning.edges[block + 1]
        if not factorise(tuning.factor[k][start:stop], stop - start):
            return False
    return True


@kernel
def _whiten(tuning: Tuning, k: int, vector: np.ndarray, back: bool) -> None:
    """Take a gradient to the metric's own coordinates, or a momentum `back` to a velocity."""
    for block in range(tuning.edges.size - 1):
        part = slice(tuning.edges[block], tuning.edges[block + 1])
        if back:
            solve_upper(tuning.factor[k][part], vector[part])
        else:
            solve_lower(tuning.factor[k][part], vector[part])


@kernel
def _move(
    rng: Generator,
    design: Design,
    chain: Chain,
    k: int,
    prior: Hyperprior,
    tuning: Tuning,
    others: np.ndarray,
    leapfrogs: int,
) -> float:
    """Follow one trajectory, and return its acceptance probability."""
    size, rows = chain.beta.shape[1] + 1, chain.soft.shape[1]
    at, momentum, work = np.empty(size), np.empty(size), np.empty(size)
    soft, slope = np.empty(rows), np.empty(rows)
    at[0] = chain.log_r[k]
    copy(chain.beta[k], at[1:])
    for v in range(size):
        momentum[v] = rng.standard_normal()
    before = _log_density(chain, k, prior, at, chain.soft[k], others)
    before -= 0.5 * dot(momentum, momentum)
    step = tuning.step[k] * math.exp(rng.random() - 0.5)
    for leap in range(leapfrogs + 1):
        _gradient(design, chain, k, prior, at, others, soft, slope, work)
        _whiten(tuning, k, work, leap < 0)
        for v in range(size):
            momentum[v] += (step if 0 < leap < leapfrogs else 0.5 * step) * work[v]
        if not dot(momentum, momentum) < 1e8:
            return 0.0
        if leap < leapfrogs:
            copy(momentum, work)
            _whiten(tuning, k, work, leap >= 0)
            for v in range(size):
                at[v] += step * work[v]
    after = _log_density(chain, k, prior, at, soft, others) - 0.5 * dot(momentum, momentum)
    acceptance = math.exp(min(after - before, 0.0)) if math.isfinite(after) else 0.0
    if rng.random() < acceptance and _rows_explained(weight(at[0]), soft, others) >= LEAST_ROWS:
        chain.log_r[k] = at[0]
        copy(at[1:], chain.beta[k])
        copy(soft, chain.soft[k])
    return acceptance


@kernel
def hamiltonian_moves(
    handle: Handle,
    design: Design,
    chain: Chain,
    prior: Hyperprior,
    tuning: Tuning,
    leapfrogs: int,
    learn: bool,
) -> None:
    """Move each established hyperplane in turn. Only with `learn` off is the move exact."""
    rng = generator(handle)
    r, others = weights(chain.log_r), np.empty(design.positives)
    for k in range(r.size):
        if not learn and tuning.age[k] == 0:
            continue
        own, r[k] = r[k], 0.0
        combine(chain.soft, r, others)
        ready = _rows_explained(own, chain.soft[k], others) >= LEAST_ROWS
        if ready and learn and tuning.age[k] % METRIC_EVERY == 0:
            ready = _learn_metric(design, chain, k, prior, tuning)
        if ready:
            acceptance = _move(rng, design, chain, k, prior, tuning, others, leapfrogs)
            if learn:
                tuning.age[k] += 1
                gain = max(1.0 / math.sqrt(tuning.age[k]), 0.15)
                change = math.exp(gain * (acceptance - TARGET_ACCEPTANCE))
                tuning.step[k] = min(tuning.step[k] * change, 1.0)
        elif learn:
            tuning.age[k], tuning.step[k] = 0, FIRST_STEP
        r[k] = weight(chain.log_r[k])
