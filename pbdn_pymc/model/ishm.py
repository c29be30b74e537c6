"""The infinite support hyperplane machine (iSHM), declared in PyMC."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.model.distributions import BernoulliPoisson, HyperGamma, LogWeight, RawCoefficient
from pbdn_pymc.model.prior import GammaOrFixed, Prior
from pbdn_pymc.network.rows import dense


class Coefficients(OpFromGraph):
    """(beta_raw, b) -> beta. An operator of its own survives `pm.do`, so steps can find it."""


class Rate(OpFromGraph):
    """(X, r, beta) -> the rate of each row."""


NO_ROWS = {"X": np.zeros((1, 1)), "labels": np.zeros(1, np.int32)}
"""What the data of an `open_ishm_model` hold while they are not set."""


def _coefficients(beta_raw: TensorVariable, b: TensorVariable) -> TensorVariable:
    raw, scale = pt.dmatrix(), pt.dvector()
    return Coefficients([raw, scale], [raw * pt.sqrt(scale)[:, None]], inline=True)(beta_raw, b)


def _rate(X: TensorVariable, r: TensorVariable, beta: TensorVariable) -> TensorVariable:
    rows, weights, planes = pt.matrix(dtype=X.dtype), pt.dvector(), pt.dmatrix()
    rate = pt.softplus(rows @ planes[:, 1:].T + planes[:, 0]) @ weights
    return Rate([rows, weights, planes], [rate], inline=True)(X, r, beta)


def checked_rows(X: Any) -> np.ndarray:
    """Return X as a finite float64 matrix, or say why it is not one."""
    rows = dense(X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but its shape is {rows.shape}.")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"X must be finite, but X[{row}, {column}] is {rows[row, column]}.")
    return rows


def _feature_names(X: Any) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def _hyperparameter(name: str, prior: GammaOrFixed, dims: Any = None, shape: Any = ()) -> Any:
    if isinstance(prior, tuple):
        return HyperGamma(name, *prior, dims=dims)
    return pt.as_tensor(np.full(shape, prior))


def ishm(
    name: str,
    X: Any,
    *,
    max_hyperplanes: int = 20,
    prior: Prior | None = None,
    feature_names: Sequence[str] | None = None,
) -> TensorVariable:
    """Declare an iSHM inside the current model, and return its rate for each row.

    ::

        with pm.Model():
            rate = pb.ishm("risk", X)  # declares risk::log_r, risk::beta, ...
            pb.BernoulliPoisson("y", rate, observed=y)

    Parameters
    ----------
    name : str
        Prefix of the variables, and of the dimensions "hyperplane" and "coefficient".
    X : array, data frame or tensor of shape (rows, features)
        Inputs without a column of ones. They are never rescaled.
    max_hyperplanes : int
        Truncation of the gamma process.
    prior : Prior, optional
    feature_names : sequence of str, optional
        Labels of the coefficients after the intercept; by default a frame's column names.
    """
    prior = Prior() if prior is None else prior
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a pbdn_pymc.Prior; got {prior!r}.")
    if not isinstance(max_hyperplanes, Integral) or max_hyperplanes < 1:
        raise ValueError(f"max_hyperplanes must be a whole number from 1; got {max_hyperplanes!r}.")
    names = _feature_names(X) if feature_names is None else list(feature_names)
    rows = pt.as_tensor(X if isinstance(X, Variable) else checked_rows(X))
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but it has {rows.ndim} dimensions.")
    n_features = rows.type.shape[1] or int(rows.shape.eval(mode="FAST_COMPILE")[1])
    names = [f"x{v}" for v in range(n_features)] if names is None else names
    if len(names) != n_features:
        raise ValueError(f"X has {n_features} features, but {len(names)} names were given.")

    with pm.Model(name) as model:
        planes, coefficients = model.name_for("hyperplane"), model.name_for("coefficient")
        model.add_coords({planes: range(max_hyperplanes), coefficients: ["intercept", *names]})
        gamma0 = _hyperparameter("gamma0", prior.gamma0)
        c0 = _hyperparameter("c0", prior.c0)
        log_r = LogWeight("log_r", gamma0, c0, max_hyperplanes, dims=planes)
        b = _hyperparameter("b", prior.b, planes, max_hyperplanes)
        beta_raw = RawCoefficient("beta_raw", prior.alpha_shape, dims=(planes, coefficients))
        r = pm.Deterministic("r", pt.exp(log_r), dims=planes)
        beta = pm.Deterministic("beta", _coefficients(beta_raw, b), dims=(planes, coefficients))
    return _rate(rows, r, beta)


def ishm_model(
    X: Any,
    y: Any,
    *,
    max_hyperplanes: int = 20,
    prior: Prior | None = None,
    feature_names: Sequence[str] | None = None,
) -> pm.Model:
    """Return a PyMC model of binary labels y (rows,) by one iSHM.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()

    The data container is "X" and the observed variable "y". The posterior holds the weights `r`
    and the coefficients `beta`, intercept first, in the units of X. See `ishm` for the options.
    """
    rows, labels = checked_rows(X), np.asarray(y)
    if labels.shape != (len(rows),):
        raise ValueError(f"X has {len(rows)} rows, but y has shape {labels.shape}.")
    names = _feature_names(X) if feature_names is None else feature_names
    with pm.Model(model=None) as model:
        data = pm.Data("X", rows)
        rate = ishm("", data, max_hyperplanes=max_hyperplanes, prior=prior, feature_names=names)
        BernoulliPoisson("y", rate, observed=labels)
    return model


def open_ishm_model(prior: Prior, max_hyperplanes: int) -> pm.Model:
    """Return the model with its data "X" and "labels" still to be set, at any shape."""
    with pm.Model(model=None) as model:
        X, labels = (pm.Data(name, value) for name, value in NO_ROWS.items())
        rate = ishm("", X, max_hyperplanes=max_hyperplanes, prior=prior)
        BernoulliPoisson("y", rate, observed=labels)
    return model
