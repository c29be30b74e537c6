"""The draws of a fitted estimator as ArviZ results."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import from_dict

from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.ishm.machine import Posterior, log_likelihood
from pbdn_pymc.ishm.relabelling import MachineDraws
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, Scaling, probe_rows, unscaled
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.fit_warnings import noise_of, probed
from pbdn_pymc.tables.inputs import DESCRIPTION, named_inputs
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import row_labels

MAX_POINTWISE = 2 * 10**8
"""The most numbers, draws x rows, in one group of a result."""

TIE_BREAK = 1e-10
"""Noise of this size separates log-likelihoods that all round to 0, which `az.loo` refuses."""

_DIMS = {
    "r": ["hyperplane"],
    "beta": ["hyperplane", "coefficient"],
    "X": ["row", "feature"],
    **{name: ["row"] for name in ("y", "exposure", "event", "entry", "treatment")},
    "risk": ["probe"],
    "effect": ["probe"],
    "probability": ["probe"],
    "mean": ["probe"],
    "relevance": ["feature"],
    "unit_weight": ["unit"],
    "log_scale": ["scale"],
    "raw": ["weight"],
    **{name: ["period"] for name in ("baseline", "raw_baseline")},
}


def check_pointwise(cells: int) -> None:
    """Refuse to make an array of draws x rows that has more than `MAX_POINTWISE` numbers."""
    if cells > MAX_POINTWISE:
        raise ValueError(
            f"These rows would need {cells:,} numbers in a group, and the limit is "
            f"{MAX_POINTWISE:,}. Pass fewer rows."
        )


def labelled_draws(fit: Fit, X: Any, axis: pd.Index | None = None) -> xr.DataArray:
    """Return a fit's responses for the user's rows, as (chain, draw, row) and any further axis.

    That axis is by default the classes.
    """
    matrix, axis = fit.inputs.read(X), fit.axis if axis is None else axis
    check_pointwise(fit.response_draws(matrix[:1]).size * matrix.shape[0])
    values = fit.by_chain(fit.response_draws(matrix))
    return labelled(values, X, fit.quantity.replace("prediction", "mean"), axis)


def labelled(values: np.ndarray, X: Any, name: str, axis: pd.Index | None) -> xr.DataArray:
    """Label values (chains, draws, rows of X, responses). Without an `axis` the last is dropped."""
    dims = ["chain", "draw", "row"]
    coords: dict[Any, Any] = dict(zip(dims, map(np.arange, values.shape), strict=False))
    coords["row"] = row_labels(X, values.shape[2]).to_flat_index().to_numpy()
    if axis is None:
        return xr.DataArray(values[..., 0], coords, dims, name)
    return xr.DataArray(values, coords | {axis.name: axis.to_numpy()}, [*dims, axis.name], name)


def joint_idata(
    fit: Fit,
    X: Matrix | None,
    labels: Any,
    y: np.ndarray | None,
    extras: Extras,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return the joint network's draws. X adds the posterior predictive, and y the likelihood.

    X also adds "probes", the predictions for some of its rows, on which chains are compared.
    `labels` is the index of its rows.
    """
    draws = cast(NetworkDraws, fit.weights)
    variables = {**fit.family.values(draws.hyperparameters), **draws.variables}
    groups = {"posterior": copy.deepcopy(variables), "sample_stats": copy.deepcopy(draws.stats)}
    if X is not None:
        check_pointwise(draws.count * X.shape[0])
        groups["posterior_predictive"] = {"y": fit.by_chain(fit.outcome_draws(X, extras, rng))}
        groups["probes"] = dict([probed(fit, X[probe_rows(X.shape[0])])])
    if y is not None:
        pointwise = fit.by_chain(fit.log_likelihood(X, y, extras))
        groups["observed_data"] = {"y": y.copy()}
        groups["constant_data"] = copy.deepcopy(extras)
        groups["log_likelihood"] = {"y": pointwise - TIE_BREAK * rng.random(pointwise.shape)}
    coords: dict[str, Any] = {"feature": list(fit.inputs.network_names)}
    if X is not None:
        coords["row"] = labels.to_flat_index().to_numpy()
    idata = from_dict(
        {n: v for n, v in groups.items() if v},
        sample_dims=["chain", "draw"],
        coords=coords,
        dims=_DIMS,
    )
    idata["posterior"].attrs["network"] = "joint"
    if X is not None and y is not None:
        at = probe_rows(len(y))
        idata["probes"].attrs["noise"] = noise_of(
            fit, X[at], y[at], {n: v[at] for n, v in extras.items()}
        )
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
        "constant_data": {DESCRIPTION: named_inputs(names).described({"container": "X"})},
    }
    if inputs is not None:
        rates = MachineDraws(r, posterior.beta).evaluate(scaling.apply(inputs))
        rates = rates.reshape(*r.shape[:2], -1)
        groups["constant_data"]["X"] = inputs.copy()
        fired = rng.random(rates.shape) < probability(rates)
        groups["posterior_predictive"] = {"y": fired.astype(np.int64)}
        if y is not None:
            groups["observed_data"] = {"y": y.astype(np.int64)}
            jitter = TIE_BREAK * rng.random(rates.shape)
            groups["log_likelihood"] = {"y": log_likelihood(rates, y) - jitter}
    intercept = unused_name("intercept", names)
    coords = {"coefficient": [intercept, *names], "feature": list(names)}
    return from_dict(groups, sample_dims=["chain", "draw"], coords=coords, dims=_DIMS)
