"""The deep network, with all its layers random, declared in PyMC."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.graphs import evaluate, is_fixed
from pbdn_pymc.backend.variables import LogScale
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.distributions import Outputs, RawWeight
from pbdn_pymc.deep.warm_start import starting_point
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.options import check_count
from pbdn_pymc.outcomes.declaration import declare_outcomes, declare_parameters
from pbdn_pymc.outcomes.monotone import monotone_terms
from pbdn_pymc.outcomes.registry import family_named
from pbdn_pymc.outcomes.terms import Terms
from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.declaration import count_rows, declare_inputs, describe, with_dims
from pbdn_pymc.tables.targets import check_weights, extras_of, numeric_targets

FIRST_WIDTH, LATER_WIDTH = 32, 16

LEVEL_ROWS = 512
"""A network without an intercept is centred on at most this many of its training rows."""


def widths_of(depth: int) -> tuple[int, ...]:
    """Return the default number of units in each of so many layers."""
    return (FIRST_WIDTH, *[LATER_WIDTH] * (depth - 1))


def declare_network(
    rows: TensorVariable,
    names: Sequence[str],
    architecture: Architecture,
    dtype: str,
    start: dict[str, np.ndarray] | None = None,
) -> TensorVariable:
    """Add the network's variables to the current model, and return its outputs (rows, outputs)."""
    model, scales = pm.modelcontext(None), architecture.scales
    coords = {
        "scale": [scale.name for scale in scales],
        "weight": range(architecture.n_weights),
        "feature": names,
        "unit": architecture.unit_names,
    }
    dims = {dim: model.name_for(dim) for dim in coords}
    model.add_coords({dims[dim]: labels for dim, labels in coords.items()})
    start = start or starting_point(architecture, np.random.default_rng(0))
    gammas = architecture.gammas.astype(dtype)
    log_scale = LogScale("log_scale", *gammas, start["log_scale"].astype(dtype), dims=dims["scale"])
    tailed = np.arange(architecture.n_weights) < architecture.n_tailed
    tails = np.array(architecture.tails or 1, dtype)
    raw = RawWeight("raw", start["raw"].astype(dtype), tailed, tails, dims=dims["weight"])
    relevance, unit_weight = architecture.summaries(architecture.spreads(log_scale, pt.exp))
    pm.Deterministic("relevance", relevance, dims=dims["feature"])
    pm.Deterministic("unit_weight", unit_weight, dims=dims["unit"])

    inputs = [pt.matrix(dtype=rows.dtype), pt.vector(dtype=dtype), pt.vector(dtype=dtype)]
    weights = inputs[2] * architecture.spreads(inputs[1], pt.exp)
    outputs = architecture.forward(weights, inputs[0].astype(dtype), pt.softplus, pt.concatenate)
    op = Outputs(inputs, [outputs.T.astype(dtype)], inline=True)
    op.architecture = architecture
    return op(rows, log_scale, raw)


def network_description(architecture: Architecture, terms: Terms) -> dict[str, Any]:
    """Return what a result of `pm.sample` needs to know about a network, beside its inputs."""
    return {"architecture": asdict(architecture), "monotone": asdict(terms)}


def _fixed(features: TensorVariable, option: str) -> np.ndarray:
    if not is_fixed(features):
        raise ValueError(f"{option} needs the training rows, so X must not be random.")
    return evaluate(features)


def pbdn(
    name: str,
    X: Any,
    *,
    depth: int = 2,
    outputs: int | None = None,
    widths: Sequence[int] | None = None,
    intercept: bool = True,
    monotonic_cst: Any = None,
    feature_names: Sequence[str] | None = None,
    dims: str | Sequence[str] | None = None,
) -> TensorVariable:
    """Declare a deep network inside the current model, and return its output for each row.

    ::

        with pm.Model():
            f = pb.pbdn("f", X)
            pm.StudentT("y", nu=4, mu=f, sigma=pm.HalfNormal("sigma"), observed=y)
            idata = pm.sample()

    The prior suits an output whose spread is about 1.

    Parameters
    ----------
    name : str
        Prefix of the variables "raw", "log_scale", "relevance" and "unit_weight", and of their
        dimensions.
    X : data frame, array or tensor of shape (rows, columns)
        A frame may hold text, gaps, dates and raw units, and is read as the estimators read it.
        An array or a tensor is read unchanged, so standardise it. A frame's features, or an array,
        become the data container "<name>::X".
    depth : int, default 2
        The number of hidden layers.
    outputs : int, optional
        Give this many outputs, which share the hidden units.
    widths : sequence of int, optional
        The most units that each layer can use. It overrides `depth`. By default the first layer
        has 32 and the others 16.
    intercept : bool, default True
        If False, the output has a mean of about 0 over the training rows, so that your own
        intercept or cutpoints carry the level. What is taken off is recorded as "level".
    monotonic_cst : dict or sequence, optional
        1 for each column that can only raise the output, and -1 for one that can only lower it. Of
        several outputs, only the first then reads those columns.
    feature_names : sequence of str, optional
        Names for an array. By default the coordinates of a `pm.Data`'s second dimension.
    dims : str or tuple of str, optional
        The dimension of the rows, and any of the outputs. The result is then recorded as `name`.

    Returns
    -------
    tensor of shape (rows,), or (rows, outputs) if `outputs` is given
        If X comes from `pymc.dims`, it has named axes too.
    """
    check_count("depth", depth)
    if outputs is not None:
        check_count("outputs", outputs)
    if widths is not None and (not isinstance(widths, Sequence) or not widths):
        raise ValueError(f"widths must list the units of at least one layer; got {widths!r}.")
    for width in widths or ():
        check_count("Each entry of widths", width)
    with pm.Model(name):
        features, inputs = declare_inputs(X, feature_names, monotonic_cst=monotonic_cst)
        if not inputs.names:
            raise ValueError("X must have at least one feature.")
        terms, rows, level_rows = Terms(), features, 0
        if monotonic_cst is not None:
            terms = monotone_terms(monotonic_cst, inputs, _fixed(features, "monotonic_cst"))
        if not intercept:  # some training rows follow the current ones, and set the level
            values = _fixed(features, "intercept=False")
            sample = values[sample_of(len(values), LEVEL_ROWS)]
            rows, level_rows = pt.concatenate([features, sample]), len(sample)
        read = terms.visible(rows)
        shape: dict[str, Any] = {"n_features": len(inputs.names)}
        if inputs.encoder.sources:
            basis = basis_of(terms.visible(evaluate(features)), inputs.encoder, fine=True)
            inputs, read, shape = replace(inputs, basis=basis), basis.apply(read, pt), basis.shape
        sizes, dtype = tuple(map(int, widths or widths_of(depth))), pytensor.config.floatX
        architecture = Architecture(
            widths=sizes, outputs=int(outputs or 1) + terms.form.count, **shape
        )
        f = declare_network(read, inputs.network_names, architecture, dtype)
        if terms.form.count:
            f = terms.form.combined(f.T, terms.functions(rows, None, {}, pt), {}, pt).T.astype(
                dtype
            )
        if level_rows:
            f = f[:-level_rows] - pm.Deterministic("level", f[-level_rows:].mean(axis=0))
        describe(
            inputs, features, network_description(architecture, terms) | {"level_rows": level_rows}
        )
    f = f[:, 0] if outputs is None else pt.specify_shape(f, (None, outputs))
    return with_dims(name, f, X, dims)


def pbdn_model(
    X: Any,
    y: Any,
    *,
    likelihood: str = "normal",
    exposure: Any = None,
    weights: Any = None,
    depth: int = 2,
    widths: Sequence[int] | None = None,
    feature_names: Sequence[str] | None = None,
) -> pm.Model:
    """Return a PyMC model of outcomes y by one deep network.

    ::

        with pb.pbdn_model(X, y, likelihood="poisson"):
            idata = pm.sample()

    Parameters
    ----------
    X : data frame, or standardised array, of shape (rows, columns)
    y : array of shape (rows,)
        Numbers in their own units, counts, or classes numbered from 0.
    likelihood : str, default "normal"
        "normal", "flexible", "student_t", "skewed", "gamma", "tweedie", "poisson",
        "negative_binomial", "bernoulli", "categorical", "ordered", or "survival" for y as
        `PBDNSurvival` takes it.
    exposure : array of shape (rows,), optional
        Multiplies the mean of a count. It becomes the data container "exposure".
    weights : array of shape (rows,), optional
        How many times each row counts.
    depth, widths, feature_names
        As in `pbdn`.

    Returns
    -------
    pymc.Model
        Its data container is "X" and its observed variable "y".
    """
    n_rows, kind = count_rows(X), family_named(likelihood)
    y, beside = kind().unpacked(y, {"exposure": exposure})
    values = numeric_targets(y)
    weights = None if weights is None else check_weights(weights)
    for name, each in (("y", values), ("weights", weights)):
        if each is not None and each.shape != (n_rows,):
            raise ValueError(f"X has {n_rows} rows, but {name} has shape {each.shape}.")
    extras = extras_of(n_rows, **beside)
    kind.check(values, extras)
    if kind.is_discrete and (fractions := values[values % 1 != 0]).size:
        raise ValueError(f"y must hold only whole numbers from 0, but it holds {fractions[0]:g}.")
    family = kind.of(values, extras).plain()
    with pm.Model(model=None) as model:
        f = pbdn(
            "", X, depth=depth, outputs=family.outputs, widths=widths, feature_names=feature_names
        )
        free = declare_parameters(family.parameters.values(), f.dtype, {})
        declare_outcomes(family, f, free, values, extras, weights)
    return model
