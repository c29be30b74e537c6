"""The first-event sweep: draw the events, then each hyperplane, then the gamma process."""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.backend.rng_pointer import Handle, generator
from pbdn_pymc.ishm.kernels.augmentation import draw_events, events_of
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, Movable, weight, weights
from pbdn_pymc.ishm.kernels.conditionals import (
    draw_b,
    draw_coefficients,
    draw_gamma_process,
    draw_precisions,
)
from pbdn_pymc.ishm.kernels.design import Design, add_correlation, combine, copy, dot, filled
from pbdn_pymc.ishm.kernels.hamiltonian import Adaptation, hamiltonian_moves
from pbdn_pymc.ishm.kernels.likelihood import Observed
from pbdn_pymc.ishm.kernels.polya_gamma import fill_polya_gamma
from pbdn_pymc.ishm.kernels.variates import gamma, new_stream, uniform_at
from pbdn_pymc.numerics.elementary import any_event, fill_softplus, log

OVER_RELAXATION = -0.8
SCALE_STEP = 0.5
RENEWAL_SHARE = 0.25
"""The share of idle hyperplanes that a sweep proposes afresh. The others cost almost nothing."""

HEAVY_LOAD = 20.0
"""Pólya-gamma draws take time in proportion to a hyperplane's load, which grows with its events
and with r times the sum of t. Above this load for each row, a Metropolis move often stands in."""

_STALLING_LOAD = 1e6  # above this and the heavy load, it always does
_EVENT_LOAD = 5.0
_HUGE = 1e100

type Given = tuple[np.ndarray, np.ndarray, np.ndarray]
"""What one hyperplane sees of the data: t (rows,), and the rows and counts of its events."""


@kernel
def _draw_polya_gamma_weights(
    rng: Generator, r: float, given: Given, total: float, psi: np.ndarray, soft: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw (omega, kappa) for a hyperplane with `total` events."""
    time, rows, counts = given
    omega, kappa = np.empty(psi.size), np.empty(psi.size)
    for i in range(psi.size):
        kappa[i] = r * time[i]
    fill_polya_gamma(rng, kappa, psi, omega)
    for i in range(psi.size):
        kappa[i] *= -0.5
    # softplus(psi) is the integral of sigmoid(d) up to psi, so each event has a level d.
    size, stream, used = int(total), new_stream(rng), 0
    row, level, extra = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for j in range(rows.size):
        for _ in range(int(counts[j])):
            row[used], level[used] = rows[j], soft[rows[j]]
            used += 1
    for j in range(size):
        area = level[j] * uniform_at(stream, j)
        level[j] = area + log(any_event(area))
    fill_polya_gamma(rng, filled(size, 1.0), level, extra)
    for j in range(size):
        omega[row[j]] += extra[j]
        kappa[row[j]] += 0.5 + extra[j] * (psi[row[j]] - level[j])
    return omega, kappa


@kernel
def _log_likelihood(chain: Chain, k: int, soft: np.ndarray, given: Given, collapse: bool) -> float:
    """Return hyperplane k's log-likelihood given the events. `collapse` integrates its r out."""
    time, rows, counts = given
    events, shape = 0.0, chain.gamma0[0] / chain.b.size
    for j in range(rows.size):
        events += counts[j] * log(soft[rows[j]])
        shape += counts[j]
    exposure = dot(time, soft)
    if collapse:
        return events - shape * math.log(chain.c0[0] + exposure)
    return events - weight(chain.log_r[k]) * exposure


@kernel
def _consider(
    rng: Generator,
    columns: np.ndarray,
    chain: Chain,
    k: int,
    beta: np.ndarray,
    prior_change: float,
    given: Given,
    collapse: bool,
) -> bool:
    """Move hyperplane k to `beta` if Metropolis's rule accepts, and say whether it did."""
    psi, soft = np.empty(columns.shape[1]), np.empty(columns.shape[1])
    combine(columns, beta, 0, psi)
    fill_softplus(psi, 1.0, soft)
    change = _log_likelihood(chain, k, soft, given, collapse) + prior_change
    change -= _log_likelihood(chain, k, chain.soft[k], given, collapse)
    accepted = change > -rng.standard_exponential()
    if accepted:
        copy(beta, chain.beta[k])
        copy(soft, chain.soft[k])
    return accepted


@kernel
def _rescale(
    rng: Generator,
    chain: Chain,
    k: int,
    psi: np.ndarray,
    given: Given,
    prior: Hyperprior,
    collapse: bool,
) -> None:
    """Propose (beta, b) -> (s beta, s² b) twice, with the precisions integrated out."""
    soft, scale = np.empty(psi.size), 1.0
    current = _log_likelihood(chain, k, chain.soft[k], given, collapse)
    for _ in range(2):
        log_s = SCALE_STEP * rng.standard_normal()
        s = math.exp(log_s)
        fill_softplus(psi, scale * s, soft)
        proposed = _log_likelihood(chain, k, soft, given, collapse)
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
    columns: np.ndarray,
    chain: Chain,
    k: int,
    given: Given,
    prior: Hyperprior,
    movable: Movable,
) -> None:
    """Propose a hyperplane without events afresh from the prior."""
    b = gamma(rng, prior.b_shape, prior.b_rate) if movable.b else chain.b[k]
    beta = np.empty(chain.beta.shape[1])
    for v in range(beta.size):
        beta[v] = rng.standard_normal() / math.sqrt(gamma(rng, prior.alpha_shape, b))
        if not 0.0 < abs(beta[v]) < _HUGE:
            return
    if _consider(rng, columns, chain, k, beta, 0.0, given, movable.r):
        chain.b[k] = b


@kernel
def _update(
    rng: Generator,
    design: Design,
    chain: Chain,
    k: int,
    given: Given,
    total: float,
    load: float,
    prior: Hyperprior,
    movable: Movable,
) -> None:
    """Update a hyperplane that has `total` events."""
    beta, psi = chain.beta[k], np.empty(design.columns.shape[1])
    alpha, heavy = draw_precisions(rng, beta, chain.b[k], prior, 0.0), HEAVY_LOAD * psi.size
    if movable.b:
        chain.b[k] = draw_b(rng, alpha, prior)
    if rng.random() * load < heavy and load < heavy + _STALLING_LOAD:
        combine(design.columns, beta, 0, psi)
        r = weight(chain.log_r[k])
        omega, kappa = _draw_polya_gamma_weights(rng, r, given, total, psi, chain.soft[k])
        draw_coefficients(rng, design, alpha, omega, kappa, OVER_RELAXATION, beta, psi)
        fill_softplus(psi, 1.0, chain.soft[k])
    else:
        step = math.exp(rng.standard_normal()) / math.sqrt(total * beta.size)
        proposal, prior_change = np.empty(beta.size), 0.0
        for v in range(beta.size):
            proposal[v] = beta[v] + step * rng.standard_normal()
            prior_change += 0.5 * alpha[v] * (beta[v] * beta[v] - proposal[v] * proposal[v])
        _consider(rng, design.columns, chain, k, proposal, prior_change, given, movable.r)
        combine(design.columns, beta, 0, psi)
    if movable.b:
        _rescale(rng, chain, k, psi, given, prior, movable.r)


@kernel
def first_event_sweep(
    handle: Handle,
    design: Design,
    observed: Observed,
    chain: Chain,
    prior: Hyperprior,
    movable: Movable,
    tuning: Adaptation,
    leapfrogs: int,
    learn: bool,
    with_events: bool,
) -> int:
    """Update the movable variables once, and return how many hyperplanes had events.

    With `leapfrogs` above 0, the Hamiltonian move comes first, and without `with_events` it is
    the only move. If r is movable, the Metropolis moves integrate it out, which is valid because
    the sweep ends by drawing it again.
    """
    rng, size = generator(handle), chain.b.size
    if leapfrogs:
        hamiltonian_moves(rng, design, observed, chain, prior, tuning, leapfrogs, learn)
    if not with_events:
        return 0
    r = weights(chain.log_r)
    time, events = draw_events(rng, observed, r, chain.soft)
    totals, exposure, slots = filled(size, 0.0), filled(size, 0.0), np.empty(size, np.int64)
    for j in range(events.row.size):
        totals[events.cause[j]] += events.number[j]
    total_time, active = 0.0, 0
    for i in range(time.size):
        total_time += time[i]
    for k in range(size):
        if movable.beta and totals[k] > 0.0:
            rows, counts = events_of(events, k)
            load = _EVENT_LOAD * totals[k] + r[k] * total_time
            _update(rng, design, chain, k, (time, rows, counts), totals[k], load, prior, movable)
        elif movable.beta and rng.random() < RENEWAL_SHARE:
            given = (time, events.row[:0], events.number[:0])
            _renew(rng, design.columns, chain, k, given, prior, movable)
        slots[k] = k
        active += totals[k] > 0.0
    if movable.r:
        add_correlation(chain.soft, time, 0, exposure)
        draw_gamma_process(rng, chain, slots, totals, exposure, prior, movable)
    return active
