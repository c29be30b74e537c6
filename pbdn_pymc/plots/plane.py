"""A grid over two columns of a table, on which maps are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage

from pbdn_pymc.network.rows import dense
from pbdn_pymc.options import check_count
from pbdn_pymc.plots.style import colour, marker, plain

MARGIN = 0.06


@dataclass(frozen=True)
class Plane:
    """Two columns of X. On the grid, every other column is at its median or commonest value."""

    names: tuple[str, ...]
    places: list[int]
    points: np.ndarray  # (rows, 2)
    across: np.ndarray
    up: np.ndarray
    grid: Any  # a table like X, with a row for each node, `across` varying fastest

    @classmethod
    def of(cls, X: Any, features: Sequence[Any] | None, resolution: int) -> "Plane":
        check_count("resolution", resolution, minimum=2)
        table = X.to_pandas() if hasattr(X, "to_pandas") else X
        named = isinstance(table, pd.DataFrame)
        table = table if named else pd.DataFrame(dense(X)).add_prefix("x")
        if table.empty:
            raise ValueError("X is empty.")
        places = _places(table, features)
        points = table.iloc[:, places].to_numpy(np.float64, na_value=np.nan)
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        pad = np.where(high > low, MARGIN * (high - low), 0.5)
        across, up = np.linspace(low - pad, high + pad, resolution).T
        typical = pd.concat([_typical(column) for _, column in table.items()], axis=1)
        grid = typical.iloc[np.zeros(resolution**2, int)].reset_index(drop=True)
        for place, values in zip(places, np.meshgrid(across, up), strict=True):
            grid.isetitem(place, values.ravel())
        names = tuple(str(table.columns[place]) for place in places)
        return cls(names, places, points, across, up, grid if named else grid.to_numpy())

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

    def scatter(self, ax: Axes, rows: np.ndarray, code: int, **options: Any) -> PathCollection:
        """Draw the chosen rows in a class's colour and marker."""
        size = float(np.clip(12_000 / len(self.points), 4, 28))
        style: dict[str, Any] = {
            "s": size,
            "color": colour(code),
            "edgecolors": "0.15",
            "linewidths": 0.4,
        }
        return ax.scatter(*self.points[rows].T, marker=marker(code), **style | options)

    def label(self, ax: Axes) -> None:
        """Name the axes, and fit them to the grid."""
        ax.set(xlabel=plain(self.names[0]), ylabel=plain(self.names[1]))
        ax.set(xlim=self.across[[0, -1]], ylim=self.up[[0, -1]])


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(column.notna().any())


def _typical(column: pd.Series) -> pd.Series:
    if _is_number(column):
        return pd.Series([column.median()], name=column.name)
    commonest = column.mode()
    return (commonest if len(commonest) else column).iloc[:1].reset_index(drop=True)


def _places(table: pd.DataFrame, features: Sequence[Any] | None) -> list[int]:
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
    for place in places:
        if not _is_number(table.iloc[:, place]):
            raise ValueError(
                f"Column {columns[place]!r} holds no numbers, so it cannot be an axis."
            )
    return places
