"""The paper's sweep, whose latent counts are part of the chain's state."""

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.backend.rng_pointer import Handle, generator
from pbdn_pymc.ishm.kernels.augmentation import time_of_copies
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, Movable, weight
from pbdn_pymc.ishm.kernels.conditionals import (
    draw_b,
    draw_coefficients,
    draw_gamma_process,
    draw_precisions,
)
from pbdn_pymc.ishm.kernels.design import Design, combine, dot, filled
from pbdn_pymc.ishm.kernels.likelihood import Observed
from pbdn_pymc.ishm.kernels.polya_gamma import fill_polya_gamma, polya_gamma_series
from pbdn_pymc.ishm.kernels.variates import crt, first_event_time, gamma, poisson
from pbdn_pymc.numerics.elementary import any_event, fill_softplus

SERIES_SHAPE = 8.0
"""Above this shape an exact Pólya-gamma draw is slower than the moment-matched series."""

_MOST_COUNTS = 1e15  # a float holds every whole number up to this


@kernel
def draw_counts(
    rng: Generator, chain: Chain, slots: np.ndarray, exposure: np.ndarray, counts: np.ndarray
) -> None:
    """Redraw the counts (hyperplanes, positives) through their gamma rates theta.

    A positive row has at least one event. So this draws its first event, and then plain Poisson
    counts for the time that is left.
    """
    r, theta = np.empty(slots.size), np.empty(slots.size)
    for j in range(slots.size):
        r[j] = weight(chain.log_r[slots[j]])
    for i in range(counts.shape[1]):
        total = 0.0
        for j in range(slots.size):
            sigmoid = any_event(chain.soft[slots[j], i])
            drawn = gamma(rng, exposure[i] * r[j] + counts[slots[j], i], 1.0) * sigmoid
            theta[j] = min(max(drawn, 1e-290), _MOST_COUNTS)
            total += theta[j]
        left, level, first = 1.0 - first_event_time(total, rng.random()), total * rng.random(), 0
        for j in range(slots.size):
            counts[slots[j], i] = poisson(rng, theta[j] * left)
            level -= theta[j]
            first += level > 0.0
        counts[slots[min(first, slots.size - 1)], i] += 1.0


@kernel
def _draw_polya_gamma_weights(
    rng: Generator, r: float, time: np.ndarray, counts: np.ndarray, psi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    exact, omega, kappa = np.empty(psi.size), np.empty(psi.size), np.empty(psi.size)
    for i in range(psi.size):
        shape = r * time[i] + (counts[i] if i < counts.size else 0.0)
        exact[i] = shape if shape <= SERIES_SHAPE else 0.0
    fill_polya_gamma(rng, exact, psi, omega)
    for i in range(psi.size):
        count = counts[i] if i < counts.size else 0.0
        kappa[i] = 0.5 * (count - r * time[i])
        if count + r * time[i] > SERIES_SHAPE:
            omega[i] = polya_gamma_series(rng, count + r * time[i], psi[i])
    return omega, kappa


@kernel
def counts_sweep(
    handle: Handle,
    design: Design,
    observed: Observed,
    chain: Chain,
    prior: Hyperprior,
    movable: Movable,
    slots: np.ndarray,
    counts: np.ndarray,
    precision_floor: float,
) -> int:
    """Update the hyperplanes in `slots` once, and return how many have counts.

    The observations are binary, and no positive row has a weight above 1.
    """
    rng, psi, time = generator(handle), np.empty(chain.soft.shape[1]), np.empty(chain.soft.shape[1])
    draw_counts(rng, chain, slots, observed.exposure, counts)
    for i in range(time.size):
        time[i] = observed.exposure[i] * (1.0 if i < observed.positives else observed.weights[i])
        if i < observed.positives and observed.weights[i] < 1.0:
            mean = 0.0
            for k in slots:
                mean += time[i] * weight(chain.log_r[k]) * chain.soft[k, i]
            time[i] *= 1.0 + time_of_copies(rng, mean, observed.weights[i])
    tables, exposure, active = filled(chain.b.size, 0.0), filled(chain.b.size, 0.0), 0
    for k in slots:
        r = weight(chain.log_r[k])
        combine(design.columns, chain.beta[k], 0, psi)
        alpha = draw_precisions(rng, chain.beta[k], chain.b[k], prior, precision_floor)
        if movable.b:
            chain.b[k] = draw_b(rng, alpha, prior)
        omega, kappa = _draw_polya_gamma_weights(rng, r, time, counts[k], psi)
        draw_coefficients(rng, design, alpha, omega, kappa, 0.0, chain.beta[k], psi)
        fill_softplus(psi, 1.0, chain.soft[k])
        exposure[k] = dot(time, chain.soft[k])
        for i in range(counts.shape[1]):
            tables[k] += crt(rng, counts[k, i], observed.exposure[i] * r)
        active += int(tables[k] > 0.0)
    draw_gamma_process(rng, chain, slots, tables, exposure, prior, movable)
    return active
