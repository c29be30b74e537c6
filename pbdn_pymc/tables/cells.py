"""Reading the cells of one column as text, numbers or dates, whatever its dtype."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
"""Texts that mean "missing" in any column."""

NUMBER_GAPS = ("?", "-", "--", "–", "—", ".", "none", "na", "n/a", "n.a", "n.a.", "nan", "null")
"""Texts that mean "missing" among numbers and dates, in any case, but can be categories."""

ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d.*)?"
SECONDS_PER_DAY = 86_400

type Fault = Literal["stray", "notation", "date", "infinite"]

_REMEDIES = {
    "stray": "Correct it or make it a gap, as pd.to_numeric(..., errors='coerce') does, or give "
    "the column a categorical dtype.",
    "notation": "Convert the column to numbers (pd.read_csv has decimal= and thousands=), or give "
    "it a categorical dtype.",
    "date": "Convert the column with pd.to_datetime(..., format=...).",
    "infinite": "Correct it or make it a gap (NaN).",
}


class CellError(ValueError):
    """A cell that does not fit its column. The parts let a caller word its own remedy."""

    def __init__(self, column: str, row: int, value: str, fault: Fault) -> None:
        super().__init__(column, row, value, fault)
        self.column, self.row, self.value, self.fault = column, row, value, fault

    @property
    def problem(self) -> str:
        special = {"date": "a year-month-day date", "infinite": "a finite number"}
        wanted = special.get(self.fault, "a plain number")
        return f"column {self.column!r} holds {self.value[:60]!r}, which is not {wanted}"

    def __str__(self) -> str:
        return f"At position {self.row}, {self.problem}. {_REMEDIES[self.fault]}"


def as_text(column: pd.Series) -> pd.Series:
    """Return the cells as stripped text, with NaN for gaps. Both 1 and 1.0 become "1"."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(_spell, na_action="ignore")
    text = column.astype("str").str.strip().str.normalize("NFC")
    return text.mask(text.isin(GAPS))


def _spell(value: Any) -> str:
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else str(value)


def filled(text: pd.Series) -> pd.Series:
    """Return the cells that would not be gaps in a column of numbers or dates."""
    return text[text.notna() & ~text.str.lower().isin(NUMBER_GAPS)]


def parse_numbers(text: pd.Series) -> pd.Series:
    """Return the number that each text spells, or NaN. True is 1 and false is 0."""
    plain = text.str.lower().str.replace("−", "-").replace({"true": "1", "false": "0"})
    valid = plain.str.fullmatch(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)")
    return plain.where(valid).astype(np.float64)


def parse_dates(text: pd.Series) -> pd.Series:
    """Return the moment that each year-month-day text spells, or NaT."""
    dates = text.where(text.str.fullmatch(ISO_DATE))
    return pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")


def is_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def read_numbers(column: pd.Series) -> np.ndarray:
    """Return finite float64 numbers, with NaN for gaps. Durations are in days."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / SECONDS_PER_DAY
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, in column {column.name!r}.")
    if not types.is_numeric_dtype(column):
        text = as_text(column)
        column = parse_numbers(text)
        unread = filled(text[column.isna()])
        if len(unread):
            raise first_error(unread, "notation" if in_notation(unread).iloc[0] else "stray")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        raise CellError(str(column.name), int(np.argmax(np.isinf(numbers))), "infinity", "infinite")
    return numbers


def read_days(column: pd.Series) -> np.ndarray:
    """Return days since 1970, with NaN for gaps. Times without a zone count as UTC."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if not is_dates(column):
        text = as_text(column)
        column = parse_dates(text)
        unread = filled(text[column.isna()])
        if len(unread):
            raise first_error(unread, "date")
    moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def in_notation(text: pd.Series) -> pd.Series:
    """Mark texts that people read as numbers, such as "1,5", "$1,200", "(30)" and "12%"."""
    sign, space = "[-+−(<>~$€£¥₹']", "[ \u00a0\u202f]"
    digits = f"[.,]?[0-9]([0-9.,'’]|{space})*([eE][-+]?[0-9]+)?"
    # Versions, IP addresses and telephone numbers have groups that are not thousands.
    in_groups = text.str.fullmatch(r"\+?\d+((\.\d+){2,}|( \d+)+)")
    code = in_groups & ~text.str.fullmatch(r"\+?\d{1,3}([. ]\d{3})+")
    return text.str.fullmatch(f"({sign}{space}?)*{digits}[-%)$€£¥₹]?") & ~code


def first_error(cells: pd.Series, fault: Fault) -> CellError:
    """Return the error for the first of the cells, whose index holds their positions."""
    return CellError(str(cells.name), int(cells.index[0]), cells.iloc[0], fault)
