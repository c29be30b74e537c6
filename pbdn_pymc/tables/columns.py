"""What is kept of a training column: summaries of its rows, never the rows."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.tables.cells import NUMBER_GAPS, distinct, number_of, read_numbers, text_of
from pbdn_pymc.tables.dates import ISO_DATE, day_comes_first, days_of, read_days
from pbdn_pymc.tables.quantiles import quantiles

MAX_CATEGORIES = 1000
MOST_POOLED = 0.05
SMALL_LEVEL = 3
"""Categories of so few rows get a feature if the rare ones' share would exceed `MOST_POOLED`."""

# Neither can be a category, because categories are stripped and never empty.
MISSING, OTHER = "", " "

UNSEEN, GAP = -1, -2
"""The codes of an unknown category, and of a gap in a column that has no level for gaps."""


def enough_rows(n_rows: int) -> int:
    """Return how many rows make a category, or a column's gaps, common."""
    return min(max(n_rows // 100, 2), 10)


def rows_for_a_level(counts: pd.Series, n_rows: int) -> int:
    """Return how many rows a category needs to get its own feature, given each one's rows."""
    enough, sizes = enough_rows(n_rows), counts.to_numpy()
    if sizes[sizes < enough].sum() > MOST_POOLED * n_rows:
        while enough > SMALL_LEVEL and (sizes >= enough - 1).sum() <= MAX_CATEGORIES:
            enough -= 1
    return enough


@dataclass(frozen=True)
class NumberColumn:
    """Numbers, booleans, durations or dates.

    Attributes
    ----------
    name : str
    is_date : bool
    median : float
        What a gap becomes.
    flags_gaps : bool
        Whether a second feature marks the gaps.
    day_first : bool or None
        How to read a date such as 01/02/2024, if the training dates showed it.
    """

    name: str
    is_date: bool
    median: float
    flags_gaps: bool
    day_first: bool | None = None

    @classmethod
    def of(cls, column: pd.Series, is_date: bool = False) -> "NumberColumn":
        """Summarise a training column."""
        day_first = day_comes_first(column) if is_date else None
        values = read_days(column, day_first) if is_date else read_numbers(column)
        common = bool(np.isnan(values).sum() >= enough_rows(len(values)))
        return cls(str(column.name), is_date, quantiles(values, 0.5).item(), common, day_first)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the column's features."""
        return (self.name, f"{self.name} is missing") if self.flags_gaps else (self.name,)

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each cell's number, or its days since 1970, with NaN for gaps."""
        return read_days(column, self.day_first) if self.is_date else read_numbers(column)

    def read_few(self, cells: Sequence) -> list[float] | None:
        """Return what `read` would for a few plain cells, and None if they are not plain."""
        numbers = [self._number(cell) for cell in cells]
        return None if math.inf in numbers or -math.inf in numbers else numbers

    def _number(self, cell: Any) -> float:
        """Return a cell's number. Infinity stands for any cell that `read` must look at."""
        if isinstance(cell, float | int) and not self.is_date:
            return cell
        if (text := text_of(cell)) is None:
            return math.nan
        if not self.is_date:
            return math.inf if math.isnan(number := number_of(text)) else number
        if re.fullmatch(ISO_DATE, text):
            with contextlib.suppress(ValueError):
                return days_of(pd.Timestamp(datetime.datetime.fromisoformat(text)).asm8)
        return math.inf


@dataclass(frozen=True)
class CategoryColumn:
    """Categories, each with an indicator. A column with two levels needs only the second's.

    Attributes
    ----------
    name : str
    levels : tuple of str
        The categories with enough rows, and `OTHER` and `MISSING` where the remaining categories
        and the gaps are common.
    shares : tuple of float
        Each level's share of the training rows, which is what a cell with no level becomes.
    is_ordered : bool
        Whether the levels go from the lowest to the highest.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    is_ordered: bool = False

    @classmethod
    def of(cls, text: pd.Series) -> "CategoryColumn":
        """Summarise a training column that `as_text` has read."""
        counts = _count_categories(text)
        enough = rows_for_a_level(counts, len(text))
        common = counts[counts >= enough].to_dict()
        if len(common) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {text.name!r} has {len(common):,} categories of {enough} rows or more, "
                f"and the limit is {MAX_CATEGORIES:,}. Leave it out, group its values, or encode "
                "it with sklearn.preprocessing.TargetEncoder."
            )
        pooled = {OTHER: counts[counts < enough].sum(), MISSING: text.isna().sum()}
        rows = common | {level: count for level, count in pooled.items() if count >= enough}
        total = sum(rows.values())
        return cls(str(text.name), tuple(rows), tuple(float(n / total) for n in rows.values()))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the column's features."""
        special = {MISSING: f"{self.name} is missing", OTHER: f"{self.name} is rare"}
        names = tuple(special.get(level, f"{self.name}={level}") for level in self.levels)
        return names[1:] if len(names) == 2 else names

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each cell's position among the levels, or else `UNSEEN` or `GAP`."""
        rows, values = distinct(column)
        return np.array(self.read_few(values))[rows]

    def read_few(self, cells: Sequence) -> list[int]:
        """Return what `read` would for a list of cells."""
        texts = (text_of(cell) or MISSING for cell in cells)
        return [
            self.codes[text] if text in self.codes else self._loose.get(_loosely(text), UNSEEN)
            for text in texts
        ]

    @cached_property
    def codes(self) -> dict[str, int]:
        """The position of each level."""
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        """The level of each loose spelling: the commonest, if several have it."""
        by_share = np.argsort(self.shares, kind="stable").tolist()
        loose = {_loosely(self.levels[code]): code for code in by_share}
        if MISSING in self.codes:
            loose = dict.fromkeys(NUMBER_GAPS, self.codes[MISSING]) | loose
        loose.setdefault(MISSING, loose.get("none", GAP))  # pandas reads "None" as a gap
        return loose


def _count_categories(text: pd.Series) -> pd.Series:
    """Count rows by category. A rare spelling, such as "MALE", joins its usual one."""
    spellings = sorted(text.value_counts().items(), key=lambda pair: (-pair[1], pair[0]))
    usual: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for spelling, count in spellings:
        commonest = usual.setdefault(_loosely(spelling), spelling)
        counts[spelling if count >= enough_rows(len(text)) else commonest] += count
    return pd.Series(dict(sorted(counts.items())))


def _loosely(text: str) -> str:
    """Return a key under which "Male" is "male", and "007" is the 7 that a CSV reader makes it."""
    if abs(number := number_of(text)) < 2**53:
        return str(text_of(number))
    return re.sub(r"(\w)\.$", r"\1", unicodedata.normalize("NFKC", text).lower())
