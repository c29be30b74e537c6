"""The paper's sweep, whose latent counts are part of the chain's state."""

import numpy as np
from numpy.random import Generator

from pbdn_pymc.kernels.chain import Chain, Hyperprior, Movable, weight
from pbdn_pymc.kernels.conditionals import (
    draw_b,
    draw_coefficients,
    draw_gamma_process,
    draw_precisions,
)
from pbdn_pymc.kernels.design import Design, combine
from pbdn_pymc.kernels.elementary import any_event, fill_softplus
from pbdn_pymc.kernels.jit import kernel
from pbdn_pymc.kernels.polya_gamma import fill_polya_gamma, polya_gamma_series
from pbdn_pymc.kernels.rng_pointer import Handle, generator
from pbdn_pymc.kernels.variates import crt, first_event_time, gamma

SERIES_SHAPE = 8.0
"""Above this shape an exact Pólya-gamma draw is slower than the moment-matched series."""

_MOST_COUNTS = 1e15  # floats hold whole numbers exactly up to here


@kernel
def draw_counts(rng: Generator, chain: Chain, slots: np.ndarray, counts: np.ndarray) -> None:
    """Redraw the counts (hyperplanes, positives) through their gamma rates theta.

    Poisson counts given that there is at least one are the first event, and the Poisson counts
    of the time left after it.
    """
    r, theta = np.empty(slots.size), np.empty(slots.size)
    for j in range(slots.size):
        r[j] = weight(chain.log_r[slots[j]])
    for i in range(counts.shape[1]):
        total = 0.0
        for j in range(slots.size):
            sigmoid = any_event(chain.soft[slots[j], i])
            drawn = gamma(rng, r[j] + counts[slots[j], i], 1.0) * sigmoid
            theta[j] = min(max(drawn, 1e-290), _MOST_COUNTS)
            total += theta[j]
        left, level, first = 1.0 - first_event_time(total, rng.random()), total * rng.random(), 0
        for j in range(slots.size):
            counts[slots[j], i] = rng.poisson(theta[j] * left)
            level -= theta[j]
            first += level > 0.0
        counts[slots[min(first, slots.size - 1)], i] += 1.0


@kernel
def _draw_polya_gamma_weights(
    rng: Generator, r: float, counts: np.ndarray, psi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    exact, omega, kappa = np.empty(psi.size), np.empty(psi.size), np.empty(psi.size)
    for i in range(psi.size):
        shape = r + (counts[i] if i < counts.size else 0.0)
        exact[i] = shape if shape <= SERIES_SHAPE else 0.0
    fill_polya_gamma(rng, exact, psi, omega, kappa)
    for i in range(psi.size):
        count = counts[i] if i < counts.size else 0.0
        kappa[i] = 0.5 * (count - r)
        if exact[i] == 0.0:
            omega[i] = polya_gamma_series(rng, count + r, psi[i])
    return omega, kappa


@kernel
def counts_sweep(
    handle: Handle,
    design: Design,
    chain: Chain,
    slots: np.ndarray,
    counts: np.ndarray,
    prior: Hyperprior,
    movable: Movable,
    precision_floor: float,
) -> int:
    """Update the hyperplanes in `slots` once, and return how many have counts."""
    rng = generator(handle)
    draw_counts(rng, chain, slots, counts)
    psi = np.empty(chain.soft.shape[1])
    tables, exposure, active = np.zeros(chain.b.size), np.zeros(chain.b.size), 0
    for k in slots:
        r = weight(chain.log_r[k])
        combine(design.columns, chain.beta[k], psi)
        alpha = draw_precisions(rng, chain.beta[k], chain.b[k], prior, precision_floor)
        if movable.b:
            chain.b[k] = draw_b(rng, alpha, prior)
        omega, kappa = _draw_polya_gamma_weights(rng, r, counts[k], psi)
        draw_coefficients(rng, design, alpha, omega, kappa, 0.0, chain.beta[k], psi)
        fill_softplus(psi, 1.0, chain.soft[k])
        for soft in chain.soft[k]:
            exposure[k] += soft
        for count in counts[k]:
            tables[k] += crt(rng, count, r)
        active += int(tables[k] > 0.0)
    draw_gamma_process(rng, chain, slots, tables, exposure, prior, movable)
    return active
