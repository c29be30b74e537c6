"""The first-event sweep.

A row is positive when a Poisson process of rate lambda has an event before time 1. Given the
time t of that first event and the hyperplane z that caused it, hyperplanes are independent.
"""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.kernels.chain import Chain, Hyperprior, Movable, weight, weights
from pbdn_pymc.kernels.conditionals import (
    draw_b,
    draw_coefficients,
    draw_gamma_process,
    draw_precisions,
)
from pbdn_pymc.kernels.design import Design, combine, copy, correlate, dot
from pbdn_pymc.kernels.elementary import any_event, fill_softplus, log
from pbdn_pymc.kernels.jit import kernel
from pbdn_pymc.kernels.polya_gamma import fill_polya_gamma
from pbdn_pymc.kernels.rng_pointer import Handle, generator
from pbdn_pymc.kernels.variates import first_event_time, gamma, new_stream, uniform_at

OVER_RELAXATION = -0.8
SCALE_STEP = 0.5
RENEWAL_SHARE = 0.25
"""The share of idle hyperplanes renewed in a sweep; the rest cost almost nothing."""

HEAVY_WEIGHT = 20.0
"""Pólya-gamma draws take time in proportion to r, so above this they are made less often."""

_HUGE = 1e100


@kernel
def draw_first_events(
    rng: Generator, design: Design, chain: Chain
) -> tuple[np.ndarray, np.ndarray]:
    """Draw t (rows,), which is 1 on negative rows, and z (positives,)."""
    r, stream = weights(chain.log_r), new_stream(rng)
    time, cause = np.ones(chain.soft.shape[1]), np.zeros(design.positives, np.int64)
    level = np.empty(design.positives)
    combine(chain.soft, r, level)
    for i in range(level.size):
        time[i] = first_event_time(level[i], uniform_at(stream, 2 * i))
        level[i] *= uniform_at(stream, 2 * i + 1)
    for k in range(r.size - 1):
        r_k, soft = r[k], chain.soft[k]
        for i in range(level.size):
            level[i] -= r_k * soft[i]
            cause[i] += level[i] > 0.0
    return time, cause


@kernel
def _rows_of(cause: np.ndarray, k: int) -> np.ndarray:
    rows, count = np.empty(cause.size, np.int64), 0
    for i in range(cause.size):
        rows[count] = i
        count += cause[i] == k
    return rows[:count]


@kernel
def _draw_polya_gamma_weights(
    rng: Generator, r: float, time: np.ndarray, rows: np.ndarray, psi: np.ndarray, soft: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw (omega, kappa) for a hyperplane whose events fell on `rows`."""
    omega, kappa, scratch = np.empty(psi.size), np.empty(psi.size), np.empty(psi.size)
    for i in range(psi.size):
        kappa[i] = r * time[i]
    fill_polya_gamma(rng, kappa, psi, omega, scratch)
    for i in range(psi.size):
        kappa[i] *= -0.5
    # softplus(psi) is the integral of sigmoid(d) up to psi, so each event has a level d.
    level, extra, stream = np.empty(rows.size), np.empty(rows.size), new_stream(rng)
    for j in range(rows.size):
        level[j] = soft[rows[j]]
    for j in range(rows.size):
        area = level[j] * uniform_at(stream, j)
        level[j] = area + log(any_event(area))
    fill_polya_gamma(rng, np.ones(rows.size), level, extra, scratch)
    for j in range(rows.size):
        omega[rows[j]] += extra[j]
        kappa[rows[j]] += 0.5 + extra[j] * (psi[rows[j]] - level[j])
    return omega, kappa


@kernel
def _log_likelihood(
    chain: Chain, k: int, soft: np.ndarray, time: np.ndarray, rows: np.ndarray, collapse: bool
) -> float:
    """Return hyperplane k's log-likelihood given (t, z); `collapse` integrates its r out."""
    events = 0.0
    for j in range(rows.size):
        events += log(soft[rows[j]])
    exposure = dot(time, soft)
    if collapse:
        shape = chain.gamma0[0] / chain.b.size + rows.size
        return events - shape * math.log(chain.c0[0] + exposure)
    return events - weight(chain.log_r[k]) * exposure


@kernel
def _rescale(
    rng: Generator,
    chain: Chain,
    k: int,
    psi: np.ndarray,
    time: np.ndarray,
    rows: np.ndarray,
    prior: Hyperprior,
    collapse: bool,
) -> None:
    """Propose (beta, b) -> (s beta, s² b) twice, with the precisions integrated out."""
    soft, scale = np.empty(psi.size), 1.0
    current = _log_likelihood(chain, k, chain.soft[k], time, rows, collapse)
    for _ in range(2):
        log_s = SCALE_STEP * rng.standard_normal()
        s = math.exp(log_s)
        fill_softplus(psi, scale * s, soft)
        proposed = _log_likelihood(chain, k, soft, time, rows, collapse)
        prior_change = 2.0 * prior.b_shape * log_s - prior.b_rate * chain.b[k] * (s * s - 1.0)
        if proposed - current + prior_change > -rng.standard_exponential():
            scale, current = scale * s, proposed
            chain.b[k] *= s * s
            copy(soft, chain.soft[k])
    for v in range(chain.beta.shape[1]):
        chain.beta[k, v] *= scale


@kernel
def _renew(
    rng: Generator,
    design: Design,
    chain: Chain,
    k: int,
    time: np.ndarray,
    prior: Hyperprior,
    movable: Movable,
    collapse: bool,
) -> None:
    """Propose a hyperplane without events afresh from the prior."""
    b = gamma(rng, prior.b_shape, prior.b_rate) if movable.b else chain.b[k]
    beta = np.empty(chain.beta.shape[1])
    for v in range(beta.size):
        beta[v] = rng.standard_normal() / math.sqrt(gamma(rng, prior.alpha_shape, b))
        if not 0.0 < abs(beta[v]) < _HUGE:
            return
    psi, soft, rows = np.empty(time.size), np.empty(time.size), np.empty(0, np.int64)
    combine(design.columns, beta, psi)
    fill_softplus(psi, 1.0, soft)
    current = _log_likelihood(chain, k, chain.soft[k], time, rows, collapse)
    proposed = _log_likelihood(chain, k, soft, time, rows, collapse)
    if proposed - current > -rng.standard_exponential():
        chain.b[k] = b
        copy(beta, chain.beta[k])
        copy(soft, chain.soft[k])


@kernel
def update_hyperplanes(
    rng: Generator,
    design: Design,
    chain: Chain,
    time: np.ndarray,
    cause: np.ndarray,
    prior: Hyperprior,
    movable: Movable,
) -> None:
    """Update each (beta, b) given (t, z). If r is movable, the caller must redraw it next."""
    psi = np.empty(time.size)
    for k in range(chain.b.size):
        rows, r = _rows_of(cause, k), weight(chain.log_r[k])
        if rows.size == 0:
            if rng.random() < RENEWAL_SHARE:
                _renew(rng, design, chain, k, time, prior, movable, movable.r)
            continue
        combine(design.columns, chain.beta[k], psi)
        alpha = draw_precisions(rng, chain.beta[k], chain.b[k], prior, 0.0)
        if movable.b:
            chain.b[k] = draw_b(rng, alpha, prior)
        if rng.random() * r < HEAVY_WEIGHT:
            omega, kappa = _draw_polya_gamma_weights(rng, r, time, rows, psi, chain.soft[k])
            draw_coefficients(rng, design, alpha, omega, kappa, OVER_RELAXATION, chain.beta[k], psi)
            fill_softplus(psi, 1.0, chain.soft[k])
        if movable.b:
            _rescale(rng, chain, k, psi, time, rows, prior, movable.r)


@kernel
def first_event_sweep(
    handle: Handle, design: Design, chain: Chain, prior: Hyperprior, movable: Movable
) -> int:
    """Update the movable variables once, and return how many hyperplanes had events."""
    rng = generator(handle)
    time, cause = draw_first_events(rng, design, chain)
    size = chain.b.size
    events, active = np.zeros(size), 0
    for k in cause:
        active += events[k] == 0.0
        events[k] += 1.0
    if movable.beta:
        update_hyperplanes(rng, design, chain, time, cause, prior, movable)
    if movable.r:
        exposure = np.empty(size)
        correlate(chain.soft, time, exposure)
        draw_gamma_process(rng, chain, np.arange(size), events, exposure, prior, movable)
    return active
