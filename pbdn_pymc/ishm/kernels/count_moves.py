"""Two Metropolis moves for counts. Both keep the expected number of events, and need no tuning.

Where hyperplanes overlap, the data fix their total rate but not who supplies it, and events pass
from one to another only by a slow random walk. A trade passes many at once, and so also starts and
ends hyperplanes. A hyperplane that starts after warm-up has no metric for the Hamiltonian move,
and its many events pin it in the sweep, so a turn moves its coefficients with no latents at all.
"""

import math

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.backend.rng_pointer import Handle, generator
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, weight, weights
from pbdn_pymc.ishm.kernels.design import add_correlation, combine, copy, dot, filled
from pbdn_pymc.ishm.kernels.likelihood import NEGATIVE_BINOMIAL, Observed, log_likelihood
from pbdn_pymc.ishm.kernels.variates import log_gamma
from pbdn_pymc.numerics.elementary import fill_softplus

TRADES = 100
LEAST_CHANGE, MOST_CHANGE = 0.02, 0.9
"""A change of share outside these limits is useless or hopeless, and is refused unseen."""

TURNS = 8
LEAST_SHARE = 0.005
"""A hyperplane with a smaller share of the expected events is not turned."""


@kernel
def _trade(rng: Generator, observed: Observed, chain: Chain) -> None:
    """Propose shares from their prior, for pairs of which one is picked by its expected events."""
    size, r, soft = chain.b.size, weights(chain.log_r), chain.soft
    rate, proposed = np.empty(soft.shape[1]), np.empty(soft.shape[1])
    reach, total = filled(size, 1e-100), 0.0  # r times its reach is a hyperplane's expected events
    add_correlation(soft, observed.exposure, 0, reach)
    for k in range(size):
        total += r[k] * reach[k]
    combine(soft, r, 0, rate)
    fit, shape = log_likelihood(observed, rate), chain.gamma0[0] / size
    for _ in range(TRADES):
        # The chance of a pair depends only on its total, which the move keeps.
        j, k, level = 0, int(size * rng.random()), total * rng.random() - r[0] * reach[0]
        while level > 0.0 and j < size - 1:
            j += 1
            level -= r[j] * reach[j]
        odds = log_gamma(rng, shape, 1.0) - log_gamma(rng, shape, 1.0)
        both, share = r[j] * reach[j] + r[k] * reach[k], 1.0 / (1.0 + math.exp(-odds))
        if j == k or not LEAST_CHANGE < abs(share - r[k] * reach[k] / both) < MOST_CHANGE:
            continue
        log_unit = math.log(both) - math.log1p(math.exp(-abs(odds)))
        log_j = log_unit - max(odds, 0.0) - math.log(reach[j])
        log_k = log_unit - max(-odds, 0.0) - math.log(reach[k])
        more_j, more_k = math.exp(log_j) - r[j], math.exp(log_k) - r[k]
        for i in range(rate.size):
            proposed[i] = max(rate[i] + more_j * soft[j, i] + more_k * soft[k, i], 1e-200)
        new_fit = log_likelihood(observed, proposed)
        if new_fit - fit - chain.c0[0] * (more_j + more_k) > -rng.standard_exponential():
            chain.log_r[j], chain.log_r[k], fit = log_j, log_k, new_fit
            r[j], r[k] = math.exp(log_j), math.exp(log_k)
            copy(proposed, rate)


@kernel
def _turn(
    rng: Generator, columns: np.ndarray, observed: Observed, chain: Chain, prior: Hyperprior
) -> None:
    """Propose nearby coefficients for each hyperplane, with r scaled to keep its events."""
    rows, y, alpha = chain.soft.shape[1], observed.events, observed.dispersion
    rate, proposed, psi, soft = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    combine(chain.soft, weights(chain.log_r), 0, rate)
    fit, total = log_likelihood(observed, rate), dot(rate, observed.exposure)
    information, beta = 1.0, np.empty(chain.beta.shape[1])  # the data's, about the log of the mean
    for i in range(rows):
        information += y[i] / (1.0 + (observed.family == NEGATIVE_BINOMIAL) * y[i] / alpha[i])
    for k in range(chain.b.size):
        events, b = weight(chain.log_r[k]) * dot(chain.soft[k], observed.exposure), chain.b[k]
        if not events > LEAST_SHARE * total:
            continue
        # The step depends only on what the move keeps, so the proposal is symmetric.
        typical = math.sqrt(b) * min(2.0 * total / (events * math.sqrt(information)), 0.5)
        for _ in range(TURNS):
            step, change = typical * math.exp(0.5 * rng.standard_normal()), 0.0
            for v in range(beta.size):
                old = chain.beta[k, v]
                beta[v] = old + step * rng.standard_normal()
                ratio = (2.0 * b + old * old) / (2.0 * b + beta[v] * beta[v])
                change += (prior.alpha_shape + 0.5) * math.log(ratio)
            combine(columns, beta, 0, psi)
            fill_softplus(psi, 1.0, soft)
            r, new_r = weight(chain.log_r[k]), events / dot(soft, observed.exposure)
            for i in range(rows):
                proposed[i] = max(rate[i] - r * chain.soft[k, i], 0.0) + new_r * soft[i]
            new_fit = log_likelihood(observed, proposed)
            change += chain.gamma0[0] / chain.b.size * math.log(new_r / r)
            if change + new_fit - fit - chain.c0[0] * (new_r - r) > -rng.standard_exponential():
                chain.log_r[k], fit = math.log(new_r), new_fit
                copy(beta, chain.beta[k])
                copy(soft, chain.soft[k])
                copy(proposed, rate)


@kernel
def trade_and_turn(
    handle: Handle, columns: np.ndarray, observed: Observed, chain: Chain, prior: Hyperprior
) -> None:
    """Make both moves. Both r and beta must be movable."""
    rng = generator(handle)
    _trade(rng, observed, chain)
    _turn(rng, columns, observed, chain, prior)
