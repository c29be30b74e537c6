"""Partial dependence: how the prediction changes with one column, or with two."""

from collections.abc import Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.options import check_choice, check_count
from pbdn_pymc.outcomes.linked import Link
from pbdn_pymc.results.response import (
    MOST_DRAWS,
    SUMMARY,
    Response,
    batches,
    made_up_rows,
    response_of,
    summarised,
)
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.user_columns import Column, row_labels, take_rows

CURVE_POINTS, MAP_POINTS = 30, 15

NOT_HAZARDS = "ratio of time lost, not a hazard ratio"
"""The heading of a survival model's ratios."""


def effects(
    model: Any,
    X: Any,
    feature: Any,
    *,
    grid: Any = None,
    rows: Sequence[int] | None = None,
    label: Any = None,
    prob: float = 0.9,
    reference: Any = None,
    compare: str = "difference",
    name: str | None = None,
    link: Link | None = None,
) -> pd.DataFrame:
    """Return the average prediction as a column is set to each value of a grid.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()
        pb.effects(idata, X, "age")

    This is Friedman's partial dependence, computed for each posterior draw.

    Parameters
    ----------
    model : xarray.DataTree or fitted estimator
        A result of `pm.sample` that holds a `pb.ishm` or a `pb.pbdn`.
    X : table of shape (rows, columns)
        The rows to average over. Of a long table, a fixed sample is used.
    feature : str, int, or a pair of them
        The name or position of the column. A pair gives every combination of two columns.
    grid : int or sequence, optional
        The values to try, or their number. For a pair of columns, one number or a pair of grids.
        By default, every category, or 30 of the values in X (15 for a pair).
    rows : sequence of int, optional
        Positions in X. Each of these rows gets its own curve, in place of the average.
    label : optional
        The class or output to show. By default all, but of two classes only the second.
    prob : float, default=0.9
        Mass of the credible interval.
    reference : optional
        A value of the column, or a pair for two columns. Each draw's prediction is then compared
        with its own at that value, so the band leaves out the uncertain overall level.
    compare : {"difference", "ratio"}, default="difference"
        For survival, a ratio is one of time lost. See `PBDNSurvival.hazard_ratio` for hazards.
    name : str, optional
        The name given to `ishm` or `pbdn`. Needed only where a model has several.
    link : callable, optional
        Turns the draws of the submodel's value into what to explain, as ``np.exp`` does for a
        log mean. It takes and returns an array of shape (draws, rows, outputs).

    Returns
    -------
    pandas.DataFrame
        A row for each grid value and class. Its columns are "row" if `rows` is given, the
        feature or features, "class" for a classifier, then "mean", "lower" and "upper". The
        last two are NaN for a point estimate.
    """
    response = response_of(model, X, name, link)
    matrix, outputs = response.read(X), response.chosen(label)
    columns = _columns(response, feature)
    nodes = _nodes(columns, X, grid)
    check_choice("compare", compare, ("difference", "ratio"))
    if reference is None and compare == "ratio":
        raise ValueError('compare="ratio" needs a reference value.')
    tried = nodes
    if reference is not None:
        values = list(reference) if pd.api.types.is_list_like(reference) else [reference]
        if len(values) != len(columns):
            raise ValueError(f"reference must have one value for each column; got {reference!r}.")
        tried = pd.concat([nodes, pd.DataFrame([values], columns=nodes.columns)], ignore_index=True)
    # The user's own values may be ones that the model has never seen, which is worth a warning.
    with (
        nullcontext()
        if pd.api.types.is_list_like(grid) or reference is not None
        else made_up_rows()
    ):
        settings = [(c.features, dense(response.read(c.varied(X, tried[c.name])))) for c in columns]
    keys = [nodes]
    if rows is None:
        sets = [sample_of(matrix.shape[0], response.affordable_rows(matrix, len(nodes)))]
    else:
        positions = take_rows(np.arange(matrix.shape[0]), rows)
        sets, labels = list(positions[:, None]), row_labels(X, matrix.shape[0])[positions]
        keys.insert(0, pd.DataFrame({unused_name("row", nodes.columns): labels.to_flat_index()}))
    if response.outputs is not None:
        heading = unused_name(str(response.outputs.name), nodes.columns)
        keys.append(pd.DataFrame({heading: response.outputs[outputs]}))

    curves = [_average(response, dense(matrix[each]), settings)[..., outputs] for each in sets]
    if reference is not None:
        curves = [_compared(each[:, :-1], each[:, -1:], compare) for each in curves]
    table = keys[0]
    for key in keys[1:]:
        table = table.merge(key, how="cross")
    ends = np.concatenate([summarised(each, prob).reshape(-1, 3) for each in curves])
    table[[unused_name(each, table.columns) for each in SUMMARY]] = ends
    is_risk_ratio = compare == "ratio" and response.quantity == "risk"
    return table.rename_axis(columns=NOT_HAZARDS) if is_risk_ratio else table


def _compared(curves: np.ndarray, base: np.ndarray, compare: str) -> np.ndarray:
    if compare == "difference":
        return curves - base
    if not (base > 0).all():
        raise ValueError(
            "A ratio needs predictions above 0 at the reference. Use a difference, or a link such "
            "as np.exp."
        )
    return curves / base


def _average(
    response: Response, rows: np.ndarray, settings: list[tuple[slice, np.ndarray]]
) -> np.ndarray:
    """Average the rows' predictions at each node of the grid: (draws, nodes, outputs)."""
    draws, outputs = response.shape(rows)
    averages = []
    for part in batches(len(settings[0][1]), len(rows) * (rows.shape[1] + draws * outputs)):
        varied = np.repeat(rows[None], part.stop - part.start, axis=0)
        for features, encoded in settings:
            varied[..., features] = encoded[part, None, features]
        predicted = response.draws(varied.reshape(-1, rows.shape[1]), MOST_DRAWS)
        averages.append(predicted.reshape(draws, -1, len(rows), outputs).mean(2, np.float64))
    return np.concatenate(averages, axis=1)


def _columns(response: Response, feature: Any) -> list[Column]:
    wanted = list(feature) if pd.api.types.is_list_like(feature) else [feature]
    columns = [response.column(each) for each in wanted]
    if len(columns) not in (1, 2) or len({column.name for column in columns}) < len(columns):
        raise ValueError(f"feature must be one column or two different columns; got {feature!r}.")
    return columns


def _nodes(columns: list[Column], X: Any, grid: Any) -> pd.DataFrame:
    """Return every combination of the columns' grids, the last varying fastest."""
    if grid is None:
        grid = CURVE_POINTS if len(columns) == 1 else MAP_POINTS
    paired = len(columns) == 2 and pd.api.types.is_list_like(grid)
    grids = list(grid) if paired else [grid] * len(columns)
    if len(grids) != len(columns):
        raise ValueError("For two columns, grid must be a number or a pair of grids.")
    axes = []
    for column, each in zip(columns, grids, strict=True):
        if isinstance(each, Integral):
            check_count("grid", each, minimum=2)
            axes.append(column.grid(X, int(each)).to_frame(column.name))
        elif pd.api.types.is_list_like(each) and len(each):
            axes.append(pd.DataFrame({column.name: list(each)}))
        else:
            raise ValueError(f"grid must be a number of points or a list of values; got {each!r}.")
    return axes[0].merge(axes[1], how="cross") if len(axes) == 2 else axes[0]
