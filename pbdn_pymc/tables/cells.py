"""Reading the cells of one column as text or numbers, whatever its dtype."""

import re
import unicodedata
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

GAPS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"}
"""Texts that mean "missing" in any column."""

NUMBER_GAPS = ("?", "-", "--", "–", "—", ".", "none", "na", "n/a", "n.a", "n.a.", "nan", "null")
"""Texts that mean "missing" among numbers and dates, in any case, but can be categories."""

NUMBER = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)"
SECONDS_PER_DAY = 86_400
_NOT_A_NUMBER = "is not a plain number"
_TRUTHS = {"true": "1", "false": "0"}

type Fault = Literal["stray", "notation", "date", "infinite"]

_REMEDIES = {
    "stray": "Correct it or make it a gap, as pd.to_numeric(..., errors='coerce') does, or give "
    "the column a categorical dtype.",
    "notation": "Convert the column to numbers (pd.read_csv has decimal= and thousands=), or give "
    "it a categorical dtype.",
    "date": "Correct it, or convert the column with pd.to_datetime(..., format=...).",
    "infinite": "Correct it or make it a gap (NaN).",
}


class CellError(ValueError):
    """A cell that does not fit its column. The parts let a caller word its own remedy.

    Attributes
    ----------
    column : str
    row : int
        The cell's position in the table.
    value : str
    fault : {"stray", "notation", "date", "infinite"}
    reason : str
        What is wrong with the value, such as "is not a plain number".
    """

    def __init__(
        self, column: str, row: int, value: str, fault: Fault, reason: str = _NOT_A_NUMBER
    ) -> None:
        super().__init__(column, row, value, fault, reason)
        self.column, self.row, self.value = column, row, value
        self.fault, self.reason = fault, reason

    @property
    def problem(self) -> str:
        """The column, the value and the reason, as part of a sentence."""
        return f"column {self.column!r} holds {self.value[:60]!r}, which {self.reason}"

    def __str__(self) -> str:
        return f"At position {self.row}, {self.problem}. {_REMEDIES[self.fault]}"


def as_text(column: pd.Series) -> pd.Series:
    """Return the cells as stripped text, with NaN for gaps. Both 1 and 1.0 become "1"."""
    if isinstance(column.dtype, pd.StringDtype) and column.str.isascii().all():
        text = column.astype("str").str.strip()
        return text.mask(text.isin(GAPS))
    rows, values = distinct(column)
    texts = pd.array([text_of(value) for value in values], dtype="str")
    return pd.Series(texts.take(rows), column.index, name=column.name)


def distinct(column: pd.Series) -> tuple[np.ndarray, list]:
    """Return each cell's position in a list of the column's values, and that list."""
    try:
        rows, values = pd.factorize(column)
    except TypeError:  # cells such as lists cannot be hashed
        rows, values = pd.factorize(column.map(str, na_action="ignore"))
    return rows, [*values.tolist(), None]  # a gap is at -1


def text_of(value: Any) -> str | None:
    """Return one cell as stripped text, or None for a gap."""
    if value is None:
        return None
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    text = unicodedata.normalize("NFC", str(int(value) if whole else value).strip())
    return None if text in GAPS else text


def number_of(text: str) -> float:
    """Return the number that one text spells, as `parse_numbers` does, or NaN."""
    plain = text.lower().replace("−", "-")
    plain = _TRUTHS.get(plain, plain)
    return float(plain) if re.fullmatch(NUMBER, plain) else np.nan


def filled(text: pd.Series) -> pd.Series:
    """Return the cells that would not be gaps in a column of numbers or dates."""
    return text[text.notna() & ~text.str.lower().isin(NUMBER_GAPS)]


def parse_numbers(text: pd.Series) -> pd.Series:
    """Return the number that each text spells, or NaN. True is 1 and false is 0."""
    if (numbers := _all_plain(text)) is not None:
        return numbers
    plain = text.str.lower().str.replace("−", "-").replace(_TRUTHS)
    return plain.where(plain.str.fullmatch(NUMBER)).astype(np.float64)


def _all_plain(text: pd.Series) -> pd.Series | None:
    """Return the numbers of a text column at once, or None if some cell needs a closer look."""
    if not isinstance(text.dtype, pd.StringDtype):
        return None
    cells = pa.array(text.mask(text == ""))
    try:
        cells[:20].cast(pa.float64())  # a cast that fails is slow on a long column
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return pd.Series(numbers, text.index, name=text.name)


def read_numbers(column: pd.Series) -> np.ndarray:
    """Return finite float64 numbers, with NaN for gaps. Durations are in days."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / SECONDS_PER_DAY
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, in column {column.name!r}.")
    if (plain := _all_plain(column)) is not None:
        column = plain
    elif not types.is_numeric_dtype(column):
        text = as_text(column)
        column = parse_numbers(text)
        unread = filled(text[column.isna()])
        if len(unread):
            raise first_error(unread, "notation" if in_notation(unread).iloc[0] else "stray")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        row = int(np.argmax(np.isinf(numbers)))
        raise CellError(str(column.name), row, "infinity", "infinite", "is not a finite number")
    return numbers


def in_notation(text: pd.Series) -> pd.Series:
    """Mark texts that people read as numbers, such as "1,5", "$1,200", "(30)" and "12%"."""
    sign, space = "[-+−(<>~$€£¥₹']", "[ \u00a0\u202f]"
    digits = f"[.,]?[0-9]([0-9.,'’]|{space})*([eE][-+]?[0-9]+)?"
    # Versions, IP addresses and telephone numbers have groups that are not thousands.
    in_groups = text.str.fullmatch(r"\+?\d+((\.\d+){2,}|( \d+)+)")
    code = in_groups & ~text.str.fullmatch(r"\d{1,3}([. ]\d{3})+")
    return text.str.fullmatch(f"({sign}{space}?)*{digits}[-%)$€£¥₹]?") & ~code


def first_error(cells: pd.Series, fault: Fault, reason: str = _NOT_A_NUMBER) -> CellError:
    """Return the error for the first of the cells, whose index holds their positions."""
    return CellError(str(cells.name), int(cells.index[0]), cells.iloc[0], fault, reason)
