"""The infinite support hyperplane machine (iSHM), declared in PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.graphs import evaluate
from pbdn_pymc.ishm.distributions import BernoulliPoisson, HyperGamma, LogWeight, RawCoefficient
from pbdn_pymc.ishm.operators import coefficients_of, rate_of
from pbdn_pymc.ishm.prior import GammaOrFixed, Prior
from pbdn_pymc.numerics.rows import Scaling, unscaled
from pbdn_pymc.options import check_count
from pbdn_pymc.tables.declaration import count_rows, declare_inputs, describe, with_dims
from pbdn_pymc.tables.targets import check_weights

NO_ROWS = {"X": np.zeros((1, 1)), "labels": np.zeros(1, np.int32), "weights": np.ones(1)}
"""What the data of an `open_ishm_model` hold while they are not set."""


def _declare(
    rows: TensorVariable,
    names: Sequence[str],
    size: int,
    prior: Prior,
    dtype: str,
    scaling: Scaling | None = None,
) -> TensorVariable:
    """Add the variables, all of this dtype, to the current model, and return the rate.

    With a `scaling`, the prior is on standardised rows, and "beta" is still in the rows' own units.
    """
    model = pm.modelcontext(None)
    planes, coefficients = model.name_for("hyperplane"), model.name_for("coefficient")
    model.add_coords({planes: range(size), coefficients: ["intercept", *names]})

    def hyperparameter(name: str, value: GammaOrFixed, dims: Any = None, shape: Any = ()) -> Any:
        if isinstance(value, tuple):
            return HyperGamma(name, *np.array(value, dtype), dims=dims)
        return pt.as_tensor(np.full(shape, value, dtype))

    gamma0, c0 = hyperparameter("gamma0", prior.gamma0), hyperparameter("c0", prior.c0)
    log_r = LogWeight("log_r", gamma0, c0, np.array(size, dtype), dims=planes)
    b = hyperparameter("b", prior.b, planes, size)
    alpha_shape = np.array(prior.alpha_shape, dtype)
    beta_raw = RawCoefficient("beta_raw", alpha_shape, dims=(planes, coefficients))
    r = pm.Deterministic("r", pt.exp(log_r), dims=planes)
    beta = coefficients_of(beta_raw, b)
    if scaling is None:
        return rate_of(rows, r, pm.Deterministic("beta", beta, dims=(planes, coefficients)))
    pm.Deterministic("beta", unscaled(beta, scaling, pt).astype(dtype), dims=(planes, coefficients))
    return rate_of((rows - scaling.mean) / scaling.scale, r, beta)


def ishm(
    name: str,
    X: Any,
    *,
    max_hyperplanes: int = 20,
    prior: Prior | None = None,
    feature_names: Sequence[str] | None = None,
    dims: str | None = None,
) -> TensorVariable:
    """Declare an iSHM inside the current model, and return its rate for each row.

    ::

        with pm.Model():
            rate = pb.ishm("risk", X)  # declares risk::log_r, risk::beta, ...
            pm.Poisson("y", rate * exposure, observed=y)

    Parameters
    ----------
    name : str
        Prefix of the variables, and of the dimensions "hyperplane" and "coefficient".
    X : data frame, array or tensor of shape (rows, columns)
        A frame may hold text, gaps, dates and raw units. The prior is then on its standardised
        features, and `beta` is in their own units. An array or a tensor is read unchanged, and the
        default prior gives a `ScaleWarning` unless it is roughly standardised. A frame's features,
        or an array, become the data container "<name>::X".
    max_hyperplanes : int, default 20
        Truncation of the gamma process.
    prior : Prior, optional
    feature_names : sequence of str, optional
        Names for an array. By default the coordinates of a `pm.Data`'s second dimension.
    dims : str, optional
        The dimension of the rows. The rate is then recorded as `name`.

    Returns
    -------
    tensor of shape (rows,)
        The positive rate ``softplus([1, X] @ beta.T) @ r``. If X comes from `pymc.dims`, it has a
        named axis too.
    """
    prior = Prior() if prior is None else prior
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a pbdn_pymc.Prior; got {prior!r}.")
    check_count("max_hyperplanes", max_hyperplanes)
    with pm.Model(name):
        rows, inputs = declare_inputs(X, feature_names, standardised=prior.b == Prior().b)
        describe(inputs, rows, {})
        scaling = None
        if inputs.encoder.sources:
            scaling = Scaling.of(values := evaluate(rows), constant=np.inf).tempered(values)
        dtype = pytensor.config.floatX
        rate = _declare(rows, inputs.names, int(max_hyperplanes), prior, dtype, scaling)
    return with_dims(name, rate, X, dims)


def ishm_model(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    max_hyperplanes: int = 20,
    prior: Prior | None = None,
    feature_names: Sequence[str] | None = None,
) -> pm.Model:
    """Return a PyMC model of binary labels by one iSHM.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()

    Parameters
    ----------
    X : array or data frame of shape (rows, features)
    y : array of shape (rows,)
        Labels 0 and 1, none of them masked.
    weights : array of shape (rows,), optional
        How many times each row counts. It multiplies the row's log-likelihood.
    max_hyperplanes, prior, feature_names
        As in `ishm`.

    Returns
    -------
    pymc.Model
        Its data container is "X" and its observed variable "y". The posterior holds the weights
        `r` and the coefficients `beta`, intercept first, in the units of X.
    """
    n_rows, labels = count_rows(X), np.asarray(y)
    if np.ma.is_masked(y):
        raise ValueError(f"y has {np.ma.count_masked(y)} masked labels. Leave those rows out.")
    if weights is not None:
        weights = check_weights(weights)
    for name, values in (("y", labels), ("weights", weights)):
        if values is not None and values.shape != (n_rows,):
            raise ValueError(f"X has {n_rows} rows, but {name} has shape {values.shape}.")
    with pm.Model(model=None) as model:
        options = {"max_hyperplanes": max_hyperplanes, "feature_names": feature_names}
        rate = ishm("", X, prior=prior, **options)  # type: ignore[arg-type]
        counted = None if weights is None else pm.Data("weights", weights)
        BernoulliPoisson("y", rate, weights=counted, observed=labels)
    return model


def open_ishm_model(prior: Prior, max_hyperplanes: int, weighted: bool = False) -> pm.Model:
    """Return the model with its data still to be set, at any shape.

    The data are "X", "labels" and, if `weighted`, "weights". The model is in float64 whatever
    PyTensor's `floatX` is, so that an estimator's fit does not depend on that setting.
    """
    with pm.Model(model=None) as model:
        data = {name: pytensor.shared(value, name) for name, value in NO_ROWS.items()}
        for each in data.values():
            model.register_data_var(each)
        rate = _declare(data["X"], ["x0"], max_hyperplanes, prior, "float64")
        weights = data["weights"] if weighted else None
        BernoulliPoisson("y", rate, weights=weights, observed=data["labels"])
    return model
