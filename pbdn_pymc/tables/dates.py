"""Reading dates as days since 1970. pandas works out the format of those written as text."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from pbdn_pymc.tables.cells import as_text, filled, first_error

ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d.*)?"
SAMPLE = 12
"""How many texts are asked for their format at a time."""

# pandas guesses only four-digit years, so it is shown 13/02/24 as 13/02/2024.
_SHORT_YEAR = re.compile(r"^(\w+([-/ ])\w+,?\2|\d\d\.\d\d\.)(?=\d\d(,? |$))")


def is_dates(column: pd.Series) -> bool:
    """Tell whether a column's dtype is one of dates."""
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def holds_dates(text: pd.Series) -> bool:
    """Tell whether at least half of these texts spell a year, a month and a day."""
    sample = text.sort_values().iloc[:: max(1, len(text) // 200)]
    return bool((~np.isnan(_days(sample, False)) | ~np.isnan(_days(sample, True))).mean() >= 0.5)


def day_comes_first(column: pd.Series) -> bool | None:
    """Tell whether dates such as 13/01/2024 show the order of day and month. None: they do not."""
    if is_dates(column):
        return None
    text = filled(as_text(column))
    month_first, day_first = (np.isnan(_days(text, order)).sum() for order in (False, True))
    return None if month_first == day_first else bool(day_first < month_first)


def read_days(column: pd.Series, day_first: bool | None = None) -> np.ndarray:
    """Return days since 1970, with NaN for gaps. Times without a zone count as UTC.

    Parameters
    ----------
    column : pandas.Series of shape (rows,)
        Dates or text, indexed by position.
    day_first : bool, optional
        How to read 01/02/2024. Without it, the column's other dates must settle the order.

    Returns
    -------
    ndarray of shape (rows,)
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if is_dates(column):
        return days_of(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")))
    text = filled(as_text(column))
    orders = (False, True) if day_first is None else (day_first,)
    days, *others = sorted((_days(text, order) for order in orders), key=_count_gaps)
    if _count_gaps(days):
        wanted = {None: "a date", True: "a date with the day first", False: "a month-first date"}
        raise first_error(text[np.isnan(days)], "date", f"is not {wanted[day_first]}")
    if others and not _count_gaps(others[0]) and (days != others[0]).any():
        raise first_error(text[days != others[0]], "date", "could have the day or the month first")
    return pd.Series(days, text.index).reindex(column.index).to_numpy()


def days_of(moments: Any) -> Any:
    """Return the days since 1970 of NumPy dates, with NaN for NaT."""
    return (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _count_gaps(days: np.ndarray) -> int:
    return int(np.isnan(days).sum())


def _days(text: pd.Series, day_first: bool) -> np.ndarray:
    """Return the day that each text spells, or NaN. A column may mix formats, but not orders."""
    rows, distinct = pd.factorize(text)
    days = _parsed(distinct.where(distinct.str.fullmatch(ISO_DATE)), "ISO8601")
    tried: set[str | None] = {None}
    while (unread := np.isnan(days)).any():
        left = distinct[unread].sort_values()
        formats = {_format(each, day_first) for each in left[:: max(1, len(left) // SAMPLE)]}
        if formats <= tried:
            break
        for each in sorted(filter(None, formats - tried)):
            unread = np.isnan(days)
            days[unread] = _parsed(distinct[unread], each)
        tried |= formats
    return days[rows]


def _parsed(text: pd.Index, form: str) -> np.ndarray:
    moments = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    return days_of(moments.tz_localize(None).to_numpy())


def _format(text: str, day_first: bool) -> str | None:
    """Return the format of a whole date, unless its day and month are in the other order."""
    longer = _SHORT_YEAR.sub(r"\g<1>20", text)
    year_first = text[:4].isdigit()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a date that needs the other order, refused below
        form = guess_datetime_format(longer, dayfirst=day_first and not year_first) or ""
    if text.isdigit() or not all(re.search(part, form) for part in ("%Y", "%[mbB]", "%d")):
        return None
    if "%m" in form and (form.index("%d") < form.index("%m")) != (day_first and not year_first):
        return None
    return form if longer == text else form.replace("%Y", "%y")
