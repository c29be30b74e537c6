"""The iSHM's declared log-density as a function, compiled once for all widths and all data."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import clone_replace

from pbdn_pymc.model.compiling import COMPILING, Compiled, repeatable
from pbdn_pymc.model.ishm import open_ishm_model
from pbdn_pymc.model.prior import GammaOrFixed, Prior
from pbdn_pymc.network.machine import Machine


def as_table(machine: Machine) -> np.ndarray:
    """Return a row for each hyperplane: ln r, then beta."""
    return np.ascontiguousarray(np.column_stack([np.log(machine.r), machine.beta]))


def as_machine(table: np.ndarray) -> Machine:
    """Undo `as_table`."""
    return Machine(np.exp(table[:, 0]), table[:, 1:].copy())


def _mean(prior: GammaOrFixed) -> float:
    return prior[0] / prior[1] if isinstance(prior, tuple) else prior


def at_means(prior: Prior) -> Prior:
    """Return the prior with gamma0, c0 and b fixed at their means."""
    return replace(prior, gamma0=_mean(prior.gamma0), c0=_mean(prior.c0), b=_mean(prior.b))


def compiled_objective(prior: Prior, truncation: int) -> Compiled:
    """Return (X, y, weight, b, table) -> [minus the log-density, its gradient by the table].

    gamma0 and c0 are at their prior means, b (hyperplanes,) is given, and the log-likelihood is
    multiplied by `weight`. The function does not check its arguments: all are arrays, int32 for
    y and otherwise float64.
    """
    with COMPILING:
        return _compile(replace(at_means(prior), b=(1.0, 1.0)), truncation)


@cache
def _compile(prior: Prior, truncation: int) -> Compiled:
    model = open_ishm_model(prior, truncation)
    X, y, weight = pt.dmatrix("X"), pt.ivector("y"), pt.dscalar("weight")
    b, table = pt.dvector("b"), pt.dmatrix("table")
    density = model.logp([model["log_r"], model["beta_raw"]]) + weight * model.logp(model["y"])
    values = {"log_r": table[:, 0], "beta_raw": table[:, 1:] / pt.sqrt(b)[:, None], "b": pt.log(b)}
    inputs = {model.rvs_to_values[model[name]]: value for name, value in values.items()}
    loss = rewrite_pregrad(clone_replace(-density, inputs | {model["X"]: X, model["labels"]: y}))
    return repeatable([X, y, weight, b, table], [loss, pytensor.grad(loss, table)])
