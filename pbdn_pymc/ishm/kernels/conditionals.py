"""The conditionals that both sweeps share. Every gamma is (shape, rate)."""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, Movable
from pbdn_pymc.ishm.kernels.design import Design, add_combination, add_correlation, filled, gram
from pbdn_pymc.ishm.kernels.triangular import factorise, solve_lower, solve_upper
from pbdn_pymc.ishm.kernels.variates import crt, gamma, log_gamma

# A gamma of small shape can underflow to zero, but the trace has to hold its logarithm.
_TINY = 1e-250


@kernel
def draw_precisions(
    rng: Generator, beta: np.ndarray, b: float, prior: Hyperprior, floor: float
) -> np.ndarray:
    """Draw alpha, the precision of each of a hyperplane's coefficients."""
    alpha = np.empty(beta.size)
    for v in range(beta.size):
        alpha[v] = max(gamma(rng, prior.alpha_shape + 0.5, b + 0.5 * beta[v] * beta[v]), floor)
    return alpha


@kernel
def draw_b(rng: Generator, alpha: np.ndarray, prior: Hyperprior) -> float:
    """Draw the rate of a hyperplane's precisions."""
    rate = prior.b_rate
    for v in range(alpha.size):
        rate += alpha[v]
    return max(gamma(rng, prior.b_shape + prior.alpha_shape * alpha.size, rate), _TINY)


@kernel
def draw_coefficients(
    rng: Generator,
    design: Design,
    alpha: np.ndarray,
    omega: np.ndarray,
    kappa: np.ndarray,
    correlation: float,
    beta: np.ndarray,
    psi: np.ndarray,
) -> None:
    """Update beta, and psi = X beta, under Normal(P⁻¹ X' kappa, P⁻¹), a block at a time.

    The new point has the given correlation with the old: 0 is a plain Gibbs draw, and a
    negative value over-relaxes. Either leaves the normal invariant.
    """
    residual = np.empty(psi.size)
    for block in range(design.edges.size - 1):
        start, stop = design.edges[block], design.edges[block + 1]
        columns, move = design.columns[start:stop], filled(stop - start, 0.0)
        for i in range(psi.size):
            residual[i] = kappa[i] - omega[i] * psi[i]
        add_correlation(columns, residual, 0, move)
        precision = gram(design, omega, start, stop)
        for v in range(move.size):
            precision[v, v] += alpha[start + v]
            move[v] -= alpha[start + v] * beta[start + v]
        if not factorise(precision):
            continue  # whether this fails does not depend on the block's value, so it may stay
        solve_lower(precision, move)
        for v in range(move.size):
            noise = math.sqrt(1.0 - correlation * correlation) * rng.standard_normal()
            move[v] = (1.0 - correlation) * move[v] + noise
        solve_upper(precision, move)
        for v in range(move.size):
            beta[start + v] += move[v]
        add_combination(columns, move, 0, psi)


@kernel
def draw_gamma_process(
    rng: Generator,
    chain: Chain,
    slots: np.ndarray,
    tables: np.ndarray,
    exposure: np.ndarray,
    prior: Hyperprior,
    movable: Movable,
) -> None:
    """Draw gamma0 with r integrated out, then r, then c0, for the hyperplanes in `slots`."""
    c0 = chain.c0[0]
    if movable.gamma0:
        shape, rate = prior.gamma0_shape, prior.gamma0_rate
        for k in slots:
            shape += crt(rng, tables[k], chain.gamma0[0] / slots.size)
            rate += math.log1p(exposure[k] / c0) / slots.size
        chain.gamma0[0] = max(gamma(rng, shape, rate), _TINY)
    total = 0.0
    for k in slots:
        chain.log_r[k] = log_gamma(rng, chain.gamma0[0] / slots.size + tables[k], c0 + exposure[k])
        total += math.exp(chain.log_r[k])
    if movable.c0:
        shape = prior.c0_shape + chain.gamma0[0]
        chain.c0[0] = max(gamma(rng, shape, prior.c0_rate + total), _TINY)
