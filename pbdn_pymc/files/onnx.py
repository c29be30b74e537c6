"""A fitted network, with its encoding, as an ONNX graph that computes in float64.

This restates the networks' forward passes, and the tests hold the two to the same numbers.
"""

import json
from importlib.metadata import version

import numpy as np
import pandas as pd
from onnx import ModelProto, TensorProto, helper

from pbdn_pymc.anr.network import GrownNetwork
from pbdn_pymc.files.onnx_graph import ML, Graph, Value
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.stacking.heads import NEWTON_STEPS, Linear
from pbdn_pymc.stacking.layers import read_levels
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.cells import GAPS, NUMBER_GAPS
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder

SERIES_BELOW = 1e-5
"""ONNX lacks log1p and expm1. Below this, two terms of their series are exact to ten digits."""


def onnx_model(
    encoder: TableEncoder, network: Network | GrownNetwork, classes: np.ndarray | None
) -> ModelProto:
    """Return the model that takes the user's columns, and gives the network's predictions."""
    graph = Graph()
    features = _table(graph, encoder) if encoder.sources else _array(graph, encoder)
    if isinstance(network, Network):
        response = _pbdn(features, network)
    else:
        response = _anr(features, network)
        response = response if classes is None else response.apply("Softmax", axis=1)
    if classes is None:
        graph.output("prediction", response.apply("Squeeze", np.array([1])), np.float64, ())
        return graph.finished("regressor", version("pbdn-pymc"))
    texts = [str(label) for label in classes]
    labels = np.array(texts, dtype=object)
    if classes.dtype.kind in "biuf":
        labels = classes.astype({"b": bool, "f": float}.get(classes.dtype.kind, classes.dtype))
    best = response.apply("ArgMax", axis=1, keepdims=0)
    graph.output("label", graph.node("Gather", labels, best), labels.dtype, ())
    graph.output("probabilities", response, np.float64, (len(labels),))
    model = graph.finished("classifier", version("pbdn-pymc"))
    helper.set_model_props(model, {"classes": json.dumps(texts)})
    return model


def _array(graph: Graph, encoder: TableEncoder) -> Value:
    X = graph.input("X", np.float64, (len(encoder.names),), "Finite numbers.")
    return X.clip(encoder.bounds.low, encoder.bounds.high) if encoder.bounds else X


def _table(graph: Graph, encoder: TableEncoder) -> Value:
    bounds, blocks = encoder.bounds, []
    for index, column in enumerate(encoder.columns):
        if isinstance(column, CategoryColumn):
            blocks.append(_categories(graph, column))
        else:
            limits = (bounds.low[index], bounds.high[index]) if bounds else (-np.inf, np.inf)
            blocks += _numbers(graph, column, limits)
    return graph.node("Concat", *blocks, axis=1)


def _numbers(graph: Graph, column: NumberColumn, limits: tuple[float, float]) -> list[Value]:
    about = f"{'Days since 1970-01-01' if column.is_date else 'Numbers'}, with NaN for a gap."
    cells = graph.input(column.name or "unnamed", np.float64, (), about)
    cells = cells.apply("Unsqueeze", np.array([1]))
    gaps = cells.apply("IsNaN")
    filled = gaps.apply("Where", column.median, cells.clip(*limits))
    return [filled, gaps.apply("Cast", to=TensorProto.DOUBLE)] if column.flags_gaps else [filled]


def _categories(graph: Graph, column: CategoryColumn) -> Value:
    """Look each text up in a table of features, which the encoder itself fills."""
    cells = graph.input(column.name or "unnamed", object, (), "Text, which is empty for a gap.")
    usual = [*column.levels, *GAPS, *NUMBER_GAPS]
    spellings = (str, str.lower, str.upper, str.title, "{}.0".format)
    texts = sorted({spell(text) for text in usual for spell in spellings})
    unseen = "?" * (max(map(len, texts)) + 2)
    codes = column.read_few([*texts, unseen])
    _, examples, rows = np.unique(codes, return_index=True, return_inverse=True)
    alone = TableEncoder(column.names, (column.name,), (column,))
    table = dense(alone.apply(pd.DataFrame({column.name: np.take([*texts, unseen], examples)})))
    lookup = {"values_int64s": rows[:-1].tolist(), "default_int64": int(rows[-1])}
    found = cells.apply("LabelEncoder", domain=ML, keys_strings=texts, **lookup)
    return graph.node("Gather", table, found)


def _anr(features: Value, network: GrownNetwork) -> Value:
    values = (features - network.inputs.mean) / network.inputs.scale
    layers = network.layers
    for index, (weights, biases) in enumerate(zip(layers.weights, layers.biases, strict=True)):
        values = (values.apply("Max", 0.0) if index else values) @ weights + biases.astype(float)
    return values * network.outputs.scale + network.outputs.mean


def _pbdn(features: Value, network: Network) -> Value:
    levels, head = [features], network.heads[-1]
    for layer in network.layers:
        inputs = features.graph.node("Concat", *read_levels(levels), axis=1)
        levels.append(_softplus(inputs @ layer.weights[:, 1:].T + layer.weights[:, 0]))
    if isinstance(head, Linear):
        linear = levels[-1] @ head.weights[:, None] + float(head.intercept)
        linear = linear.apply("Min", float(head.ceiling))
        bent = linear.apply("Min", float(head.knee))
        return bent.apply("Exp") * (linear - bent + 1.0) if head.log_link else linear
    rates = levels[-1] @ head.weights.T
    own = _series_if_small(rates, 1.0 - (-rates).apply("Exp"))
    if len(head.sizes) > 2:
        return _reconciled(own)
    weights = np.array([1.0 - head.trust, head.trust])
    return own * weights + (1.0 - own.apply("Gather", np.array([1, 0]), axis=1)) * weights[::-1]


def _softplus(psi: Value) -> Value:
    small = (-psi.apply("Abs")).apply("Exp")
    return psi.apply("Max", 0.0) + _series_if_small(small, (1.0 + small).apply("Log"))


def _series_if_small(x: Value, direct: Value) -> Value:
    """Return log(1 + x) or 1 - exp(-x), given its `direct` form. Both begin x - x^2 / 2."""
    return x.apply("Less", SERIES_BELOW).apply("Where", x - 0.5 * x * x, direct)


def _reconciled(own: Value) -> Value:
    """Scale every side's odds by the one factor that makes the probabilities sum to 1."""
    own = own.clip(1e-100, 1 - 1e-12)
    odds = own / (1.0 - own)
    best = odds.apply("ArgMax", axis=1)
    largest = odds.apply("GatherElements", best, axis=1)
    others = odds.apply("ScatterElements", best, 0.0 * largest, axis=1).row_sums()
    odds = odds / (largest * others).apply("Sqrt")
    for _ in range(NEWTON_STEPS):
        p = odds / (1.0 + odds)
        odds = odds * ((1.0 - p.row_sums()) / ((p * (1.0 - p)).row_sums() + 1e-12)).apply("Exp")
    p = odds / (1.0 + odds)
    return p / p.row_sums()
