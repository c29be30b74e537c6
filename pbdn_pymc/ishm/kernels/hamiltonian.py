"""A Hamiltonian move of one hyperplane's (ln r, beta), with every latent integrated out.

Pólya-gamma weights overstate the curvature of rows far from a hyperplane, so where classes are
nearly separable the Gibbs draw takes tiny steps. This move uses the true curvature instead. Each
slot learns a metric and a step size during warm-up, and both are frozen afterwards.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, weight, weights
from pbdn_pymc.ishm.kernels.design import (
    TILE_ROWS,
    Design,
    add_correlation,
    combine,
    copy,
    dot,
    filled,
    gram,
)
from pbdn_pymc.ishm.kernels.likelihood import (
    Observed,
    fill_information,
    fill_slopes,
    log_likelihood,
)
from pbdn_pymc.ishm.kernels.triangular import factorise, solve_lower, solve_upper
from pbdn_pymc.numerics.elementary import softplus_sigmoid

LEAST_EVENTS = 1.5
"""A hyperplane moves only if it explains this many events, both before and after the move."""

FIRST_STEP = 0.3
METRIC_EVERY = 4
"""During warm-up, a slot measures the curvature again after this many moves."""

LEAST_GAIN = 0.15
"""During warm-up, each new measurement has at least this share in the metric and the step size."""


class Adaptation(NamedTuple):
    """What each slot has learned. A position is ln r followed by beta.

    The metric is block diagonal, and ln r joins the first block of coefficients. Row v of a
    slot's matrix holds row v of the metric, from the first column of its block onward.
    """

    target_accept: float
    edges: np.ndarray  # (blocks + 1,): where each block of the position starts
    metric: np.ndarray  # (hyperplanes, position, largest block)
    factor: np.ndarray  # the same shape: the Cholesky factors of the blocks
    step: np.ndarray  # (hyperplanes,)
    age: np.ndarray  # (hyperplanes,): the number of moves learned from, or 0 if there is no metric


def make_tuning(design: Design, hyperplanes: int, target_accept: float) -> Adaptation:
    """Return the tuning of a chain that has learned nothing yet."""
    edges = np.append(0, design.edges[1:] + 1)
    shape = (hyperplanes, edges[-1], np.diff(edges).max())
    step, age = np.full(hyperplanes, FIRST_STEP), np.zeros(hyperplanes, np.int64)
    return Adaptation(float(target_accept), edges, np.zeros(shape), np.zeros(shape), step, age)


class Conditional(NamedTuple):
    """What the density of one hyperplane depends on, apart from the data."""

    shape: float  # r is Gamma(shape, rate c0)
    c0: float
    b: float
    alpha_shape: float
    others: np.ndarray  # (rows,): the rate that the other hyperplanes supply


@kernel
def _is_established(observed: Observed, r: float, soft: np.ndarray, rate: np.ndarray) -> bool:
    events, explained = observed.events, 0.0
    for i in range(observed.positives):
        explained += events[i] * (r * soft[i] / rate[i])
    return explained >= LEAST_EVENTS


@kernel
def log_prior(given: Conditional, at: np.ndarray) -> float:
    """Return the prior log-density of a position, up to a constant."""
    total = given.shape * at[0] - given.c0 * weight(at[0])
    for v in range(1, at.size):
        total -= (given.alpha_shape + 0.5) * math.log1p(at[v] * at[v] / (2.0 * given.b))
    return total


@kernel
def fill_gradient(
    columns: np.ndarray,
    observed: Observed,
    given: Conditional,
    at: np.ndarray,
    soft: np.ndarray,
    rate: np.ndarray,
    out: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """Write the log-density's gradient to `out`, and each row's softplus and rate there.

    `tiles` (2, TILE_ROWS) is working space.
    """
    r, by_r, power = weight(at[0]), -given.c0, 2.0 * given.alpha_shape + 1.0
    for v in range(1, at.size):
        out[v] = -power * at[v] / (2.0 * given.b + at[v] * at[v])
    margins, slopes = tiles[0], tiles[1]
    for start in range(0, soft.size, TILE_ROWS):
        size = min(TILE_ROWS, soft.size - start)
        psi, others = margins[:size], given.others[start:]
        own, total = soft[start:], rate[start : start + size]
        combine(columns, at[1:], start, psi)
        for i in range(size):
            own[i], psi[i] = softplus_sigmoid(psi[i])
            total[i] = others[i] + r * own[i]
        fill_slopes(observed, start, total, slopes)
        for i in range(size):
            by_r += slopes[i] * own[i]
            psi[i] *= r * slopes[i]
        add_correlation(columns, psi, start, out[1:])
    out[0] = given.shape + r * by_r


@kernel
def _learn_metric(
    design: Design,
    observed: Observed,
    given: Conditional,
    at: np.ndarray,
    soft: np.ndarray,
    rate: np.ndarray,
    tuning: Adaptation,
    k: int,
) -> bool:
    """Blend the Fisher information at a position into slot k's metric. Say if it factorises."""
    r, metric, factor = weight(at[0]), tuning.metric[k], tuning.factor[k]
    omega, mixed, first_column = np.empty(soft.size), np.empty(soft.size), filled(at.size, 0.0)
    first_column[0] = 1.0 + given.c0 * r + fill_information(observed, rate, r, soft, omega, mixed)
    add_correlation(design.columns, mixed, 0, first_column[1:])
    share = max(1.0 / (1 + tuning.age[k] // METRIC_EVERY), LEAST_GAIN)
    for v in range(tuning.edges[1]):
        metric[v, 0] += share * (first_column[v] - metric[v, 0])
    for block in range(design.edges.size - 1):
        start, stop = design.edges[block], design.edges[block + 1]
        fisher, offset = gram(design, omega, start, stop), 1 if block == 0 else 0
        for v in range(stop - start):
            row = start + v + 1
            fisher[v, v] += (2.0 * given.alpha_shape + 1.0) / (2.0 * given.b + at[row] * at[row])
            for w in range(v + 1):
                metric[row, offset + w] += share * (fisher[v, w] - metric[row, offset + w])
    for v in range(at.size):
        copy(metric[v], factor[v])
    for block in range(tuning.edges.size - 1):
        if not factorise(factor[tuning.edges[block] : tuning.edges[block + 1]]):
            return False
    return True


@kernel
def _whiten(edges: np.ndarray, factor: np.ndarray, gradient: np.ndarray) -> None:
    """Take a gradient to the coordinates in which the metric is the identity."""
    for block in range(edges.size - 1):
        solve_lower(factor[edges[block] :], gradient[edges[block] : edges[block + 1]])


@kernel
def _to_velocity(edges: np.ndarray, factor: np.ndarray, momentum: np.ndarray) -> None:
    """Take a momentum in those coordinates back to a change of position."""
    for block in range(edges.size - 1):
        solve_upper(factor[edges[block] :], momentum[edges[block] : edges[block + 1]])


@kernel
def hamiltonian_moves(
    rng: Generator,
    design: Design,
    observed: Observed,
    chain: Chain,
    prior: Hyperprior,
    tuning: Adaptation,
    leapfrogs: int,
    learn: bool,
) -> None:
    """Move each established hyperplane in turn. The move is exact when `learn` is off."""
    size, rows, edges = chain.beta.shape[1] + 1, chain.soft.shape[1], tuning.edges
    at, momentum, work = np.empty(size), np.empty(size), np.empty(size)
    rate, others, new_soft, new_rate = (
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
    )
    combine(chain.soft, weights(chain.log_r), 0, rate)
    fit, tiles = log_likelihood(observed, rate), np.empty((2, TILE_ROWS))
    for k in range(chain.b.size):
        r, soft, factor = weight(chain.log_r[k]), chain.soft[k], tuning.factor[k]
        ready = (learn or tuning.age[k] > 0) and _is_established(observed, r, soft, rate)
        shape = chain.gamma0[0] / chain.b.size
        given = Conditional(shape, chain.c0[0], chain.b[k], prior.alpha_shape, others)
        at[0] = chain.log_r[k]
        copy(chain.beta[k], at[1:])
        if ready and learn and tuning.age[k] % METRIC_EVERY == 0:
            ready = _learn_metric(design, observed, given, at, soft, rate, tuning, k)
        if not ready:
            if learn:
                tuning.age[k], tuning.step[k] = 0, FIRST_STEP
            continue

        for i in range(rows):
            others[i] = max(rate[i] - r * soft[i], 0.0)
        for v in range(size):
            momentum[v] = rng.standard_normal()
        before = fit + log_prior(given, at) - 0.5 * dot(momentum, momentum)
        step, kinetic = tuning.step[k] * math.exp(rng.random() - 0.5), 0.0
        for leap in range(leapfrogs + 1):
            fill_gradient(design.columns, observed, given, at, new_soft, new_rate, work, tiles)
            _whiten(edges, factor, work)
            for v in range(size):
                momentum[v] += (step if 0 < leap < leapfrogs else 0.5 * step) * work[v]
            kinetic = 0.5 * dot(momentum, momentum)
            if leap == leapfrogs or not math.isfinite(kinetic):
                break
            copy(momentum, work)
            _to_velocity(edges, factor, work)
            for v in range(size):
                at[v] += step * work[v]
        new_fit = log_likelihood(observed, new_rate)
        change = new_fit + log_prior(given, at) - kinetic - before
        acceptance = math.exp(min(change, 0.0)) if math.isfinite(change) else 0.0

        r = weight(at[0])
        if rng.random() < acceptance and _is_established(observed, r, new_soft, new_rate):
            chain.log_r[k], fit = at[0], new_fit
            copy(at[1:], chain.beta[k])
            copy(new_soft, soft)
            copy(new_rate, rate)
        if learn:
            tuning.age[k] += 1
            gain = max(1.0 / math.sqrt(tuning.age[k]), LEAST_GAIN)
            growth = math.exp(gain * (acceptance - tuning.target_accept))
            tuning.step[k] = min(tuning.step[k] * growth, 1.0)
