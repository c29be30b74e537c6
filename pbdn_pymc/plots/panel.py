"""The paper's view of one layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pbdn_pymc.explain.naming import codes_among
from pbdn_pymc.plots.plane import Plane
from pbdn_pymc.plots.style import colour, grid_of_axes, plain, require_pbdn, shades


def layer_panel(
    model: Any,
    X: Any,
    y: Any,
    layer: int = -1,
    *,
    features: Sequence[Any] | None = None,
    threshold: float = 0.5,
    resolution: int = 150,
    axes: Any = None,
) -> np.ndarray:
    """Draw, for each class, its weights, polytope violations, probability and subtypes.

    Parameters
    ----------
    model : PBDNClassifier
    X, y : table and labels
    layer : int, default=-1
    features, resolution
        As in `decision_regions`.
    threshold : float, default=0.5
        The probability that the polytope bounds, also drawn as a line on the probability.
    axes : array of Axes of shape (classes, 4), optional
    """
    require_pbdn(model)
    plane = Plane.of(X, features, resolution)
    codes = codes_among(model.classes_, y, len(plane.points))
    broken = model.violations(plane.grid, threshold, layer).to_numpy()
    own = model.side_probabilities(plane.grid, layer).to_numpy()
    subtypes = model.subtypes(layer)
    centres = _centres(model, subtypes, plane)

    axes = grid_of_axes(axes, (len(model.classes_), 4), (3.1, 2.6))
    for code, (weights, counts, chances, places) in enumerate(axes):
        mine = subtypes.index.codes[0] == code
        r, most = subtypes.iloc[mine, 0], max(1, broken[:, code].max())
        weights.bar(range(len(r)), r, color=colour(code))
        weights.set(xlabel="subtype", ylabel=f"y = {plain(model.classes_[code])}")
        weights.set_xlim(-0.6, subtypes.index.codes[1].max() + 0.6)
        weights.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

        steps = shades(code, most + 1)
        image = plane.image(counts, broken[:, code], cmap=steps, vmin=-0.5, vmax=most + 0.5)
        counts.figure.colorbar(image, ax=counts, ticks=MaxNLocator(5, integer=True))
        image = plane.image(chances, own[:, code], cmap=shades(code), vmin=0, vmax=1)
        chances.figure.colorbar(image, ax=chances)
        plane.outline(chances, own[:, code], threshold)

        plane.scatter(places, codes != code, code, color="0.85", s=6, linewidths=0)
        plane.scatter(places, codes == code, code, s=8, linewidths=0)
        _number_points(places, centres[mine])
        for ax in (counts, chances, places):
            plane.label(ax)
    titles = ("weights r", "inequalities broken", "probability of the class", "subtypes")
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title)
    return axes


def _centres(model: Any, subtypes: pd.DataFrame, plane: Plane) -> np.ndarray:
    """Return the subtypes on the plane; NaN if the model does not read an axis as a number."""
    sources = model.encoder_.sources or model.encoder_.names
    by_name = isinstance(plane.grid, pd.DataFrame) and model.encoder_.sources
    names = (
        [name.strip() for name in plane.names] if by_name else [sources[v] for v in plane.places]
    )
    columns = subtypes.iloc[:, 2:].reindex(columns=names)
    return columns.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)


def _number_points(ax: Axes, points: np.ndarray) -> None:
    circle = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 1.0}
    for number, point in enumerate(points):
        if np.isfinite(point).all():
            ax.text(point[0], point[1], str(number), ha="center", va="center", size=8, bbox=circle)
