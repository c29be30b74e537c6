"""What is kept of a training column: summaries of its rows, never the rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbdn_pymc.tables.cells import (
    NUMBER_GAPS,
    as_text,
    parse_numbers,
    read_days,
    read_numbers,
)

MAX_CATEGORIES = 1000
MIN_IDENTIFIER_ROWS = 20

# Neither can be a category, because categories are stripped and never empty.
MISSING, OTHER = "", " "


def enough_rows(n_rows: int) -> int:
    """Return how many rows a category, or a column's gaps, need to get their own feature."""
    return min(max(n_rows // 100, 2), 10)


@dataclass(frozen=True)
class NumberColumn:
    """Numbers, booleans, durations or dates. Gaps get the median, and a flag if common."""

    name: str
    is_date: bool
    median: float
    flags_gaps: bool

    @classmethod
    def of(cls, column: pd.Series, is_date: bool = False) -> "NumberColumn":
        values = read_days(column) if is_date else read_numbers(column)
        common = np.isnan(values).sum() >= enough_rows(len(values))
        return cls(str(column.name), is_date, _median(values), bool(common))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing") if self.flags_gaps else (self.name,)

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each cell's number, with NaN for gaps."""
        return read_days(column) if self.is_date else read_numbers(column)


@dataclass(frozen=True)
class CategoryColumn:
    """A column's levels, and each one's share of the training rows.

    The levels are the common categories, and `MISSING` and `OTHER` where gaps and rare
    categories are common.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, text: pd.Series) -> "CategoryColumn":
        enough = enough_rows(len(text))
        counts = _count_categories(text, enough)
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
        special = {MISSING: f"{self.name} is missing", OTHER: f"{self.name} is rare"}
        names = tuple(special.get(level, f"{self.name}={level}") for level in self.levels)
        return names[1:] if len(names) == 2 else names

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each cell's position among the levels, or -1."""
        rows, distinct = pd.factorize(as_text(column).fillna(MISSING))
        return self._codes(pd.Series(distinct))[rows]

    def _codes(self, cells: pd.Series) -> np.ndarray:
        exact = {level: code for code, level in enumerate(self.levels)}
        keys = _loosely(pd.Series(self.levels))
        loose = {keys[code]: int(code) for code in np.argsort(self.shares, kind="stable")}
        if MISSING in exact:
            loose = dict.fromkeys(NUMBER_GAPS, exact[MISSING]) | loose
        loose.setdefault(MISSING, loose.get("none", -1))  # pandas reads "None" as a gap
        unseen = exact.get(OTHER, -1)
        pairs = zip(cells, _loosely(cells), strict=True)
        return np.array([exact.get(cell, loose.get(key, unseen)) for cell, key in pairs])


def _median(values: np.ndarray) -> float:
    """Return the median. One row's own value might identify it, so gives way to a mean of three."""
    values = np.sort(values[~np.isnan(values)])
    median, middle = np.median(values), len(values) // 2
    if len(values) >= MIN_IDENTIFIER_ROWS and (values == median).sum() == 1:
        return float(values[middle - 1 : middle + 2].mean())
    return float(median)


def _count_categories(text: pd.Series, enough: int) -> pd.Series:
    """Count rows by category. A rare spelling, such as "MALE", joins its usual one."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings = counts.index.to_series()
    usual = spellings.groupby(_loosely(spellings)).transform("first")
    return counts.groupby(spellings.where(counts >= enough, usual)).sum()


def _loosely(text: pd.Series) -> pd.Series:
    """Return keys under which "Male" is "male", and "007" is the 7 that a CSV reader made of it."""
    folded = text.str.normalize("NFKC").str.lower().str.replace(r"(\w)\.$", r"\1", regex=True)
    numbers = parse_numbers(text)
    return as_text(numbers.where(numbers.abs() < 2**53)).fillna(folded)
