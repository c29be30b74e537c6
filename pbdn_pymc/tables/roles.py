"""Deciding what a training column is: numbers, dates, categories, or nothing to learn from."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import (
    MIN_IDENTIFIER_ROWS,
    CategoryColumn,
    NumberColumn,
    enough_rows,
)

FEW_VALUES = 12
MANY_VALUES = 30
SMALL_GROUP = 5

_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "rowid", "unnamed"}
_CONTACT_WORDS = {"phone", "telephone", "tel", "mobile", "ssn", "passport", "iban"}
_SERIAL_ENDINGS = {"number", "no", "nr", "key", "code", "card", "account", *_CONTACT_WORDS}
_PERSON = "customer|client|patient|user|employee|student|member|owner|person|contact"
_PERSONAL_NAME = (
    rf"(.* )?({'|'.join(sorted(_CONTACT_WORDS))}|e?mail|address)( number| no| nr)?"
    rf"|(.* )?({_PERSON}|first|last|full|sur) ?name|name|{_PERSON}"
)
_TIME_WORDS = {"t", "time", "year", "month", "week", "day", "hour", "minute", "second", "age"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DATE = (
    rf"(\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(,? .*)?"
)


class ColumnWarning(UserWarning):
    """A column is left out, or is read in a way that the user may not expect."""


@dataclass(frozen=True)
class Unused:
    """A column that the model leaves out. None of its values is kept."""

    name: str
    reason: str


type Role = NumberColumn | CategoryColumn | Unused


def role_of(column: pd.Series, alone: bool) -> Role:
    """Return the encoding of a column indexed by position. `alone`: it is the frame's only one."""
    name = str(column.name)
    if column.isna().all():
        return Unused(name, "empty")
    if _filled_once(column):
        return Unused(name, "filled in one row")
    if cells.is_dates(column):
        return NumberColumn.of(column, is_date=True)
    if column.dtype.kind == "m" or types.is_numeric_dtype(column):
        return _number_role(column, alone)
    text = cells.as_text(column)
    present = cells.filled(text)
    if present.empty:
        return Unused(name, "empty")
    if _filled_once(present.reindex(text.index)):
        return Unused(name, "filled in one row")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _category_role(text, declared=True)

    numbers = cells.parse_numbers(present)
    if numbers.notna().all() and not _zero_padded(present):
        floats = types.infer_dtype(column) == "floating" or present.str.contains("[.eE]").any()
        whole = not floats and (numbers.abs() < 2**63).all()
        return _number_role(numbers.reindex(text.index).astype("Int64" if whole else float), alone)
    if present.str.fullmatch(cells.ISO_DATE).mean() >= 0.5:
        return NumberColumn.of(text, is_date=True)
    local_dates = present.str.lower().str.fullmatch(_LOCAL_DATE)
    if local_dates.mean() >= 0.5:
        raise cells.first_error(present[local_dates], "date")
    return _mixed_role(text, present, numbers)


def _filled_once(column: pd.Series) -> bool:
    """Tell whether every summary of the column would be one row's value."""
    return column.count() == 1 and len(column) >= MIN_IDENTIFIER_ROWS


def _zero_padded(present: pd.Series) -> bool:
    """Tell whether these are codes such as "02134". Months and hours stay numbers."""
    return bool(present.str.fullmatch(r"\d+").all() and present.str.fullmatch(r"0\d\d+").any())


def _number_role(column: pd.Series, alone: bool) -> Role:
    role = NumberColumn.of(column)
    return Unused(role.name, "an identifier") if not alone and _numbers_rows(column) else role


def _numbers_rows(column: pd.Series) -> bool:
    """Tell whether whole numbers label the rows, judging by the name or by their being a count."""
    values = cells.read_numbers(column)
    values = values[~np.isnan(values)]
    if len(values) < MIN_IDENTIFIER_ROWS or (values != np.round(values)).any():
        return False
    n_distinct = len(np.unique(values))
    if _named_as_key(column) or (_named_as_personal(column) and values.min() >= 10**6):
        return n_distinct > FEW_VALUES
    if _named_as_identifier(column):
        return n_distinct > len(values) / 2
    words = [word.removesuffix("s") for word in _words(column)]
    if n_distinct < len(values) or not types.is_integer_dtype(column) or _TIME_WORDS & set(words):
        return False
    # A counter still fills a third of its range after a split into training and test rows.
    return np.ptp(values) < 3 * len(values) or bool(_SERIAL_ENDINGS & set(words[-1:]))


def _words(column: pd.Series) -> list[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(column.name))
    return [word.lower() for word in words]


def _named_as_identifier(column: pd.Series) -> bool:
    return any(word.removesuffix("s") in _IDENTIFIER_WORDS for word in _words(column))


def _named_as_key(column: pd.Series) -> bool:
    """Tell "customer_id", which may repeat, from "id_checks" and "n_ids"."""
    return bool(_IDENTIFIER_WORDS & set(_words(column)[-1:]))


def _named_as_personal(column: pd.Series) -> bool:
    return re.fullmatch(_PERSONAL_NAME, " ".join(_words(column))) is not None


def _labels_groups(text: pd.Series, counts: pd.Series) -> bool:
    """Tell whether the values name people or things that each have several rows."""
    if len(counts) > MANY_VALUES and counts.mean() < SMALL_GROUP:
        return True
    return len(counts) > FEW_VALUES and (_named_as_key(text) or _named_as_personal(text))


def _category_role(text: pd.Series, declared: bool = False) -> Role:
    """`declared`: the column has a categorical dtype, so its name does not speak against it."""
    counts = text.value_counts()
    addresses = counts.index.str.fullmatch(r"[^@\s]+@[^@\s]+\.\w+")
    if counts[addresses].sum() > counts.sum() / 2:
        return Unused(str(text.name), "e-mail addresses")
    in_common_categories = counts[counts >= enough_rows(len(text))].sum()
    mostly_distinct = len(counts) > max(counts.sum() / 2, FEW_VALUES)
    if mostly_distinct or in_common_categories < counts.sum() / 10:
        return Unused(str(text.name), "an identifier or free text")
    if not declared and _labels_groups(text, counts):
        return Unused(str(text.name), "an identifier, unless it is declared categorical")
    return CategoryColumn.of(text)


def _mixed_role(text: pd.Series, present: pd.Series, numbers: pd.Series) -> Role:
    """Tell numbers with faults, which are refused, from categories and codes."""
    unread = present[numbers.isna()]
    in_digits = numbers.notna() & present.str.contains(r"\d")
    numeric = in_digits | cells.in_notation(present) | _with_units(present)
    n_numbers, n_words = present[numeric].nunique(), present[~numeric].nunique()
    mostly_numbers = numeric.mean() >= 0.5 or n_numbers > max(FEW_VALUES, 4 * n_words)
    if unread.empty or not mostly_numbers:
        return _category_role(text)

    codes = n_words > max(5, n_numbers / 10) and (numbers.dropna() % 1 == 0).all()
    grades = (  # such as 0, 1, 2 and "3+"
        n_numbers <= min(FEW_VALUES, numeric.sum() / 4)
        and present[numeric].str.fullmatch(r"[<>]?\d+").all()
    )
    if not (codes or grades or _named_as_identifier(text) or _named_as_personal(text)):
        raise cells.first_error(unread, "notation" if numeric[unread.index[0]] else "stray")
    role = _category_role(text)
    if isinstance(role, CategoryColumn):
        warnings.warn(
            f"Column {text.name!r} is read as categories, because it holds "
            f"{unread.iloc[0][:60]!r} among its numbers.",
            ColumnWarning,
            stacklevel=2,
        )
    return role


def _with_units(present: pd.Series) -> pd.Series:
    """Mark measurements such as "12 kg", "3.5M" and "EUR 3.50", unlike "2nd" or seat "12A"."""
    marked = present.str.fullmatch(r"-?\d[\d.,]* ?[^\d\s]{1,8}|[A-Z]{3} -?\d[\d.,]*")
    units = present[marked].str.replace(r"[-\d., ]", "", regex=True)
    amounts = present[marked].str.replace(r"[^-\d.,]", "", regex=True)
    return marked & (units.nunique() <= 3 and amounts.nunique() > FEW_VALUES)
