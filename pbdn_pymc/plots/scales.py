"""Laying a column along an axis, whether it holds numbers, dates or categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axis import Axis, XAxis

from pbdn_pymc.plots.style import plain
from pbdn_pymc.results.summary import number

DAY = pd.Timedelta(days=1)

FEW_VALUES, JITTER = 15, 0.28
"""A column with at most this many values is jittered, by this fraction of the gap between them."""


@dataclass(frozen=True)
class Scale:
    """How the values of one column map to positions on an axis.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "duration", "category"}
    levels : pandas.Index or None
        The categories, which lie at 0, 1, 2 and so on.
    """

    name: str
    kind: str
    levels: pd.Index | None = None

    @classmethod
    def of(cls, name: str, values: pd.Series, categories: bool = False) -> "Scale":
        """Choose the scale of some values. Categories keep the order in which they first come."""
        kinds = dict.fromkeys("iuf", "number") | {"M": "date", "m": "duration"}
        if categories or values.dtype.kind not in kinds:
            return cls(name, "category", pd.Index(values.dropna().astype(object).unique()))
        return cls(name, kinds[values.dtype.kind])

    def positions(self, values: pd.Series) -> np.ndarray:
        """Return where the values lie. Gaps and unknown categories are NaN."""
        if self.levels is not None:
            found = self.levels.get_indexer(pd.Index(values.astype(object)))
            return np.where(found < 0, np.nan, found)
        if self.kind == "date":
            return dates.date2num(pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy())
        numbers = values / DAY if self.kind == "duration" else values
        return numbers.to_numpy(np.float64, na_value=np.nan)

    def values(self, positions: np.ndarray) -> Any:
        """Return the values at some positions. A category fills the space around its own."""
        if self.levels is not None:
            return self.levels[np.clip(positions.round().astype(int), 0, len(self.levels) - 1)]
        if self.kind == "date":
            return pd.to_datetime(positions, unit="D", origin=dates.get_epoch()).round("s")
        return positions * DAY if self.kind == "duration" else positions

    def label(self, axis: Axis) -> None:
        """Name the axis, and mark it with the column's own values."""
        axis.set_label_text(plain(self.name) + " (days)" * (self.kind == "duration"))
        if self.kind == "date":
            locator = dates.AutoDateLocator(minticks=3, maxticks=6)
            axis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        elif self.levels is not None:
            names = [plain(level, 18) for level in self.levels]
            crowded = isinstance(axis, XAxis) and len(names) * max(map(len, names)) > 28
            slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            axis.set_ticks(range(len(names)), names, **(slant if crowded else {}))


def spread(points: np.ndarray, seed: int) -> np.ndarray:
    """Move the points of a column of few values apart, so that they do not hide each other."""
    distinct = np.unique(points[np.isfinite(points)])
    if not 1 < len(distinct) <= FEW_VALUES:
        return points
    reach = JITTER * np.diff(distinct).min()
    return points + np.random.default_rng(seed).uniform(-reach, reach, len(points))


def spelled(value: Any) -> str:
    """Write one cell briefly."""
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if value % 1 == 0 and -1e9 < value < 1e9 else number(float(value))
    return str(value)
