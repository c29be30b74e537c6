"""The Bayesian network behind adaptive network regularisation, declared in PyMC."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable
from scipy import sparse

from pbdn_pymc.anr.convolution_op import convolve_and_pool
from pbdn_pymc.anr.network import GrownNetwork, weight_shapes
from pbdn_pymc.tables.targets import amounts

UNTEMPERED = 0.5
"""The variance at which the categorical log-likelihood's factor 1 / (2 variance) is 1."""


def anr_model(
    X: Any,
    y: Any,
    widths: Sequence[int] = (5,),
    *,
    filters: Sequence[int] = (),
    n_classes: int | None = None,
    gamma: float | None = None,
    variance: float | None = None,
    weight_scale: float = 1.0,
    weights: Any = None,
    start: GrownNetwork | None = None,
) -> pm.Model:
    """Declare a ReLU network with Poisson widths and normal weights.

    ::

        with pb.anr_model(X, y, widths=(8,), gamma=2.0, variance=0.05):
            point = pm.find_MAP(jitter=True, return_inferencedata=True)

    The model is::

        width of each hidden layer ~ Poisson(exp(-gamma / (2 variance)))
        each weight and bias ~ Normal(0, weight_scale²)
        y ~ Normal(network(x), variance)

    or, for classes, a categorical log-likelihood times 1 / (2 variance). As the variance shrinks,
    -2 variance log p tends to loss + gamma * (hidden units), where the loss is the summed squared
    error or the summed cross-entropy. The widths are data: only a growth loop changes them.

    Parameters
    ----------
    X : array-like of shape (rows, features), or (rows, height, width, channels) with `filters`
        Used as given, so standardise it first.
    y : array-like of shape (rows,)
        Numbers, or class codes from 0 to ``n_classes - 1``.
    widths : sequence of int
        Units in each dense hidden layer.
    filters : sequence of int
        Filters in each 3 x 3 convolution. These come first, each followed by 2 x 2 max pooling.
    n_classes : int, optional
        Makes the likelihood categorical.
    gamma : float, optional
        The price of a unit, in summed loss. Without it the model is conditioned on the widths.
    variance : float, optional
        Without it a regression has a free ``sigma`` ~ HalfNormal(1), and a categorical
        likelihood is untempered.
    weight_scale : float
        The prior standard deviation of weights and biases.
    weights : array-like of shape (rows,), optional
        Positive numbers that divide each row's variance, and so multiply its loss.
    start : GrownNetwork, optional
        A fitted estimator's ``network_``, of these widths. Its weights become the initial point,
        and its scalings are applied inside the model, so X and y are in the user's units.

    Returns
    -------
    pymc.Model
        With data ``X``, ``target`` and ``widths``, free ``weights_0``, ``bias_0``, ... for each
        layer and the output, and observed ``y``.
    """
    X, y = (
        np.ma.filled(np.ma.asarray(v, np.float64), np.nan)
        for v in (X.toarray() if sparse.issparse(X) else X, y)
    )
    sizes = (*filters, *widths)
    _check_settings(sizes, n_classes, gamma=gamma, variance=variance, weight_scale=weight_scale)
    _check_rows(X, y, bool(filters), n_classes)
    if weights is not None:
        weights = amounts(weights, "weights", len(y), zero=False)
    if start is not None:
        shapes = weight_shapes(X.shape[1:], (*sizes, n_classes or 1), len(filters))
        if [w.shape for w in start.layers.weights] != list(shapes):
            raise ValueError("start must be a network with these inputs, widths and outputs.")

    with pm.Model(model=None) as model:
        inputs = pm.Data("X", X, dims=("row", *(("height", "width") if filters else ()), "feature"))
        target = pm.Data("target", y if n_classes is None else y.astype(np.int32), dims="row")
        hidden = pm.Data("widths", np.array(sizes), dims="layer")
        n_outputs = 1 if n_classes is None else pm.Data("n_classes", np.array(n_classes))
        if start is not None:
            mean, scale = (v.reshape(X.shape[1:]) for v in (start.inputs.mean, start.inputs.scale))
            inputs = (inputs - mean) / scale
        units = [*(hidden[index] for index in range(len(sizes))), n_outputs]
        outputs = _network(
            inputs, units, len(filters), _scalar("weight_scale", weight_scale), start
        )

        if variance is not None:
            noise = _scalar("variance", variance)
        elif n_classes is None:
            noise = _noise_scale(X, y, start) ** 2
        else:
            noise = pt.constant(UNTEMPERED, dtype=pytensor.config.floatX)
        if gamma is not None:
            log_rate = -_scalar("gamma", gamma) / (2 * noise)
            pm.CustomDist("units", log_rate, dist=_poisson, logp=_poisson_logp, observed=hidden)
        if weights is not None:
            noise = noise / pm.Data("row_weights", weights, dims="row")

        observed = {"observed": target, "shape": inputs.shape[0], "dims": "row"}
        if n_classes is None:
            centre, spread = _target_scaling(start)
            pm.Normal("y", centre + spread * outputs[:, 0], spread * pt.sqrt(noise), **observed)
        else:
            family = {"dist": _categorical, "logp": _categorical_logp, "signature": "(k),()->()"}
            pm.CustomDist("y", outputs, 1 / (2 * noise), **family, **observed)
    return model


def parameter_names(n_layers: int) -> list[str]:
    """Name the free variables in the order of `Layers.arrays`. The output counts as a layer."""
    return [f"{kind}_{index}" for kind in ("weights", "bias") for index in range(n_layers)]


def _network(
    values: TensorVariable,
    units: Sequence[Any],
    n_convolutions: int,
    scale: TensorVariable,
    start: GrownNetwork | None,
) -> TensorVariable:
    """Declare each layer's weights, and return the outputs, of shape (rows, outputs)."""
    names = parameter_names(len(units))
    starts = {} if start is None else dict(zip(names, start.layers.arrays, strict=True))
    axes = ["feature", *(f"unit_{index}" for index in range(len(units) - 1)), "output"]
    for index, shape in enumerate(weight_shapes(tuple(values.shape)[1:], units, n_convolutions)):
        dims = (f"down_{index}", f"across_{index}", *axes[index : index + 2])[-len(shape) :]
        weights = _normal(names[index], scale, shape, dims, starts)
        bias = _normal(names[len(units) + index], scale, shape[-1:], dims[-1:], starts)
        if index < n_convolutions:
            values = convolve_and_pool(values, weights) + bias
        else:
            matrix = weights if weights.ndim == 2 else weights.reshape((-1, weights.shape[-1]))
            values = values.flatten(2) @ matrix + bias
        if index < len(units) - 1:
            values = pt.switch(values > 0, values, 0)
    return values


def _normal(
    name: str, scale: TensorVariable, shape: tuple, dims: tuple, starts: dict[str, np.ndarray]
) -> TensorVariable:
    if name not in starts:
        return pm.Normal(name, 0.0, scale, shape=shape, dims=dims)
    return _started(name, pm.Normal, scale, starts[name], dims=dims)


def _started(name: str, family: Any, scale: Any, value: np.ndarray, **options: Any) -> Any:
    """Declare a variable whose support point is `value`; ``initval`` would break model copies."""
    return pm.CustomDist(
        name,
        scale,
        dist=lambda scale, size: family.dist(sigma=scale, size=size),
        logp=lambda x, scale: pm.logp(family.dist(sigma=scale), x),
        support_point=lambda rv, size, scale: pt.constant(value, dtype=rv.dtype),
        shape=value.shape,
        **options,
    )


def _noise_scale(X: np.ndarray, y: np.ndarray, start: GrownNetwork | None) -> TensorVariable:
    """Declare sigma, and return it in the units of the network's output."""
    if start is None:
        return pm.HalfNormal("sigma", 1)
    _, spread = _target_scaling(start)
    residuals = y - start.predict(X.reshape(len(X), -1))[:, 0]
    value = np.array(max(np.sqrt(np.mean(residuals**2)), 1e-6 * spread))
    log = pm.distributions.transforms.log
    return _started("sigma", pm.HalfNormal, spread, value, default_transform=log) / spread


def _target_scaling(start: GrownNetwork | None) -> tuple[Any, Any]:
    return (0, 1) if start is None else (start.outputs.mean[0], start.outputs.scale[0])


def _scalar(name: str, value: float) -> TensorVariable:
    return pm.Data(name, np.array(value, dtype=pytensor.config.floatX))


def _poisson(log_rate: TensorVariable, size: TensorVariable) -> TensorVariable:
    return pm.Poisson.dist(pt.exp(log_rate), size=size)


def _poisson_logp(count: TensorVariable, log_rate: TensorVariable) -> TensorVariable:
    # The rate itself underflows long before the variance is small.
    return count * log_rate - pt.exp(log_rate) - pt.gammaln(count + 1.0)


def _categorical(logits: TensorVariable, power: TensorVariable, size: Any) -> TensorVariable:
    return pm.Categorical.dist(logit_p=logits, size=size)


def _categorical_logp(code: TensorVariable, logits: TensorVariable, power: Any) -> TensorVariable:
    # pm.Categorical takes the log of a softmax, which underflows in float32.
    chosen = pt.eq(code[..., None], pt.arange(logits.shape[-1]))
    logits = logits - disconnected_grad(logits.max(axis=-1, keepdims=True))
    return power * ((chosen * logits).sum(axis=-1) - pt.log(pt.exp(logits).sum(axis=-1)))


def _check_settings(sizes: tuple, n_classes: int | None, **numbers: float | None) -> None:
    if not sizes or not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise ValueError(f"filters and widths must give one or more positive integers: {sizes}.")
    if n_classes is not None and not (isinstance(n_classes, int | np.integer) and n_classes >= 2):
        raise ValueError(f"n_classes must be an integer of at least 2, not {n_classes!r}.")
    for name, value in numbers.items():
        if value is None or (name == "gamma" and value == 0):
            continue
        if not (isinstance(value, Real) and 0 < value < np.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")


def _check_rows(X: np.ndarray, y: np.ndarray, convolves: bool, n_classes: int | None) -> None:
    if X.ndim != (4 if convolves else 2):
        axes = "(rows, height, width, channels) with filters" if convolves else "(rows, features)"
        raise ValueError(f"X must have shape {axes}, not {X.shape}.")
    if y.shape != X.shape[:1]:
        raise ValueError(f"y must have one value for each of the {len(X)} rows, not {y.shape}.")
    for name, values in (("X", X), ("y", y)):
        if not np.isfinite(values).all():
            raise ValueError(f"{name} contains NaN, infinity or masked values.")
    if n_classes is not None and not np.isin(y, np.arange(n_classes)).all():
        raise ValueError(f"y must hold class codes from 0 to {n_classes - 1}.")
