"""The inputs of an ONNX graph, and the features that it makes from them."""

from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.files.onnx_graph import ML, Graph
from pbdn_pymc.files.onnx_tracing import Traced
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.tables.cells import GAPS, NUMBER_GAPS
from pbdn_pymc.tables.columns import CategoryColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.inputs import Inputs


def new_input(graph: Graph, name: str, row: Any, about: str, optional: bool = False) -> Any:
    """Return an input whose rows are like this one."""
    example = np.array([row], object if isinstance(row, str) else float)
    return Traced(graph, graph.input(name or "unnamed", example, about, optional), example)


def features_of(graph: Graph, inputs: Inputs) -> Any:
    """Add an input for each of the user's columns, and return the features (rows, features)."""
    encoder, blocks = inputs.encoder, []
    bounds = encoder.bounds
    X: Any = None
    if not encoder.sources or (inputs.given_names is None and not inputs.by_name):  # an array
        X = new_input(graph, "X", np.zeros(inputs.width), "Numbers, with NaN for a gap.")
    if not encoder.sources:
        return (
            np.where(np.isnan(X), bounds.middle, X.clip(bounds.low, bounds.high)) if bounds else X
        )
    for index, column in enumerate(encoder.columns):
        if isinstance(column, CategoryColumn):
            blocks.append(_categories(graph, column))
            continue
        if X is None:
            about = (
                f"{'Days since 1970-01-01' if column.is_date else 'Numbers'}, with NaN for a gap."
            )
            cells = new_input(graph, column.name, 0.0, about)[:, None]
        else:
            cells = X[:, [encoder.sources.index(column.name)]]
        limits = (bounds.low[index], bounds.high[index]) if bounds else (-np.inf, np.inf)
        blocks.append(np.where(gaps := np.isnan(cells), column.median, cells.clip(*limits)))
        blocks += [gaps] * column.flags_gaps
    return np.hstack(blocks)


def _categories(graph: Graph, column: CategoryColumn) -> Any:
    """Look each text up in a table of features, which the encoder itself fills."""
    cells = new_input(graph, column.name, "", "Text, which is empty for a gap.")
    usual = [*column.levels, *GAPS, *NUMBER_GAPS]
    spellings = (str, str.lower, str.upper, str.title, "{}.0".format)
    texts = sorted({spell(text) for text in usual for spell in spellings})
    unseen = "?" * (max(map(len, texts)) + 2)
    codes = column.read_few([*texts, unseen])
    _, examples, rows = np.unique(codes, return_index=True, return_inverse=True)
    alone = TableEncoder(column.names, (column.name,), (column,))
    table = dense(alone.apply(pd.DataFrame({column.name: np.take([*texts, unseen], examples)})))
    lookup = {"values_int64s": rows[:-1].tolist(), "default_int64": int(rows[-1])}
    found = cells.then("LabelEncoder", [0], domain=ML, keys_strings=texts, **lookup)
    return found.beside(table, float)[found]
