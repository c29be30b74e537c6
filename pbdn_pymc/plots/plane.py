"""A grid over two columns of a table, on which maps are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage

from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.options import check_count
from pbdn_pymc.plots.scales import FEW_VALUES, Scale, spread
from pbdn_pymc.plots.style import colour, marker
from pbdn_pymc.results.response import response_of
from pbdn_pymc.tables.frames import as_frame
from pbdn_pymc.tables.user_columns import take_rows

MARGIN = 0.06
MOST_LEVELS = 12
MOST_POINTS = 2000


@dataclass(frozen=True)
class Plane:
    """Two columns of X. On the grid, every other column is at its median or commonest value."""

    scales: tuple[Scale, ...]
    places: list[int]  # the positions of the two columns in X
    points: np.ndarray  # (rows, 2)
    across: np.ndarray
    up: np.ndarray
    grid: Any  # a table like X, with a row for each node, `across` varying fastest

    @classmethod
    def of(
        cls, X: Any, features: Sequence[Any] | None, resolution: int, model: Any = None
    ) -> "Plane":
        """Lay out two columns. For one of our estimators, by default its two most important."""
        check_count("resolution", resolution, minimum=2)
        frame = as_frame(X)
        table = pd.DataFrame(dense(X)).add_prefix("x") if frame is None else frame.copy()
        if table.empty:
            raise ValueError("X is empty.")
        categories = set()
        if isinstance(model, Estimator):
            response = response_of(model, X)
            if frame is None and table.shape[1] == len(response.columns):
                table.columns = pd.Index(response.names)
            used = {c.name: c for c in response.columns if not c.unused}
            where = {name: column.place(X) for name, column in used.items()}
            if features is None and table.shape[1] > 2 and len(used) > 1:
                ranked = [where[name] for name in model.importance(X).index if name in used]
                features = table.columns[ranked[:2]]
            for name, column in used.items():  # text may hold numbers or dates
                table.isetitem(where[name], column.values(X).array)
            categories = {where[name] for name in used if used[name].is_category}
        places = _places(table, features)

        scales = tuple(_scale(table.iloc[:, place], place in categories) for place in places)
        points = [s.positions(table.iloc[:, at]) for s, at in zip(scales, places, strict=True)]
        across, up = (
            np.linspace(*_ends(*each), resolution) for each in zip(scales, points, strict=True)
        )
        typical = [_typical(table.iloc[:, at], at in categories) for at in range(table.shape[1])]
        grid = pd.concat(typical, axis=1).iloc[np.zeros(resolution**2, int)].reset_index(drop=True)
        for scale, place, nodes in zip(scales, places, np.meshgrid(across, up), strict=True):
            grid.isetitem(place, scale.values(nodes.ravel()))
        moved = np.column_stack([spread(each, seed) for seed, each in enumerate(points)])
        return cls(scales, places, moved, across, up, grid.to_numpy() if frame is None else grid)

    def thinned(self) -> "Plane":
        """Return the plane with about half as many nodes along each axis."""
        kept = evenly(len(self.up), len(self.up) // 2 + 1)
        grid = take_rows(self.grid, (kept[:, None] * len(self.across) + kept).ravel())
        return replace(self, across=self.across[kept], up=self.up[kept], grid=grid)

    def shaped(self, values: Any) -> np.ndarray:
        """Fold values (nodes, ...) into (up, across, ...)."""
        return np.reshape(values, (len(self.up), len(self.across), *np.shape(values)[1:]))

    def image(self, ax: Axes, values: Any, **options: Any) -> AxesImage:
        """Paint a value or a colour at each node."""
        (left, right), (bottom, top) = (
            nodes[[0, -1]] + (nodes[1] - nodes[0]) * np.array([-0.5, 0.5])
            for nodes in (self.across, self.up)
        )
        extent = (left, right, bottom, top)
        return ax.imshow(
            self.shaped(values), origin="lower", extent=extent, aspect="auto", **options
        )

    def outline(self, ax: Axes, values: Any, level: float) -> None:
        """Draw the line on which the values cross a level, if they do."""
        if np.min(values) < level < np.max(values):
            ax.contour(
                self.across, self.up, self.shaped(values), [level], colors="black", linewidths=0.9
            )

    def scatter(self, ax: Axes, chosen: np.ndarray, code: int, **options: Any) -> PathCollection:
        """Draw the rows of a mask in a class's colour and marker, or a sample if they are many."""
        rows = np.flatnonzero(chosen)
        rows = rows[sample_of(len(rows), MOST_POINTS)]
        style: dict[str, Any] = {
            "s": float(np.clip(5000 / max(len(rows), 1), 4, 28)),
            "color": colour(code),
            "edgecolors": "0.15",
            "linewidths": 0.4 if len(rows) < 500 else 0.1,
        }
        return ax.scatter(*self.points[rows].T, marker=marker(code), **style | options)

    def label(self, ax: Axes) -> None:
        """Name the axes, and fit them to the grid."""
        for scale, axis in zip(self.scales, (ax.xaxis, ax.yaxis), strict=True):
            scale.label(axis)
        ax.set(xlim=self.across[[0, -1]], ylim=self.up[[0, -1]])


def _scale(column: pd.Series, categories: bool) -> Scale:
    """Choose a column's scale. Of many categories, the commonest are kept."""
    if column.isna().all():
        raise ValueError(f"Column {column.name!r} holds only gaps, so it cannot be an axis.")
    scale = Scale.of(str(column.name), column, categories)
    if scale.levels is None:
        return scale
    common = column[column.isin(column.value_counts().index[:MOST_LEVELS])]
    ordered = common.sort_values(
        key=lambda each: each.astype(str) if each.dtype == object else each
    )
    return Scale.of(scale.name, ordered, categories=True)


def _ends(scale: Scale, points: np.ndarray) -> tuple[float, float]:
    """Return the range of an axis. It leaves out stray values far beyond all the others."""
    if scale.levels is not None:
        return -0.5, len(scale.levels) - 0.5
    first, last = np.nanquantile(points, [0.02, 0.98], method="nearest")
    reach = 2 * (last - first) or np.inf
    near = points[(first - reach <= points) & (points <= last + reach)]
    distinct = np.unique(near)
    pad = MARGIN * np.ptp(near) or 0.5
    if 1 < len(distinct) <= FEW_VALUES:
        pad = max(pad, np.diff(distinct).min() / 2)
    return near.min() - pad, near.max() + pad


def _typical(column: pd.Series, categories: bool) -> pd.Series:
    if column.dtype.kind in "iufmM" and not categories and column.notna().any():
        return pd.Series([column.median()], name=column.name)
    commonest = column.mode()
    return (commonest if len(commonest) else column).iloc[:1].reset_index(drop=True)


def _places(table: pd.DataFrame, features: Any) -> list[int]:
    columns = list(table.columns)
    if features is None and len(columns) != 2:
        raise ValueError(
            f"A map has two axes, but X has {len(columns)} columns."
            + " Name two, as in features=(0, 1)." * (len(columns) > 2)
        )
    places = []
    for each in (0, 1) if features is None else np.atleast_1d(np.array(features, dtype=object)):
        if each in columns:
            places.append(columns.index(each))
        elif isinstance(each, Integral) and 0 <= int(each) < len(columns):
            places.append(int(each))
        else:
            raise ValueError(f"{each!r} is neither the name nor the position of a column of X.")
    if len(places) != 2 or places[0] == places[1]:
        raise ValueError(f"features must name two different columns; got {features!r}.")
    return places
