"""The draws of a fitted estimator as ArviZ results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import from_dict

from pbdn_pymc.diagnosis.fit_warnings import joint_predictions
from pbdn_pymc.diagnosis.relabelling import end_to_end, probe_rows
from pbdn_pymc.network.joint import JointPosterior
from pbdn_pymc.network.joint_heads import CLASSES
from pbdn_pymc.network.layers import unscaled
from pbdn_pymc.network.machine import Posterior, log_likelihood, probability
from pbdn_pymc.network.rows import Matrix, Scaling, chunks
from pbdn_pymc.tables.names import unused_name

MAX_POINTWISE = 2 * 10**8
"""The most numbers, draws x rows, in one group of a result."""

TIE_BREAK = 1e-10
"""A sure row's log-likelihood rounds to 0 in every draw, and `az.loo` refuses a tail of ties."""

_DIMS = {
    "r": ["hyperplane"],
    "beta": ["hyperplane", "coefficient"],
    "X": ["row", "feature"],
    "y": ["row"],
    "probability": ["probe"],
    "mean": ["probe"],
    "relevance": ["feature"],
    "unit_weight": ["unit"],
    "log_scale": ["scale"],
    "raw": ["weight"],
}


def check_pointwise(cells: int) -> None:
    """Refuse to make an array of draws x rows that has more than `MAX_POINTWISE` numbers."""
    if cells > MAX_POINTWISE:
        raise ValueError(
            f"These rows would need {cells:,} numbers in a group, and the limit is "
            f"{MAX_POINTWISE:,}. Pass fewer rows."
        )


def labelled_draws(
    draws: np.ndarray, chains: int, rows: pd.Index | None, classes: np.ndarray | None
) -> xr.DataArray:
    """Label draws (chains x draws, rows, outputs). Without classes, the one output has no axis."""
    values = draws.reshape(chains if len(draws) % chains == 0 else 1, -1, *draws.shape[1:])
    dims = ["chain", "draw", "row"]
    coords: dict[str, Any] = dict(zip(dims, map(np.arange, values.shape), strict=False))
    if rows is not None:
        coords["row"] = rows.to_flat_index().to_numpy()
    if classes is None:
        return xr.DataArray(values[..., 0], coords, dims, "mean")
    return xr.DataArray(values, coords | {"class": classes}, [*dims, "class"], "probability")


def joint_idata(
    joint: JointPosterior,
    names: Sequence[str],
    X: Matrix | None,
    y: np.ndarray | None,
    exposure: np.ndarray | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return the joint network's draws. X adds the posterior predictive, and y the likelihood.

    X also adds "probes", the predictions for some of its rows, on which chains are compared.
    """
    shape = (joint.chains, joint.draws, -1)
    groups = {
        "posterior": {name: draws.copy() for name, draws in joint.variables.items()},
        "sample_stats": {name: draws.copy() for name, draws in joint.stats.items()},
    }
    if X is not None:
        check_pointwise(joint.chains * joint.draws * X.shape[0])
        groups["posterior_predictive"] = {"y": joint.outcome_draws(X, rng, exposure).reshape(shape)}
        what = "probability" if joint.head.likelihood in CLASSES else "mean"
        groups["probes"] = {what: joint_predictions(joint, X[probe_rows(X.shape[0])])}
    if y is not None:
        pointwise = joint.log_likelihood(X, y, exposure).reshape(shape)
        groups["observed_data"] = {"y": y.copy()}
        groups["log_likelihood"] = {"y": pointwise - TIE_BREAK * rng.random(pointwise.shape)}
    idata = from_dict(
        groups, sample_dims=["chain", "draw"], coords={"feature": list(names)}, dims=_DIMS
    )
    idata["posterior"].attrs["network"] = "joint"
    return idata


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
