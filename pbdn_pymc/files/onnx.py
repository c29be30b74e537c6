"""A fitted model as an ONNX graph, which is recorded from the code that predicts in Python."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from pbdn_pymc.anr.network import GrownNetwork
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.files.onnx_graph import Graph
from pbdn_pymc.files.onnx_inputs import features_of, new_input
from pbdn_pymc.files.onnx_tracing import in_chunks
from pbdn_pymc.numerics.draws import quantiles_of
from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.quantity import Quantity
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.inputs import Inputs

CHUNK_ROWS = 32
"""So many rows go through all the draws together. More would not stay in the cache."""


def pbdn_graph(
    views: Mapping[str, Fit], levels: np.ndarray, about: dict[str, list[Any]]
) -> ModelProto:
    """Return the model with each view's mean, and its quantiles at two `levels` if it has draws.

    The views are named as their outputs. They share their inputs, terms and weights.
    """
    graph, fits = Graph(), list(views.values())
    features, has_draws = features_of(graph, fits[0].inputs), fits[0].weights.has_draws
    widths: list[int] = []
    # ONNX has no quantile function for a count or an amount.
    bounds_outcomes = (
        has_draws and isinstance(fits[0].family, Quantity | Flexible) and "prediction" in views
    )

    def summarised(rows: Any) -> Any:
        """Return the mean and any quantiles (rows, responses of all views, 1, 3 or 5)."""
        responses, outcomes = _responses(fits, rows)
        widths.extend(map(len, responses))
        draws = np.concatenate(responses).transpose(2, 0, 1)
        parts = [draws.sum(axis=2, keepdims=True) / draws.shape[2]]
        parts += [quantiles_of(draws, levels)] if has_draws else []
        parts += [outcomes(levels)[:, None]] if bounds_outcomes else []
        return np.concatenate(parts, axis=2)

    table = in_chunks(summarised, features, CHUNK_ROWS) if has_draws else summarised(features)
    if "exposure" in fits[0].family.extras:
        exposure = new_input(graph, "exposure", 1.0, "Positive numbers. By default 1.", True)
        table = table * exposure[:, None, None]
    outputs: dict[str, Any] = {}
    for (name, fit), end, width in zip(views.items(), np.cumsum(widths), widths, strict=True):
        has_axis = fit.axis is not None or name == "survival"
        part: Any = table[:, end - width : end] if has_axis else table[:, end - 1]
        # The bounds of a regressor are named so that nobody takes them for a new outcome's.
        stem = fit.quantity.replace("prediction", "mean") if name == "prediction" else name
        names = [name, f"{stem}_lower", f"{stem}_upper", "outcome_lower", "outcome_upper"]
        outputs |= dict(zip(names, np.moveaxis(part, -1, 0), strict=False))
    return _finished(graph, outputs, fits[0].target.labels, about)


def anr_graph(inputs: Inputs, network: GrownNetwork, classes: Any) -> ModelProto:
    """Return the model of a dense ANR network, which is a regressor if it has no classes."""
    graph, layers = Graph(), network.layers
    values = (features_of(graph, inputs) - network.inputs.mean) / network.inputs.scale
    for index, (weights, biases) in enumerate(zip(layers.weights, layers.biases, strict=True)):
        values = (np.maximum(values, 0.0) if index else values) @ weights + biases
    values = values * network.outputs.scale + network.outputs.mean
    if classes is None:
        return _finished(graph, {"prediction": values[:, 0]}, None, {})
    return _finished(graph, {"probabilities": values.then("Softmax", values.example)}, classes, {})


def _responses(fits: Sequence[Fit], X: Any) -> tuple[list[Any], Any]:
    """Return each view's responses (responses, draws, rows), from one pass through the network.

    With them comes a function from levels to the quantiles (rows, levels) of a new outcome.
    """
    weights: Any = fits[0].weights
    terms: Any = fits[0].terms
    if weights.gives_response:
        return [weights.evaluate(X)], None
    if hasattr(terms, "propensity"):
        (draws,), _ = _responses([terms.propensity], X)
        mean = draws.sum(axis=1).T / draws.shape[1]
        terms = replace(terms, propensity=SimpleNamespace(mean=lambda _: mean))
    visible, basis = terms.visible(X), fits[0].inputs.basis
    inputs = basis.apply(visible) if basis else visible
    g = _outputs(weights, inputs) if isinstance(weights, NetworkDraws) else weights.evaluate(inputs)
    family, free = fits[0].family, weights.own()

    def outcomes(levels: np.ndarray) -> Any:
        f = terms.form.combined(g, terms.functions(X, visible, {}), free)
        return family.quantiles(f, family.values(free), {}, levels)

    return [terms.response(fit.family, g, X, visible, free) for fit in fits], outcomes


def _outputs(draws: NetworkDraws, inputs: Any) -> Any:
    """Return the outputs (outputs, draws, rows). The layers are in float32, as in the sampler."""

    def softplus(psi: Any) -> Any:
        return np.maximum(psi, 0) + np.log(1 + np.exp(-abs(psi)))

    weights = inputs.beside(draws.weights.reshape(draws.count, -1), np.float32)
    g = draws.architecture.forward(weights, inputs.astype(np.float32), softplus, np.concatenate)
    return g.transpose(1, 0, 2).astype(float)


def _finished(
    graph: Graph, outputs: dict[str, Any], classes: np.ndarray | None, about: dict[str, list[Any]]
) -> ModelProto:
    if classes is not None:
        about = about | {"classes": [str(label) for label in classes]}
        labels = np.array(about["classes"], dtype=object)
        if classes.dtype.kind in "biuf":
            labels = classes.astype({"b": bool, "f": float}.get(classes.dtype.kind, classes.dtype))
        best = outputs["probabilities"].then("ArgMax", [0], axis=1, keepdims=0)
        outputs = {"label": best.beside(labels, labels.dtype)[best]} | outputs
    for name, value in outputs.items():
        graph.output(name, value.name, value.example)
    model = graph.finished("regressor" if classes is None else "classifier", version("pbdn-pymc"))
    helper.set_model_props(model, {name: json.dumps(each) for name, each in about.items()})
    return model
