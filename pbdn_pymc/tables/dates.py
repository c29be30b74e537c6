"""Reading dates as days since 1970. pandas and dateutil parse those written as text."""

import datetime
import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser

from pbdn_pymc.tables.cells import as_text, filled, first_error

ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d.*)?"
_TIME = r"(\d\d?:\d\d[\d:.]*(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d))?)"
_EPOCH = datetime.datetime(1970, 1, 1)


def is_dates(column: pd.Series) -> bool:
    """Tell whether a column's dtype is one of dates."""
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def holds_dates(text: pd.Series) -> bool:
    """Tell whether at least half of these texts spell a year, a month and a day."""
    if text.str.contains(r"\d\D+\d").mean() < 0.5:
        return False
    sample = text.sort_values().iloc[:: max(1, len(text) // 100)]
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
    days = _parsed(text.where(text.str.fullmatch(ISO_DATE)), "ISO8601")
    if (unread := np.isnan(days)).any():
        # Apart, dates and times have few distinct values, which matters as dateutil is slow.
        rows, dates = pd.factorize(text[unread].str.replace(_TIME, " ", n=1, regex=True))
        times = text[unread].str.extract(_TIME, expand=False).fillna("00:00")
        days[unread] = np.array([_day(date, day_first) for date in dates])[rows]
        days[unread] += _parsed("1970-01-01 " + times, "mixed")
    return days


def _parsed(text: pd.Series, form: str) -> np.ndarray:
    rows, distinct = pd.factorize(text, use_na_sentinel=False)
    moments = pd.to_datetime(distinct, format=form, utc=True, errors="coerce")
    return days_of(moments.tz_localize(None).to_numpy())[rows]


@lru_cache(2**16)
def _day(text: str, day_first: bool) -> float:
    """Return the day that a whole date spells, or NaN.

    dateutil fills in missing parts and swaps parts that do not fit, so its answer is checked.
    """
    numbers = re.findall(r"[0-9]+", text)
    if len(numbers) not in (2, 3) or re.match(r"\d\.\d+\.\d\d?\b", text):  # 1.2.10 is a version
        return np.nan
    year_first = len(numbers[0]) == 4
    year = numbers.pop(0 if year_first else -1)
    day_first = day_first and not year_first
    try:
        date, again = (
            parser.parse(text, dayfirst=day_first, default=default, ignoretz=True)
            for default in (_EPOCH, datetime.datetime(1972, 3, 3))
        )
        date = date.replace(datetime.datetime.strptime(year, "%y" if len(year) == 2 else "%Y").year)
    except (ValueError, OverflowError):
        return np.nan
    whole = date.timetuple()[1:3] == again.timetuple()[1:3] and again.year % 100 == int(year) % 100
    in_order = int(numbers[0 if day_first else -1]) == date.day
    return (date - _EPOCH).days if whole and in_order else np.nan
