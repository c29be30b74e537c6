"""The table of subtypes, in the user's own columns and in a few words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.results.subtypes.support import SUPPORTED
from pbdn_pymc.results.summary import number
from pbdn_pymc.tables.columns import MISSING, OTHER, CategoryColumn
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.user_columns import Column, as_dates

MOST_TRAITS = 3
LEAST_DISTANCE, LEAST_RATIO = 0.15, 1 / 3
"""A description names a column only if it is this many standard deviations from the average row,
and this large a part of the furthest column's distance."""


@dataclass(frozen=True)
class Subtypes:
    """The subtypes of one layer.

    Attributes
    ----------
    found : dict of arrays that start with (width,)
        "mean" from `averages`, and the results of `membership`. Models saved in format 1 have
        only "mean" and "share".
    r : ndarray of shape (width,)
    units : pandas.Index of length width
        Its last level numbers the hyperplanes within their class.
    merge : bool
        Whether a subtype is a group of hyperplanes, or each of them alone.
    """

    found: dict[str, np.ndarray]
    r: np.ndarray
    units: pd.Index
    merge: bool

    @cached_property
    def _leaders(self) -> np.ndarray:
        """The position in the layer of the first hyperplane of each hyperplane's subtype."""
        places = self.units.get_level_values(-1).to_numpy()
        group = self.found.get("group", places) if self.merge else places
        return np.arange(len(places)) - places + group

    @property
    def members(self) -> np.ndarray:
        """The matrix (width, subtypes) of ones that sums the hyperplanes of each subtype."""
        return (self._leaders[:, None] == np.unique(self._leaders)).astype(np.float64)

    @property
    def index(self) -> pd.Index:
        """The label of each subtype, which is that of its first hyperplane."""
        return self.units[np.unique(self._leaders)]

    @cached_property
    def means(self) -> np.ndarray:
        """Each subtype's average row (subtypes, features), from those that are not withheld."""
        known = ~np.isnan(self.found["mean"]).any(axis=1)
        weights = self.members.T * np.maximum(self.found["share"], 1e-300) * known
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > 0, totals, np.nan) @ np.nan_to_num(self.found["mean"])

    def encoded(self, columns: Sequence[Column], names: Sequence[str]) -> pd.DataFrame:
        """Return the weight, the share and the average of each feature."""
        means = self.means.copy()
        for column in columns:
            if isinstance(column.encoding, CategoryColumn):
                block = means[:, column.features]
                block[:] = _levels(column.encoding, block)[1][:, -block.shape[1] :]
        return _beside(self._sizes(), pd.DataFrame(means, columns=list(names)))

    def outline(self, columns: Sequence[Column], scaling: Scaling) -> pd.DataFrame:
        """Return the weight, the share, the support and the description."""
        unknown = np.full(len(self.r), np.nan)
        measured = self.found.get("group_support" if self.merge else "support", unknown)
        support = measured[np.unique(self._leaders)]
        words = [_description(mean, columns, scaling) for mean in self.means]
        supported = support >= SUPPORTED
        return self._sizes().assign(support=support, supported=supported, description=words)

    def table(self, columns: Sequence[Column], scaling: Scaling) -> pd.DataFrame:
        """Return the outline, and the average row in the user's columns."""
        cells = {c.name: _cells(c, self.means[:, c.features]) for c in columns if not c.unused}
        return _beside(self.outline(columns, scaling), pd.DataFrame(cells))

    def _sizes(self) -> pd.DataFrame:
        sums = np.array([self.r, self.found["share"]]) @ self.members
        return pd.DataFrame(sums.T, self.index, ["weight", "share"])


def _beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    renamed = ours.rename(columns=lambda name: unused_name(name, theirs.columns))
    return pd.concat([renamed, theirs.set_axis(ours.index)], axis=1)


def _levels(encoding: CategoryColumn, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the names of a category's levels, and their shares (..., levels) in the features."""
    names = [{MISSING: "(missing)", OTHER: "(rare)"}.get(each, each) for each in encoding.levels]
    shares = np.hstack([1.0 - block, block]) if len(names) == 2 else block
    return np.array(names), shares / shares.sum(axis=-1, keepdims=True)  # the shares are rounded


def _is_date(column: Column) -> bool:
    return getattr(column.encoding, "is_date", False)


def _cells(column: Column, block: np.ndarray) -> pd.Series:
    """Turn averages of a column's features (rows, features) into cells. NaN stays a gap."""
    first = pd.Series(block[:, 0])
    if not isinstance(column.encoding, CategoryColumn):
        return as_dates(first) if _is_date(column) else first
    names, shares = _levels(column.encoding, block)
    return pd.Series(names[shares.argmax(axis=1)], dtype="str").where(first.notna())


def _description(mean: np.ndarray, columns: Sequence[Column], scaling: Scaling) -> str:
    """Name the columns in which an average row lies furthest from the average of all rows."""
    if np.isnan(mean).any():
        return "(too few rows)"
    distances = (mean - scaling.mean) / scaling.scale
    traits = [_trait(c, mean[c.features], distances[c.features]) for c in columns if not c.unused]
    traits.sort(key=lambda trait: -trait[0])
    least = max(LEAST_DISTANCE, LEAST_RATIO * traits[0][0])
    words = [text for distance, text in traits[:MOST_TRAITS] if distance >= least]
    return ", ".join(words) or "(like the average row)"


def _trait(column: Column, mean: np.ndarray, distances: np.ndarray) -> tuple[float, str]:
    """Return how far a column is from its average, and the words for it."""
    if isinstance(column.encoding, CategoryColumn):
        (names, shares), usual = _levels(column.encoding, mean), np.array(column.encoding.shares)
        excess = (shares - usual) / np.sqrt(np.maximum(usual * (1 - usual), 1e-12))
        level = excess.argmax()
        return excess[level], f"{column.name} = {names[level]} ({shares[level]:.0%})"
    if len(mean) > 1 and distances[-1] > abs(distances[0]):  # the flag of the column's gaps
        return distances[-1], f"{column.name} is missing ({mean[-1]:.0%})"
    above = bool(distances[0] > 0)
    if _is_date(column):
        day = f"{_cells(column, mean[None])[0]:%Y-%m-%d}"
        return abs(distances[0]), f"{'late' if above else 'early'} {column.name} ({day})"
    return abs(distances[0]), f"{'high' if above else 'low'} {column.name} ({number(mean[0])})"
