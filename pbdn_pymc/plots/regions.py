"""Where a classifier predicts each class, and how surely."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from pbdn_pymc.options import check_number
from pbdn_pymc.plots.plane import Plane
from pbdn_pymc.plots.style import (
    class_order,
    colour,
    has_draws,
    legend_above,
    one_axes,
    plain,
    require_classifier,
)
from pbdn_pymc.results.response import made_up_rows
from pbdn_pymc.tables.targets import codes_among

DEEPEST_TINT = 0.5
HATCH, HATCH_COLOUR = "////", (0.0, 0.0, 0.0, 0.3)

ONE_SIDED = 0.95
"""If one class is predicted on this much of the map, classes are compared with their base rates."""


def decision_regions(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[Any] | None = None,
    prob: float = 0.9,
    resolution: int = 150,
    ax: Axes | None = None,
) -> Axes:
    """Map the predicted class, paler where the runner-up is close, under the rows of X.

    Where there are posterior draws, hatching marks where the leading classes' intervals overlap.
    If one class would fill the map, as it does when the others are rare, the map instead shows
    the class that is furthest above its average probability, and says so.

    Parameters
    ----------
    model : fitted classifier
    X, y : table and labels
        X sets the map's range. Its rows are drawn if y is given.
    features : pair of names or positions, optional
        The axes, which may hold numbers, dates or categories. By default the two most important
        columns. The others stay at their typical values.
    prob : float, default=0.9
        Mass of the credible intervals.
    resolution : int, default=150
        Grid nodes along each axis.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_classifier(model)
    check_number("prob", prob, above=0, below=1)
    plane = Plane.of(X, features, resolution, model)
    codes = None if y is None else codes_among(model.classes_, y, len(plane.points))
    coarse = plane.thinned()  # intervals cost more than predictions, and hatching has no fine edge
    with made_up_rows():
        p = model.predict_proba(plane.grid)
        ends = model.predict_interval(coarse.grid, prob) if has_draws(model) else None
    one_sided = np.bincount(p.argmax(axis=1)).max() > ONE_SIDED * len(p)
    usual = model.predict_proba(X).mean(axis=0).clip(1e-12) if one_sided else np.ones(p.shape[1])

    ax = one_axes(ax)
    _paint(ax, plane, p / usual)
    classes, labels = range(p.shape[1]), list(model.classes_)
    handles: list[Artist] = [Patch(color=colour(code)) for code in classes]
    if codes is not None:  # the rarest class is drawn last, on top
        for code in np.argsort(-np.bincount(codes, minlength=len(classes)), kind="stable").tolist():
            handles[code] = plane.scatter(ax, codes == code, code, zorder=3)
    rarest = labels[usual.argmin()]
    handles, labels = ([each[code] for code in class_order(model)] for each in (handles, labels))
    if ends is not None:
        handles.append(_hatch(ax, coarse, ends / usual[:, None]))
        labels.append(f"{100 * prob:g}% intervals overlap")
    plane.label(ax)
    legend_above(ax, handles, labels)
    if one_sided:
        _probability_lines(ax, plane, p[:, usual.argmin()])
        ax.set_xlabel(
            f"{ax.get_xlabel()}\nColour: the class furthest above its average probability.\n"
            f"Dotted: probability of {plain(rarest, 20)}, on average "
            f"{100 * usual.min():.2g}%."
        )
    return ax


def _paint(ax: Axes, plane: Plane, scores: np.ndarray) -> None:
    """Colour each node by its leading class, and draw the borders between classes."""
    scores = scores / scores.sum(axis=1, keepdims=True)
    nodes, (second, first) = np.arange(len(scores)), np.argsort(scores, axis=1)[:, -2:].T
    classes = range(scores.shape[1])
    tint = DEEPEST_TINT * (scores[nodes, first] - scores[nodes, second])[:, None]
    colours = to_rgba_array([colour(code) for code in classes])[first, :3]
    plane.image(ax, (1.0 - tint * (1.0 - colours)).clip(0, 1), interpolation="bilinear")
    for code in classes if len(classes) > 2 else [1]:
        plane.outline(ax, scores[:, code] - np.delete(scores, code, axis=1).max(axis=1), 0.0)


def _probability_lines(ax: Axes, plane: Plane, p: np.ndarray) -> None:
    """Draw a few labelled lines of equal probability, at round values."""
    levels = np.unique([float(f"{each:.1g}") for each in np.quantile(p, [0.1, 0.35, 0.7, 0.93])])
    levels = levels[(p.min() < levels) & (levels < p.max())]
    if len(levels):
        style: dict[str, Any] = {"colors": "0.15", "linestyles": "dotted", "linewidths": 1}
        lines = ax.contour(plane.across, plane.up, plane.shaped(p), levels, zorder=4, **style)
        for text in ax.clabel(lines, fmt=lambda level: f"{100 * level:.2g}%", fontsize="small"):
            text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 1, "alpha": 0.8})


def _hatch(ax: Axes, plane: Plane, ends: np.ndarray) -> Patch:
    """Hatch where no class's interval lies above all the others, and return the legend's key."""
    overlap = np.sort(ends[..., 1], axis=1)[:, -2] - ends[..., 0].max(axis=1)
    field = plane.shaped(overlap.clip(-1, 1))
    filled = ax.contourf(plane.across, plane.up, field, [0, 2], colors="none", hatches=[HATCH])
    filled.set(hatchcolor=HATCH_COLOUR, hatch_linewidth=0.6)
    return Patch(facecolor="none", edgecolor=HATCH_COLOUR, hatch=HATCH)
