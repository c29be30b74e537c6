"""The effect of one column as a curve, and of two columns as a map."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.options import check_count
from pbdn_pymc.plots.scales import Scale, spelled, spread
from pbdn_pymc.plots.style import colour, legend_above, marker, one_axes, plain, quantity
from pbdn_pymc.results.effects import effects as effects_of
from pbdn_pymc.results.response import made_up_rows, response_of
from pbdn_pymc.tables.user_columns import Column

MOST_LEVELS = 16
"""Of more categories than this, those with the highest and lowest predictions are drawn."""

FEW_VALUES = 2
RUG_ROWS = 300


def effects(
    model: Any, X: Any, feature: Any, *, individual: int = 0, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the average prediction against one column, with its credible band, or map two columns.

    Ticks along the bottom, or dots on a map, show where the rows of X lie.

    Parameters
    ----------
    model : fitted estimator or xarray.DataTree
    X : table of shape (rows, columns)
    feature : str, int, or a pair of them
    individual : int, default=0
        Also draw the curves of this many single rows. They need one column and one class.
    ax : matplotlib.axes.Axes, optional
    **options
        `grid`, `label`, `prob`, `reference`, `compare` and the others of `pbdn_pymc.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("individual", individual, minimum=0)
    if "rows" in options:
        raise TypeError("To draw the curves of single rows, pass their number as individual=.")
    response = response_of(model, X, options.get("name"), options.get("link"))
    wanted = feature if pd.api.types.is_list_like(feature) else [feature]
    columns, shown = [response.column(f) for f in wanted], response.chosen(options.get("label"))
    labels = [None] if response.outputs is None else response.outputs[shown].tolist()
    if len(shown) > 1 and (individual or len(columns) > 1):
        raise ValueError(
            f"A map, or single rows' curves, show one class: pass one of {labels} as label=."
        )
    if individual and len(columns) > 1:
        raise ValueError("individual draws curves, so feature must be one column.")

    table = effects_of(model, X, feature, **options)
    nodes, values = table.iloc[:: len(shown)], table.iloc[:, -3:].to_numpy()
    values = values.reshape(len(nodes), len(shown), 3)
    scales = [_scale(column, nodes[column.name], values[:, 0, 0]) for column in columns]
    at = np.array([scale.positions(nodes[scale.name]) for scale in scales])
    cells = [column.values(X) for column in columns]
    rug = [s.positions(c)[sample_of(len(c), RUG_ROWS)] for s, c in zip(scales, cells, strict=True)]
    title = quantity(response, labels[0] if len(shown) == 1 else None)
    if (reference := options.get("reference")) is not None:
        is_ratio = options.get("compare") == "ratio"
        bases = reference if len(columns) > 1 else [reference]
        at_base = (
            f"{plain(c.name, 18)} = {plain(spelled(v), 18)}"
            for c, v in zip(columns, bases, strict=True)
        )
        title += f"\n{'ratio to' if is_ratio else 'difference from'} {', '.join(at_base)}"
        title += f"\n({table.columns.name})" if table.columns.name else ""

    ax = one_axes(ax)
    for scale, axis in zip(scales, (ax.xaxis, ax.yaxis), strict=False):
        scale.label(axis)
        if scale.levels is not None and (count := nodes[scale.name].nunique()) > MOST_LEVELS:
            axis.set_label_text(f"{axis.get_label_text()} ({MOST_LEVELS} of {count:,} categories)")
    if len(columns) == 2:
        _map(
            ax,
            at,
            values[:, 0, 0],
            np.array([spread(each, seed) for seed, each in enumerate(rug)]),
            title,
        )
        return ax
    if individual:
        rows = sample_of(len(cells[0]), individual).tolist()
        with made_up_rows():  # the average has already warned of any that are unfamiliar
            singles = effects_of(model, X, feature, rows=rows, **options).iloc[:, -3].to_numpy()
        ax.plot(at[0], singles.reshape(len(rows), -1).T, color="0.5", linewidth=0.6, alpha=0.5)
    if scales[0].levels is None:
        handles = [draw_curve(ax, at[0], values[:, k], code) for k, code in enumerate(shown)]
        inside = rug[0][(np.nanmin(at) <= rug[0]) & (rug[0] <= np.nanmax(at))]
        along = ax.get_xaxis_transform()
        ax.plot(inside, np.full(len(inside), 0.015), "|", color="0.2", alpha=0.3, transform=along)
    else:
        shifts = np.linspace(-0.25, 0.25, len(shown) + 2)[1:-1]
        handles = [_dots(ax, at[0] + shifts[k], values[:, k], code) for k, code in enumerate(shown)]
        ax.set_xlim(-0.5, len(scales[0].levels) - 0.5)
    if reference is not None:
        ax.axhline(float(is_ratio), color="0.5", linestyle="--", linewidth=1, zorder=0)
    ax.set_ylabel(title)
    if len(shown) > 1:
        legend_above(ax, handles, labels)
    return ax


def _scale(column: Column, nodes: pd.Series, means: np.ndarray) -> Scale:
    """Choose a column's scale. Two values, such as a flag's, are drawn as categories."""
    scale = Scale.of(column.name, nodes, column.is_category or nodes.nunique() <= FEW_VALUES)
    if scale.levels is None or len(scale.levels) <= MOST_LEVELS:
        return scale
    ranked = pd.Series(means).groupby(nodes.to_numpy(object), sort=False).mean().sort_values().index
    ends = ranked[: MOST_LEVELS // 2].append(ranked[-MOST_LEVELS // 2 :])
    return Scale(column.name, "category", ends)


def draw_curve(ax: Axes, at: np.ndarray, values: np.ndarray, code: int) -> Any:
    """Draw values (points, 3) as a mean with its band, and return the line."""
    order = np.argsort(at)
    mean, lower, upper = values[order].T
    if np.isfinite(lower).all():
        ax.fill_between(at[order], lower, upper, color=colour(code), alpha=0.25, linewidth=0)
    style: dict[str, Any] = {
        "marker": marker(code),
        "markersize": 4,
        "markevery": max(1, len(at) // 6),
    }
    return ax.plot(at[order], mean, color=colour(code), linewidth=2, **style)[0]


def _dots(ax: Axes, at: np.ndarray, values: np.ndarray, code: int) -> Any:
    mean, lower, upper = values.T
    if np.isfinite(lower).all():
        ax.vlines(at, lower, upper, color=colour(code), alpha=0.5, linewidth=3)
    return ax.plot(at, mean, color=colour(code), linestyle="", marker=marker(code))[0]


def _map(ax: Axes, at: np.ndarray, means: np.ndarray, rows: np.ndarray, title: str) -> None:
    known = np.isfinite(at).all(axis=0)
    field = pd.Series(means[known]).groupby([at[1, known], at[0, known]]).mean().unstack()
    mesh = ax.pcolormesh(field.columns, field.index, field, shading="nearest", cmap="cividis")
    ax.figure.colorbar(mesh, ax=ax, label=title)
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.scatter(rows[0], rows[1], s=4, color="white", edgecolors="black", linewidths=0.2, alpha=0.7)
    ax.set(**limits)
