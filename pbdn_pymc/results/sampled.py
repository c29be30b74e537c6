"""Predicting from a result of `pm.sample`, and summarising it, without the model."""

from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from pbdn_pymc.outcomes.linked import Linked
from pbdn_pymc.results.idata import labelled_draws
from pbdn_pymc.results.submodels import find_submodel, group, submodels


def predict_draws(idata: xr.DataTree, X: Any, *, name: str | None = None) -> xr.DataArray:
    """Return draws of what `pbdn` or `ishm` returns, for new rows.

    Parameters
    ----------
    idata : xarray.DataTree
        A result of `pm.sample`, which may have been saved and read back.
    X : table of shape (rows, columns)
        In the form that the submodel was given: a raw frame, or an array in the same units.
    name : str, optional
        The name given to `pbdn` or `ishm`. It is needed only where a model has several.

    Returns
    -------
    xarray.DataArray of shape (chain, draw, row), or (chain, draw, row, output)
        Its chains and draws are labelled as in `idata`.
    """
    found = find_submodel(idata, name)
    fit = found.fit()
    fit = replace(fit, family=Linked(outputs=fit.family.outputs, quantity=found.quantity))
    outputs = pd.RangeIndex(fit.family.outputs, name="output")
    draws = labelled_draws(fit, X, outputs if len(outputs) > 1 else None).rename(found.name or "f")
    return draws.assign_coords({dim: idata["posterior"][dim].values for dim in ("chain", "draw")})


def summary(idata: xr.DataTree, **options: Any) -> pd.DataFrame:
    """Return `az.summary` of your own variables, and of each submodel's predictions.

    A submodel's units swap places between draws, so the statistics of its weights mean nothing.
    In their place are the rows of `diagnostics`, which also gives its warnings.

    Parameters
    ----------
    idata : xarray.DataTree
        A result of `pm.sample`.
    **options
        For `az.summary`, such as ``ci_prob=0.9``.

    Returns
    -------
    pandas.DataFrame
    """
    import arviz as az  # slow to import

    from pbdn_pymc.results.diagnosis import traces_of  # imports PyMC, which predicting must not

    found = submodels(idata).values()
    hidden = {each.prefix + name for each in found for name in each.variables}
    shown = {name: draws for name, draws in group(idata, "posterior").items() if name not in hidden}
    for each in found:
        for name, draws in traces_of(each).items():
            shown[name if name == "log_likelihood" else each.prefix + name] = xr.DataArray(
                draws, {dim: idata["posterior"][dim].values for dim in ("chain", "draw")}
            )
    return az.summary(xr.DataTree.from_dict({"posterior": xr.Dataset(shown)}), **options)
