"""Whether the rows that had one treatment resemble those that had another."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pbdn_pymc.estimators.causal import PBDNCausal
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.plots.style import colour, legend_above, one_axes, plain

BINS, POINTS = 25, 2000
type Legend = list[tuple[Any, Any]]


def overlap(model: Any, X: Any, treatment: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the propensity against the treatment given, and mark the rows with no counterpart.

    Arms get a histogram each, of the second arm's chance or, of several, the least likely arm's.
    Doses are plotted against the expected dose.

    Parameters
    ----------
    model : PBDNCausal
    X : table of shape (rows, columns)
    treatment : array of shape (rows,)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, PBDNCausal):
        raise TypeError(f"This plot needs a PBDNCausal, not {type(model).__name__}.")
    table = model.overlap(X)
    given, lone = model._terms.coded(treatment, len(table)), ~table.pop("has_counterpart").values
    ax = one_axes(ax)
    if model.treatments_ is None:
        legend = _doses(ax, table.to_numpy()[:, 0], given, lone, model._terms.compared)
    else:
        legend = _arms(ax, table, given, lone, model.treatments_)
    legend_above(ax, *zip(*legend, strict=True))
    return ax


def _arms(ax: Axes, chances: pd.DataFrame, given: Any, lone: Any, arms: np.ndarray) -> Legend:
    if len(arms) == 2:
        values, name, most = chances.iloc[:, 1], f"chance of {plain(arms[1])}", 1.0
    else:
        values, name, most = chances.min(axis=1), "chance of the least likely arm", 1 / len(arms)
    edges = np.linspace(0, most, BINS + 1)
    legend: Legend = []
    for code, arm in enumerate(arms):
        counts = np.histogram(values[given == code], edges)[0]
        ax.stairs(counts, edges, color=colour(code), fill=True, alpha=0.2)
        legend.append((ax.stairs(counts, edges, color=colour(code), linewidth=1.5), f"given {arm}"))
    if lone.any():
        (rug,) = ax.plot(values[lone], np.zeros(lone.sum()), "k|", markersize=12, clip_on=False)
        legend.append((rug, "no counterpart"))
    ax.set(xlabel=name, ylabel="rows", xlim=(0, most), ylim=(0, None))
    return legend


def _doses(ax: Axes, expected: np.ndarray, given: Any, lone: Any, compared: tuple) -> Legend:
    some, legend = sample_of(len(given), POINTS), []
    expected, given, lone = expected[some], given[some], lone[some]
    for rows, style, name in ((~lone, "o", "has a counterpart"), (lone, "x", "no counterpart")):
        if rows.any():
            look: dict[str, Any] = {"color": colour(style == "x"), "markersize": 4, "alpha": 0.6}
            legend.append((ax.plot(expected[rows], given[rows], style, **look)[0], name))
    lines = [ax.axhline(dose, color="0.4", linestyle="--", linewidth=1) for dose in compared]
    ax.set(xlabel="expected dose", ylabel="dose given")
    return [*legend, (lines[0], "doses compared")]
