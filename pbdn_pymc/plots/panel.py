"""The paper's view of one layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.plots.plane import MOST_POINTS, Plane
from pbdn_pymc.plots.style import class_order, colour, grid_of_axes, plain, require_pbdn, shades
from pbdn_pymc.results.response import made_up_rows
from pbdn_pymc.tables.targets import codes_among
from pbdn_pymc.tables.user_columns import columns_of

NUMBER_GAP = 0.1
"""The least distance between two subtypes' labels, as a fraction of the panel's width."""


def layer_panel(
    model: Any,
    X: Any,
    y: Any,
    layer: int = -1,
    *,
    features: Sequence[Any] | None = None,
    threshold: float | None = None,
    resolution: int = 150,
    axes: Any = None,
) -> np.ndarray:
    """Draw, for each class, its weights, polytope violations, probability and subtypes.

    For a model of two columns, the middle panels are maps. For more columns they show the rows
    of X, each coloured by its own value, because a slice through the other columns would miss
    most of what the layer does. A pale bar is a hyperplane that is merged into another's subtype.

    Parameters
    ----------
    model : PBDNClassifier
    X, y : table and labels
    layer : int, default=-1
    features, resolution
        As in `decision_regions`.
    threshold : float, optional
        The probability that the polytope bounds, which a map also shows as a line. By default
        0.5, or the class's share of y if its probability hardly ever crosses 0.5.
    axes : array of Axes of shape (classes, 4), optional

    Returns
    -------
    ndarray of Axes of shape (classes, 4)
    """
    require_pbdn(model)
    used = [column for column in columns_of(model.fit_.inputs) if not column.unused]
    mapped = len(used) <= 2
    plane = Plane.of(X, features, resolution if mapped else min(resolution, 2), model)
    codes = codes_among(model.classes_, y, len(plane.points))
    rows = plane.grid if mapped else X
    with made_up_rows():
        own = model.side_probabilities(rows, layer).to_numpy()
        levels = _thresholds(own, codes) if threshold is None else [threshold] * own.shape[1]
        counted = {level: model.violations(rows, level, layer).to_numpy() for level in set(levels)}
    broken = np.column_stack([counted[level][:, code] for code, level in enumerate(levels)])
    hyperplanes, subtypes = model.subtypes(layer, merge=False, encoded=True), model.subtypes(layer)
    names = {column.place(plane.grid): column.name for column in used}
    centres = _centres(subtypes, plane, [names.get(place) for place in plane.places])

    axes = grid_of_axes(axes, (len(model.classes_), 4), (3.3, 2.7))
    for code, (weights, counts, chances, places) in zip(class_order(model), axes, strict=True):
        mine = subtypes.index.codes[0] == code
        numbers = subtypes.index.codes[1][mine]
        r = hyperplanes.iloc[hyperplanes.index.codes[0] == code, 0]
        for place, bar in enumerate(weights.bar(range(len(r)), r, color=colour(code))):
            bar.set_alpha(1.0 if place in numbers else 0.35)
        weights.set(xlabel="hyperplane", ylabel=f"y = {plain(model.classes_[code], 24)}")
        weights.set_xlim(-0.6, hyperplanes.index.codes[1].max() + 0.6)
        weights.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

        paint, most = plane.image if mapped else _rows_of(plane), max(1, broken[:, code].max())
        steps = shades(code, most + 1)
        drawn = paint(counts, broken[:, code], cmap=steps, vmin=-0.5, vmax=most + 0.5)
        key = counts.figure.colorbar(drawn, ax=counts, ticks=MaxNLocator(5, integer=True))
        key.set_label(f"at probability {levels[code]:.3g}")
        # The colours span the probabilities that occur, or a rare class would be all white.
        chances.figure.colorbar(paint(chances, own[:, code], cmap=shades(code)), ax=chances)
        if mapped:
            plane.outline(chances, own[:, code], levels[code])

        plane.scatter(places, codes != code, code, color="0.85", s=6, linewidths=0)
        plane.scatter(places, codes == code, code, s=8, linewidths=0)
        _number_points(places, plane, centres[mine], numbers)
        for ax in (counts, chances, places):
            plane.label(ax)
    titles = ("weights r", "inequalities broken", "probability of the class", "subtypes")
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title)
    return axes


def _thresholds(own: np.ndarray, codes: np.ndarray) -> list[float]:
    """Choose for each class a probability that divides its values `own` (rows, classes)."""
    shares = (np.bincount(codes, minlength=own.shape[1]) / len(codes)).clip(1e-6, 1 - 1e-6)
    low, high = np.quantile(own, [0.02, 0.98], axis=0)
    return np.where((low < 0.5) & (high > 0.5), 0.5, shares).tolist()


def _rows_of(plane: Plane) -> Any:
    """Return a function like `Plane.image` that colours rows, with the unusual values on top."""

    def paint(ax: Axes, values: np.ndarray, **options: Any) -> Any:
        rows = sample_of(len(values), MOST_POINTS)
        rows = rows[np.argsort(np.abs(values[rows] - np.median(values)), kind="stable")]
        style: dict[str, Any] = {"s": 12, "edgecolors": "0.6", "linewidths": 0.2}
        x, y = plane.points[rows].T
        return ax.scatter(x, y, c=values[rows], **style | options)

    return paint


def _centres(subtypes: pd.DataFrame, plane: Plane, names: list[str | None]) -> np.ndarray:
    """Return where each subtype lies (subtypes, 2). NaN on an axis that the model leaves out."""
    found = np.full((len(subtypes), 2), np.nan)
    for axis, (scale, name) in enumerate(zip(plane.scales, names, strict=True)):
        if name is None:
            continue
        cells = subtypes[name]
        if cells.dtype.kind == "f":  # also the share of a flag, and a duration in days
            found[:, axis] = cells
        elif scale.levels is None:
            found[:, axis] = scale.positions(cells)
        else:
            found[:, axis] = cells.map({str(level): at for at, level in enumerate(scale.levels)})
    return found


def _number_points(ax: Axes, plane: Plane, points: np.ndarray, numbers: np.ndarray) -> None:
    """Number the points. A number that would cover another moves aside, on a line to its point."""
    low = np.array([plane.across[0], plane.up[0]])
    span = np.array([plane.across[-1], plane.up[-1]]) - low
    turns = np.arange(200)
    spiral = 0.04 * np.sqrt(turns) * np.array([np.cos(2.4 * turns), np.sin(2.4 * turns)])
    circle = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 1.0}
    taken = np.full((1, 2), np.inf)
    for number, point in zip(numbers, points, strict=True):
        if not np.isfinite(point).all():
            continue
        spots = ((point - low) / span + spiral.T).clip(0.02, 0.98)
        room = np.linalg.norm(spots[:, None] - taken, axis=-1).min(axis=1)
        spot = spots[np.minimum(room, NUMBER_GAP).argmax()]
        taken, (x, y) = np.vstack([taken, spot]), low + span * spot
        ax.plot([point[0], x], [point[1], y], color="black", linewidth=0.8, marker=".")
        ax.text(x, y, str(number), ha="center", va="center", size=8, bbox=circle)
