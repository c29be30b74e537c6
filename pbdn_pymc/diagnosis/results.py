"""Reading an iSHM in a result of `pm.sample` or of `PBDNClassifier.idata`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pbdn_pymc.diagnosis import convergence
from pbdn_pymc.diagnosis.relabelling import end_to_end, invariants, matching_order
from pbdn_pymc.network.rows import dense

REMEDY = (
    "Raise tune and draws, or the sweeps of pb.Gibbs, and standardise X if it is not. If the gap "
    "stays, the posterior has several modes: run more chains, and predict with all of them."
)


def diagnostics(
    idata: xr.DataTree, X: Any = None, y: Any = None, *, name: str | None = None
) -> pd.DataFrame:
    """Return R-hat, ESS and MCSE of the quantities that label switching cannot affect.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()
        pb.diagnostics(idata)

    Gives a `ChainWarning` if the chains disagree, and a `TruncationWarning` if nearly all the
    hyperplanes are active.

    Parameters
    ----------
    idata : xarray.DataTree
    X, y : arrays of shape (rows, features) and (rows,), optional
        The iSHM's inputs and 0/1 labels. By default, the data container "X" and the only
        observed variable.
    name : str, optional
        The name given to `ishm`. Needed only where a model has several.
    """
    r, beta = _weights(idata, name)
    rows = _rows(idata, X, beta)
    draws = end_to_end(r.values, beta.values)
    traces = invariants(draws, len(r), rows, _labels(idata, y, len(rows)))
    convergence.check_chains(traces.probability, REMEDY)
    convergence.check_truncation(traces.active_hyperplanes.mean(), r.shape[-1], "the iSHM")
    return convergence.table(traces)


def relabel(idata: xr.DataTree, X: Any = None, *, name: str | None = None) -> xr.DataTree:
    """Return a copy in which hyperplane k is the same hyperplane in every draw, the busiest first.

    ::

        az.summary(pb.relabel(idata), var_names=["beta"], coords={"hyperplane": [0, 1]})

    Each draw is only reordered, so predictions do not change. `X` and `name` are as in
    `diagnostics`.
    """
    r, beta = _weights(idata, name)
    order = matching_order(r.values, beta.values, _rows(idata, X, beta))
    result = idata.copy()
    posterior = result["posterior"].to_dataset()
    for label, variable in posterior.data_vars.items():
        if set(r.dims) <= set(variable.dims):
            values = variable.transpose(*r.dims, ...)
            at = order.reshape(order.shape + (1,) * (values.ndim - 3))
            moved = values.copy(data=np.take_along_axis(values.values, at, axis=2))
            posterior[label] = moved.transpose(*variable.dims)
    result["posterior"] = posterior
    return result


def _weights(idata: xr.DataTree, name: str | None) -> tuple[xr.DataArray, xr.DataArray]:
    """Return r (chain, draw, hyperplane) and beta (..., coefficient) of the named iSHM."""
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be the result of pm.sample; got {type(idata).__name__}. A classifier has "
            "its own diagnostics() and idata()."
        )
    posterior = _group(idata, "posterior")
    found = {
        label.removesuffix("r").removesuffix("::"): (r, posterior[label[:-1] + "beta"])
        for label, r in posterior.items()
        if label.split("::")[-1] == "r"
        and label[:-1] + "hyperplane" in r.dims
        and label[:-1] + "beta" in posterior
    }
    if not found:
        raise ValueError("idata has no posterior group with the r and beta of an iSHM.")
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(f"name must say which iSHM to read, among {list(found)}; got {name!r}.")
    r, beta = found[name]
    r = r.transpose("chain", "draw", ...)
    return r, beta.transpose(*r.dims, ...)


def _group(idata: xr.DataTree, name: str) -> dict[str, xr.DataArray]:
    variables = idata[name].to_dataset().data_vars if name in idata.children else {}
    return {str(label): values for label, values in variables.items()}


def _rows(idata: xr.DataTree, X: Any, beta: xr.DataArray) -> np.ndarray:
    if X is None:
        X = _group(idata, "constant_data").get("X")
    if X is None:
        raise ValueError('idata holds no data container "X", so pass the iSHM\'s inputs as X.')
    rows, n_features = dense(X), beta.shape[-1] - 1
    if rows.ndim != 2 or rows.shape[1] != n_features or not len(rows):
        raise ValueError(f"X must have shape (rows, {n_features}), but its shape is {rows.shape}.")
    if not np.isfinite(rows).all():
        raise ValueError("X must be finite, but it holds NaN or infinity.")
    return rows


def _labels(idata: xr.DataTree, y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        observed = _group(idata, "observed_data")
        if len(observed) != 1:
            raise ValueError(f"idata observes {list(observed)}, so pass the iSHM's labels as y.")
        (y,) = observed.values()
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise ValueError(f"X has {n_rows} rows, but y has shape {labels.shape}.")
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("y must hold only 0 and 1.")
    return labels == 1
