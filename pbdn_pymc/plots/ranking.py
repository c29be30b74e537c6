"""Columns in order of their weight: over a whole table, and in one row's prediction."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pbdn_pymc.options import check_count
from pbdn_pymc.plots.scales import spelled
from pbdn_pymc.plots.style import colour, list_size, one_axes, plain, quantity
from pbdn_pymc.results.contributions import contributions, reasons
from pbdn_pymc.results.importance import importance as importance_of
from pbdn_pymc.results.response import made_up_rows, response_of
from pbdn_pymc.results.summary import number
from pbdn_pymc.tables.user_columns import take_rows

LOWERS, RAISES = colour(0), colour(5)


def importance(
    model: Any, X: Any, *, most: int = 20, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the importance of the leading columns, with credible intervals.

    Parameters
    ----------
    model : fitted estimator or xarray.DataTree
    X : table of shape (rows, columns)
    most : int, default=20
        The number of columns to show.
    ax : matplotlib.axes.Axes, optional
    **options
        `label`, `prob`, `name` and `link`, as in `pbdn_pymc.importance`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("most", most)
    table = importance_of(model, X, **options)
    response = response_of(model, X, options.get("name"), options.get("link"))
    ax = one_axes(ax, list_size(min(most, len(table))))
    return draw_importance(ax, table, most, quantity(response, options.get("label")))


def draw_importance(ax: Axes, table: pd.DataFrame, most: int, predicted: str) -> Axes:
    """Draw the first rows of a table of importance."""
    top = table.head(most)
    ax.barh(range(len(top)), top["mean"], height=0.7, color=colour(0), alpha=0.6)
    _whiskers(ax, top["lower"].to_numpy(), top["upper"].to_numpy())
    _list(ax, [plain(name) for name in top.index])
    ax.set_xlabel(f"mean change in {predicted} when shuffled")
    if len(top) < len(table):
        ax.set_ylabel(f"{len(top)} of {len(table):,} columns")
    return ax


def waterfall(
    model: Any, X: Any, row: int = 0, *, most: int = 10, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the steps from the baseline to one row's prediction, a column at a time.

    The line at the end of each step is the credible interval of that step's length.

    Parameters
    ----------
    model : fitted estimator or xarray.DataTree
    X : table of shape (rows, columns)
    row : int, default=0
        The position in X of the row to explain.
    most : int, default=10
        The number of columns to show. The others make one last step.
    ax : matplotlib.axes.Axes, optional
    **options
        `label`, `background`, `orders`, `prob`, `name` and `link`, as in `pbdn_pymc.reasons`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("most", most)
    one = take_rows(X, [row])
    table = reasons(model, one, **options).droplevel("row")
    options.pop("prob", None)
    with made_up_rows():  # any warning about the row has been given
        baseline = contributions(model, one, **options).iloc[0, -1]
    response = response_of(model, X, options.get("name"), options.get("link"))

    top, rest = table.head(most), table["mean"].iloc[most:]
    names = [f"{plain(k, 24)} = {plain(spelled(v), 20)}" for k, v in top["value"].items()]
    names += [f"{len(rest):,} other column{'s' * (len(rest) > 1)}"] * bool(len(rest))
    steps = np.append(top["mean"], rest.sum())[: len(names)]
    ends = baseline + np.cumsum(steps)
    starts = ends - steps

    ax = one_axes(ax, list_size(len(names) + 1))
    ax.use_sticky_edges = False
    colours = [RAISES if step > 0 else LOWERS for step in steps]
    ax.barh(range(len(steps)), steps, left=starts, height=0.7, color=colours, alpha=0.7)
    _whiskers(ax, *(starts[: len(top)] + top[end].to_numpy() for end in ("lower", "upper")))
    ax.axvline(baseline, color="0.5", linestyle=":", label=f"baseline {number(baseline)}")
    ax.axvline(ends[-1], color="black", linewidth=1, label=f"this row {number(ends[-1])}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    _list(ax, names)
    sizes = ax.secondary_yaxis("right")
    sizes.set_yticks(range(len(steps)), [_signed(step, np.abs(steps).max()) for step in steps])
    sizes.tick_params(length=0)
    label = None if response.outputs is None else table[response.outputs.name].iloc[0]
    ax.set_xlabel(quantity(response, label))
    return ax


def _signed(step: float, largest: float) -> str:
    """Write a step to the decimal place of the largest step's third digit."""
    decimals = 2 - int(np.floor(np.log10(largest))) if largest > 0 else 0
    return f"{step:+z,.{max(decimals, 0)}f}"


def _whiskers(ax: Axes, lower: np.ndarray, upper: np.ndarray) -> None:
    if np.isfinite(lower).all():
        ax.hlines(range(len(lower)), lower, upper, color="black", linewidth=1)


def _list(ax: Axes, names: list[str]) -> None:
    """Name the lines of the plot, the first at the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
