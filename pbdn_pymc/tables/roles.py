"""Deciding what a training column is: numbers, dates, categories, or nothing to learn from."""

import re
from dataclasses import dataclass

import pandas as pd
from pandas.api import types

from pbdn_pymc.alerts import warn
from pbdn_pymc.numerics.rows import FEW_ROWS
from pbdn_pymc.tables import cells, dates
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn, rows_for_a_level
from pbdn_pymc.tables.quantiles import WINDOW

FEW_VALUES = 12
MANY_VALUES = 30
SMALL_GROUP = 4

# These match a column's whole name, once it is split into lower-case words.
_KEY = r"(.* )?(id|uid|uuid|guid|rowid)"
_ROW_LABEL = r"(unnamed \d+|index|no|row|rownames|record)( number| no)?"
_SERIAL = r".* (number|no)|phone|ssn"
_PERSON = (
    r"((customer|client|patient|user|employee|student|member|owner|first|last|full|sur) ?)?(name)?"
    r"|(.* )?(phone|address)|mobile|ssn"
)


class ColumnWarning(UserWarning):
    """A column is left out, or is read in a way that the user may not expect."""


@dataclass(frozen=True)
class Unused:
    """A column that the model leaves out. None of its values is kept."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name!r} ({self.reason})"


type Role = NumberColumn | CategoryColumn | Unused


def role_of(column: pd.Series, alone: bool) -> Role:
    """Decide how to encode a training column.

    Parameters
    ----------
    column : pandas.Series of shape (rows,)
        Indexed by position.
    alone : bool
        It is the table's only column, so the user surely means it to be used.

    Returns
    -------
    NumberColumn, CategoryColumn or Unused
    """
    name = str(column.name)
    if column.isna().all():
        return Unused(name, "empty")
    if dates.is_dates(column) or column.dtype.kind == "m" or types.is_numeric_dtype(column):
        if _nearly_empty(column):
            return Unused(name, "nearly empty")
        if dates.is_dates(column):
            return NumberColumn.of(column, is_date=True)
        return _number_role(column, alone)
    text = cells.as_text(column)
    if _are_words(text):
        return _category_role(text, wanted=alone or isinstance(column.dtype, pd.CategoricalDtype))
    present = cells.filled(text)
    if present.empty:
        return Unused(name, "empty")
    if _nearly_empty(present.reindex(text.index)):
        return Unused(name, "nearly empty")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _category_role(text, wanted=True)

    numbers = cells.parse_numbers(present)
    if numbers.notna().all() and not _zero_padded(present):
        return _number_role(numbers.reindex(text.index), alone)
    if dates.holds_dates(present):
        return NumberColumn.of(text, is_date=True)
    return _mixed_role(text, present, numbers, alone)


def _are_words(text: pd.Series) -> bool:
    """Tell quickly that a column can only be categories: it is well filled, and has no number."""
    values = text.dropna().unique()
    return text.count() >= WINDOW and not any(
        re.search(r"\d", value) or value.lower() in cells.NUMBER_GAPS or cells.number_of(value) >= 0
        for value in values
    )


def _nearly_empty(column: pd.Series) -> bool:
    """Tell whether so few rows are filled that any summary of them would give their values away."""
    count = column.count()
    return count < WINDOW and len(column) >= FEW_ROWS and column.nunique() == count


def _zero_padded(present: pd.Series) -> bool:
    """Tell whether these are codes such as "02134". Months and hours stay numbers."""
    return bool(present.str.fullmatch(r"\d+").all() and present.str.fullmatch(r"0\d\d+").any())


def _number_role(column: pd.Series, alone: bool) -> Role:
    role = NumberColumn.of(column)
    return Unused(role.name, "an identifier") if not alone and _is_identifier(column) else role


def _is_identifier(column: pd.Series) -> bool:
    """Tell whether numbers plainly label rows. Their name must say so: 1, 2, 3 may be doses."""
    if not _named(column, f"{_KEY}|{_ROW_LABEL}|{_SERIAL}"):
        return False
    values = pd.Series(cells.read_numbers(column)).dropna()
    if len(values) < FEW_ROWS or (values % 1).any() or values.nunique() <= FEW_VALUES:
        return False
    if _named(column, _ROW_LABEL):
        return values.nunique() > 0.9 * len(values)
    return _named(column, _KEY) or values.median() >= 10**5  # unlike an atomic number


def _named(column: pd.Series, pattern: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+", str(column.name))
    return bool(words) and re.fullmatch(pattern, " ".join(words).lower()) is not None


def _category_role(text: pd.Series, wanted: bool = False) -> Role:
    """Return categories, unless the values name rows or people, whom a model must not list.

    `wanted` says that the user means the values as categories, even if each has few rows.
    """
    counts = text.value_counts()
    addresses = counts.index.str.fullmatch(r"[^@\s]+@[^@\s]+\.\w+")
    if counts[addresses].sum() > counts.sum() / 2:
        return Unused(str(text.name), "e-mail addresses")
    in_levels = counts[counts >= rows_for_a_level(counts, len(text))].sum()
    if len(counts) > max(counts.sum() / 2, FEW_VALUES) or in_levels < counts.sum() / 10:
        return Unused(str(text.name), "an identifier or free text")
    small_groups = len(counts) > MANY_VALUES and counts.mean() < SMALL_GROUP
    named = len(counts) > FEW_VALUES and _named(text, f"{_KEY}|{_PERSON}")
    if (small_groups or named) and not wanted:
        return Unused(str(text.name), "an identifier, unless it is declared categorical")
    return CategoryColumn.of(text)


def _mixed_role(text: pd.Series, present: pd.Series, numbers: pd.Series, alone: bool) -> Role:
    """Tell numbers with faults, which are refused, from categories and codes."""
    unread = present[numbers.isna()]
    in_digits = numbers.notna() & present.str.contains(r"\d")
    numeric = in_digits | cells.in_notation(present) | _with_units(present)
    n_numbers, n_words = present[numeric].nunique(), present[~numeric].nunique()
    mostly_numbers = numeric.mean() >= 0.5 or n_numbers > max(FEW_VALUES, 4 * n_words)
    if unread.empty or not mostly_numbers:
        return _category_role(text, wanted=alone)

    codes = n_words > max(5, n_numbers / 10) and (numbers.dropna() % 1 == 0).all()
    grades = (  # such as 0, 1, 2 and "3+"
        n_numbers <= min(FEW_VALUES, numeric.sum() / 4)
        and present[numeric].str.fullmatch(r"[<>]?\d+").all()
    )
    if not (codes or grades or _named(text, f"{_KEY}|{_SERIAL}|{_PERSON}")):
        raise cells.first_error(unread, "notation" if numeric[unread.index[0]] else "stray")
    role = _category_role(text, wanted=alone)
    if isinstance(role, CategoryColumn):
        warn(
            f"Column {text.name!r} is read as categories, because it holds "
            f"{unread.iloc[0][:60]!r} among its numbers.",
            ColumnWarning,
        )
    return role


def _with_units(present: pd.Series) -> pd.Series:
    """Mark measurements such as "12 kg", "3.5M" and "EUR 3.50", unlike "2nd" or seat "12A"."""
    marked = present.str.fullmatch(r"-?\d[\d.,]* ?[^\d\s]{1,8}|[A-Z]{3} -?\d[\d.,]*")
    units = present[marked].str.replace(r"[-\d., ]", "", regex=True)
    amounts = present[marked].str.replace(r"[^-\d.,]", "", regex=True)
    return marked & (units.nunique() <= 3 and amounts.nunique() > FEW_VALUES)
