"""One iSHM of a fitted classifier as an ArviZ result."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from arviz_base import from_dict

from pbdn_pymc.diagnosis.relabelling import end_to_end
from pbdn_pymc.network.layers import unscaled
from pbdn_pymc.network.machine import Posterior, log_likelihood, probability
from pbdn_pymc.network.rows import Scaling, chunks
from pbdn_pymc.tables.names import unused_name

MAX_POINTWISE = 2 * 10**8
"""The most numbers, draws x rows, in a log-likelihood group."""

TIE_BREAK = 1e-10
"""A sure row's log-likelihood rounds to 0 in every draw, and `az.loo` refuses a tail of ties."""

_DIMS = {
    "r": ["hyperplane"],
    "beta": ["hyperplane", "coefficient"],
    "X": ["row", "feature"],
    "y": ["row"],
}


def as_idata(
    posterior: Posterior,
    scaling: Scaling,
    names: Sequence[str],
    inputs: np.ndarray | None,
    y: np.ndarray | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return the draws in the units of `inputs` (rows, names), which are not standardised.

    Inputs add the posterior predictive. Boolean y (rows,) then adds the log-likelihood.
    """
    r = np.exp(posterior.log_r)
    free = {"gamma0": posterior.gamma0.copy(), "c0": posterior.c0.copy()}
    groups = {
        "posterior": {"r": r, "beta": unscaled(posterior.beta, scaling)}
        | {name: draws for name, draws in free.items() if np.ptp(draws) > 0},
        "sample_stats": {"active_hyperplanes": posterior.active_hyperplanes.copy()},
    }
    if inputs is not None:
        rates = _rates(r, posterior.beta, scaling.apply(inputs))
        groups["constant_data"] = {"X": inputs.copy()}
        fired = rng.random(rates.shape) < probability(rates)
        groups["posterior_predictive"] = {"y": fired.astype(np.int64)}
        if y is not None:
            groups["observed_data"] = {"y": y.astype(np.int64)}
            jitter = TIE_BREAK * rng.random(rates.shape)
            groups["log_likelihood"] = {"y": log_likelihood(rates, y) - jitter}
    intercept = unused_name("intercept", names)
    coords = {"coefficient": [intercept, *names], "feature": list(names)}
    return from_dict(groups, sample_dims=["chain", "draw"], coords=coords, dims=_DIMS)


def _rates(r: np.ndarray, beta: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return lambda (chains, draws, rows)."""
    draws = end_to_end(r, beta)
    rates = np.concatenate([draws.rates(inputs[part]) for part in chunks(len(inputs), r.size)])
    return rates.T.reshape(*r.shape[:2], -1)
