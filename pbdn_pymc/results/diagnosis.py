"""Judging and relabelling an `ishm` or a `pbdn` in a result of `pm.sample`."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import expit, softmax

from pbdn_pymc.ishm.machine import log_likelihood
from pbdn_pymc.ishm.relabelling import matching_order
from pbdn_pymc.numerics.rows import chunks, probe_rows, sample_of
from pbdn_pymc.results import convergence
from pbdn_pymc.results.convergence import judged, with_telling_rows
from pbdn_pymc.results.declared import model_with
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.fit_warnings import ESTIMATOR_REMEDY
from pbdn_pymc.results.submodels import (
    Submodel,
    find_machine,
    find_submodel,
    group,
    is_an_estimators,
    submodels,
)
from pbdn_pymc.tables.unfamiliar import check_scale

REMEDY = (
    "Raise tune and draws, and standardise X if it is not. If the gap stays, the posterior has "
    "several modes: run more chains, and predict with all of them."
)

ALARMING_R_HAT = 1.05
"""PyMC's alarm about our variables stands if the R-hat of the predictions is above this."""

ALARM_ROWS, ALARM_DRAWS = 100, 250
"""That R-hat comes from at most this many rows, and about this many draws of each chain."""


def diagnostics(
    idata: xr.DataTree,
    X: Any = None,
    y: Any = None,
    *,
    name: str | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Return R-hat, ESS and MCSE of the quantities that the order of the units cannot affect.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()
        pb.diagnostics(idata)

    Parameters
    ----------
    idata : xarray.DataTree
        The result of `pm.sample` for a model with an `ishm` or a `pbdn`. Or an estimator's
        ``posterior(X, y)``, which is judged on its own rows and uses no other argument.
    X : table of shape (rows, features), optional
        The inputs, as the submodel read them. By default they come from `model`, or from the
        result if the submodel was given an array or a frame.
    y : array of shape (rows,), optional
        The outcomes. By default they are the only observed variable.
    name : str, optional
        The name given to `ishm` or `pbdn`. It is needed only where a model has several.
    model : pymc.Model, optional
        The model that was sampled, by default the enclosing one. It supplies what `idata` lacks.

    Returns
    -------
    pandas.DataFrame
        A row for each quantity, and the columns "mean", "sd", "chain_gap", "mcse_mean",
        "ess_bulk" and "r_hat". The quantities are the model's "log_likelihood", the number of
        active units, and the predictions for the rows on which the chains differ by a median and
        by the largest amount. The log-likelihood is left out if neither `idata` nor `model`
        can supply it.

    Warns
    -----
    ChainWarning
        If the chains disagree.
    TruncationWarning
        If nearly all the units are active.
    ScaleWarning
        If X is far from standardised.
    """
    if is_an_estimators(idata):
        return _of_an_estimator(idata)
    traces, what, shown = _traced(find_submodel(idata, name), X, y, model)
    return judged(traces, what, shown, REMEDY)


def traces_of(found: Submodel) -> dict[str, np.ndarray]:
    """Return the draws (chains, draws) of each quantity in `diagnostics`, and give its warnings."""
    traces, what, shown = _traced(found, None, None, None)
    judged(traces, what, shown, REMEDY)
    return with_telling_rows(traces, what, shown)


def _traced(
    found: Submodel, X: Any, y: Any, model: pm.Model | None
) -> tuple[dict[str, np.ndarray], str, np.ndarray]:
    """Return a submodel's label-free traces, and the name and the draws of its predictions."""
    idata, asked = found.idata, model is not None
    model = model_with(found.prefix + found.weights_name, model)
    rows = found.rows(X, model)
    if not (found.inputs.clips or found.inputs.basis):  # an array, which nothing rescales
        check_scale(rows, found.inputs.names)
    outcomes, fit = _outcomes(found, y, len(rows)), found.fit()
    if found.is_plain:
        parts, labels = chunks(len(rows), fit.weights.count), np.asarray(outcomes)
        each = (log_likelihood(fit.weights.evaluate(rows[at])[0], labels[at]) for at in parts)
        total: Any = fit.by_chain(np.sum([one.sum(axis=1) for one in each], axis=0))
    else:
        total = _log_likelihood(idata, model, asked)
    events = outcomes if outcomes is not None and _are_counts(outcomes) else np.ones(len(rows))
    traces = fit.weights.unit_traces(rows, events)
    found.check_width(traces)
    what, shown = _as_predictions(fit, rows[probe_rows(len(rows))], outcomes)
    return traces if total is None else {"log_likelihood": total} | traces, what, shown


def _of_an_estimator(idata: xr.DataTree) -> pd.DataFrame:
    """Judge an estimator's `posterior` by the predictions that it holds."""
    if not (probes := group(idata, "probes")):
        raise ValueError(
            "This posterior holds no rows on which to compare the chains. Make it with "
            "posterior(X, y), or call the estimator's own diagnostics()."
        )
    ((what, draws),) = probes.items()
    shown, fit = draws.transpose("chain", "draw", ...).values, _log_likelihood(idata, None, False)
    traces = {} if fit is None else {"log_likelihood": fit}
    noise = idata["probes"].attrs.get("noise", 0.0)
    return judged(traces, what, shown, ESTIMATOR_REMEDY, noise)


def _are_counts(y: np.ndarray | None) -> bool:
    return y is not None and bool(((y >= 0) & (y == np.floor(y))).all())


def _as_predictions(
    fit: Fit, rows: np.ndarray, y: np.ndarray | None, most: int | None = None
) -> tuple[str, np.ndarray]:
    """Return what the chains are compared on: its name, and draws (chains, draws, rows x outputs).

    Outputs that predict classes become probabilities, because chains may differ widely, and
    harmlessly, on the logit of a certain row.
    """
    values, what = fit.by_chain(fit.response_draws(rows, most)), fit.family.quantity
    if what == "value":
        what, outputs = "output", values.shape[-1]
        if y is not None and _are_counts(y) and y.max() + 1 == max(outputs, 2):
            what = "probability"
            values = expit(values) if outputs == 1 else softmax(values, axis=-1)
    return what, values.reshape(*values.shape[:2], -1)


def _outcomes(found: Submodel, y: Any, n_rows: int) -> np.ndarray | None:
    """Return an outcome for each row. Only a plain iSHM cannot do without them."""
    observed, needed = group(found.idata, "observed_data"), y is not None or found.is_plain
    if y is None and len(observed) != 1:
        if needed:
            raise ValueError(f"idata observes {list(observed)}, so pass the iSHM's labels as y.")
        return None
    labels = np.asarray(next(iter(observed.values())) if y is None else y)
    if labels.shape != (n_rows,):
        if needed:
            raise ValueError(f"X has {n_rows} rows, but y has shape {labels.shape}.")
        return None
    if found.is_plain and not np.isin(labels, (0, 1)).all():
        raise ValueError("y must hold only 0 and 1.")
    return labels.astype(np.float64)


def _log_likelihood(idata: xr.DataTree, model: pm.Model | None, asked: bool) -> np.ndarray | None:
    """Return the model's log-likelihood (chains, draws) from the cheapest source that has it."""
    terms: Any = group(idata, "log_likelihood")
    recorded = group(idata, "sample_stats").get("observed_logp")
    if not terms and recorded is not None and not asked:
        return recorded.values.reshape(*recorded.shape[:2], -1)[..., -1]  # one for each step
    if not terms and model is not None:
        quiet = {"extend_inferencedata": False, "progressbar": False}
        terms = pm.compute_log_likelihood(idata, model=model, **quiet)
    ordered = [each.transpose("chain", "draw", ...).values for each in terms.values()]
    totals = [each.reshape(*each.shape[:2], -1).sum(axis=-1) for each in ordered]
    return np.sum(totals, axis=0) if totals else None


def predictions_disagree(idata: xr.DataTree, model: pm.Model) -> bool:
    """Say whether the chains disagree on any submodel's predictions, or these cannot be made."""
    found = submodels(idata).values()
    for each in found:
        rows, fit = each.training(model), each.fit()
        if rows is None or rows.shape[1:] != (len(fit.inputs.names),) or not len(rows):
            return True
        observed = [one.values for one in group(idata, "observed_data").values()]
        y, most = observed[0] if len(observed) == 1 else None, ALARM_DRAWS * fit.weights.chains
        _, shown = _as_predictions(fit, rows[sample_of(len(rows), ALARM_ROWS)], y, most)
        if not convergence.disagreement(shown)[1] <= ALARMING_R_HAT:
            return True
    return not found


def relabel(idata: xr.DataTree, X: Any = None, *, name: str | None = None) -> xr.DataTree:
    """Return a copy in which hyperplane k is the same hyperplane in every draw, the busiest first.

    ::

        az.summary(pb.relabel(idata), var_names=["beta"], coords={"hyperplane": [0, 1]})

    Parameters
    ----------
    idata : xarray.DataTree
        The result of `pm.sample` for a model with an `ishm`.
    X, name
        As in `diagnostics`.

    Returns
    -------
    xarray.DataTree
        Each draw is only reordered, so predictions do not change.
    """
    found = find_machine(idata, name, "hyperplanes to put in order")
    order = matching_order(found.weights.r, found.weights.beta, found.rows(X))
    dims = ("chain", "draw", found.prefix + "hyperplane")
    result = idata.copy()
    posterior = result["posterior"].to_dataset()
    for label, variable in posterior.data_vars.items():
        if set(dims) <= set(variable.dims):
            values = variable.transpose(*dims, ...)
            at = order.reshape(order.shape + (1,) * (values.ndim - 3))
            moved = values.copy(data=np.take_along_axis(values.values, at, axis=2))
            posterior[label] = moved.transpose(*variable.dims)
    result["posterior"] = posterior
    return result
