"""A Metropolis move in which two hyperplanes share out their expected events afresh.

Where hyperplanes overlap, the data fix their total rate but not who supplies it. The events then
pass from one to another by a slow random walk. This move passes many of them at once, and so also
starts and ends hyperplanes.
"""

import math

import numpy as np

from pbdn_pymc.kernels.chain import Chain, weights
from pbdn_pymc.kernels.design import add_correlation, combine, copy, filled
from pbdn_pymc.kernels.jit import kernel
from pbdn_pymc.kernels.likelihood import Observed, log_likelihood
from pbdn_pymc.kernels.rng_pointer import Handle, generator
from pbdn_pymc.kernels.variates import log_gamma

PROPOSALS = 100
LEAST_CHANGE, MOST_CHANGE = 0.02, 0.9
"""A change of share outside these limits is useless or hopeless, and is refused unseen."""


@kernel
def trade_weights(handle: Handle, observed: Observed, chain: Chain) -> None:
    """Propose shares from their prior, for pairs of which one is picked by its expected events."""
    rng, size, r, soft = generator(handle), chain.b.size, weights(chain.log_r), chain.soft
    rate, proposed = np.empty(soft.shape[1]), np.empty(soft.shape[1])
    reach, total = filled(size, 1e-100), 0.0  # r times its reach is a hyperplane's expected events
    add_correlation(soft, observed.exposure, 0, reach)
    for k in range(size):
        total += r[k] * reach[k]
    combine(soft, r, 0, rate)
    fit, shape = log_likelihood(observed, rate), chain.gamma0[0] / size
    for _ in range(PROPOSALS):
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
