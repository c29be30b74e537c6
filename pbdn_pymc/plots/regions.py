"""Where a classifier predicts each class, and how surely."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from pbdn_pymc.estimators.inspection import Inspection
from pbdn_pymc.explain.naming import codes_among
from pbdn_pymc.options import check_number
from pbdn_pymc.plots.plane import Plane
from pbdn_pymc.plots.style import colour, legend_below, one_axes, require_classifier

DEEPEST_TINT = 0.5
HATCH, HATCH_COLOUR = "////", (0.0, 0.0, 0.0, 0.3)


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

    Parameters
    ----------
    model : fitted classifier
    X, y : table and labels
        X sets the map's range. Its rows are drawn if y is given.
    features : pair of names or positions, optional
        The axes, where X has more than two columns. The others stay at their typical values.
    prob : float, default=0.9
        Mass of the credible intervals.
    resolution : int, default=150
        Grid nodes along each axis.
    ax : matplotlib.axes.Axes, optional
    """
    require_classifier(model)
    check_number("prob", prob, above=0, below=1)
    plane = Plane.of(X, features, resolution)
    codes = None if y is None else codes_among(model.classes_, y, len(plane.points))
    p = model.predict_proba(plane.grid)
    nodes, (second, first) = np.arange(len(p)), np.argsort(p, axis=1)[:, -2:].T
    classes = range(p.shape[1])

    ax = one_axes(ax)
    tint = DEEPEST_TINT * (p[nodes, first] - p[nodes, second])[:, None]
    colours = to_rgba_array([colour(code) for code in classes])[first, :3]
    plane.image(ax, (1.0 - tint * (1.0 - colours)).clip(0, 1), interpolation="bilinear")
    for code in classes if len(classes) > 2 else [1]:
        plane.outline(ax, p[:, code] - np.delete(p, code, axis=1).max(axis=1), 0.0)
    handles: list[Artist] = [
        Patch(color=colour(code))
        if codes is None
        else plane.scatter(ax, codes == code, code, zorder=3)
        for code in classes
    ]
    labels = list(model.classes_)
    if isinstance(model, Inspection) and model._has_draws():
        # Intervals cost several times what predictions do, and hatching needs no fine edge.
        handles.append(_hatch(ax, model, Plane.of(X, features, resolution // 2 + 1), prob))
        labels.append(f"{100 * prob:g}% intervals overlap")
    plane.label(ax)
    legend_below(ax, handles, labels)
    return ax


def _hatch(ax: Axes, model: Any, plane: Plane, prob: float) -> Patch:
    """Hatch where no class's interval lies above all the others, and return the legend's key."""
    ends = model.predict_interval(plane.grid, prob)
    overlap = np.sort(ends[..., 1], axis=1)[:, -2] - ends[..., 0].max(axis=1)
    filled = ax.contourf(
        plane.across, plane.up, plane.shaped(overlap), [0, 2], colors="none", hatches=[HATCH]
    )
    filled.set(hatchcolor=HATCH_COLOUR, hatch_linewidth=0.6)
    return Patch(facecolor="none", edgecolor=HATCH_COLOUR, hatch=HATCH)
