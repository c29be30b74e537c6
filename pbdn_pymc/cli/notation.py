"""Rewriting a file's gaps, numbers and dates in the plain notation that the estimators read."""

import argparse
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.tables import cells

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "'’ \u00a0\u2009\u202f"  # these group digits, whichever the decimal mark is


@dataclass(frozen=True)
class Unread:
    """A workbook's error, or a formula with no stored value. It is refused in a column in use."""

    place: str
    error: str | None

    def __str__(self) -> str:
        return self.error or "#UNCALCULATED"


def in_plain_notation(
    table: pd.DataFrame, args: argparse.Namespace, verbatim: Collection[str] = ()
) -> pd.DataFrame:
    """Apply --missing and --date-format, and spell every number with a point and no groups.

    The `verbatim` columns hold categories, so "1,2" in them is not a number. Only text is
    respelled: a cell that has a type keeps its value.
    """
    if args.decimal and args.decimal == args.thousands:
        raise ValueError(f"--decimal and --thousands cannot both be {args.decimal!r}.")
    given = [_with_gaps(column, args) for _, column in table.items()]
    written = [_text_cells(column) for column in given]
    columns = [_with_dates(column, args) for column in written]
    texts = [
        position
        for position, column in enumerate(columns)
        if isinstance(column.dtype, pd.StringDtype) and column.name not in verbatim
    ]
    if texts:
        separator = table.attrs.get("separator")
        for index, plain in _plain_numbers([columns[at] for at in texts], separator, args):
            columns[texts[index]] = _with_gaps(plain, args)
    for at, column in enumerate(given):
        if column.dtype == object and (typed := column.notna() & written[at].isna()).any():
            values = [_usable(cell, args, column.name in verbatim) for cell in column[typed]]
            columns[at] = columns[at].astype(object)
            columns[at][typed] = pd.Series(values, column.index[typed], dtype=object)
    return pd.concat(columns, axis="columns") if columns else table


def _text_cells(column: pd.Series) -> pd.Series:
    """Blank all but the text in a column of mixed types."""
    if column.dtype != object:
        return column
    return column.where([isinstance(cell, str) for cell in column]).astype("str")


def _usable(cell: Any, args: argparse.Namespace, verbatim: bool) -> Any:
    """Return a cell that is not text, with a duration or a time of day in days."""
    if isinstance(cell, Unread):
        remedy = f"holds {cell}. Correct it, or declare it a gap with --missing '{cell}'"
        if cell.error is None:
            remedy = "is a formula with no stored value. Open and save the file in a spreadsheet"
        raise ValueError(f"{args.data}, {cell.place} {remedy}.")
    if isinstance(cell, time) and not verbatim:
        cell = pd.Timedelta(cell.replace(tzinfo=None).isoformat())
    return cell / timedelta(days=1) if isinstance(cell, timedelta) and not verbatim else cell


def _with_gaps(column: pd.Series, args: argparse.Namespace) -> pd.Series:
    """Blank the cells that spell one of --missing, or that have the value of one."""
    if not args.missing:
        return column
    text = column.astype("str").str.strip()
    values = cells.parse_numbers(pd.Series(args.missing, dtype="str")).dropna()
    return column.mask(text.isin(args.missing) | cells.parse_numbers(text).isin(values))


def _with_dates(column: pd.Series, args: argparse.Namespace) -> pd.Series:
    if not (args.date_format and isinstance(column.dtype, pd.StringDtype)):
        return column
    dates = pd.to_datetime(column, format=args.date_format, errors="coerce", utc=True)
    mostly = 2 * dates.count() >= len(cells.filled(cells.as_text(column)))
    return column.mask(dates.notna(), dates.astype("str")) if mostly else column


def _plain_numbers(
    columns: list[pd.Series], separator: str | None, args: argparse.Namespace
) -> Iterator[tuple[int, pd.Series]]:
    """Yield the position and the new text of each column of numbers that needs rewriting.

    The columns are read as one long one, because pandas is slow to start on each.
    """
    text = pd.concat(columns, ignore_index=True).astype("str")
    by_point, by_comma = _reading(text, "."), _reading(text, ",")

    def masks(*marked: pd.Series) -> np.ndarray:
        return np.reshape(marked, (len(marked), len(columns), -1))  # (masks, columns, rows)

    gaps = text.isna() | text.isin(cells.GAPS) | text.isin(cells.NUMBER_GAPS)
    point, comma, filled = masks(by_point.notna(), by_comma.notna(), ~gaps)
    differ, respelled = masks(by_point != by_comma, by_point != text)
    numeric = 2 * (point | comma).sum(axis=1) >= filled.sum(axis=1)
    # A mark is evident in a column if some cell cannot be read without it, as "1,5" needs a comma.
    evident = {".": (point & ~comma).any(axis=1), ",": (comma & ~point).any(axis=1)}
    declared = {mark for mark in (args.decimal, _OTHER_MARK.get(args.thousands)) if mark}
    in_file = {mark for mark, shown in evident.items() if shown[numeric].any()}
    if separator == "," and in_file:  # one column of "1,2" does not make the comma decimal
        in_file.add(".")

    for index in np.flatnonzero(numeric).tolist():
        column, part = columns[index], slice(index * point.shape[1], (index + 1) * point.shape[1])
        marks = declared or {mark for mark, shown in evident.items() if shown[index]} or in_file
        doubtful = point[index] & comma[index] & differ[index] & (len(marks) != 1)
        if separator == "," and not marks:  # where commas divide the fields, a point is decimal
            doubtful &= respelled[index]
        if doubtful.any():
            row = doubtful.argmax()
            raise ValueError(
                f"{args.data}, row {column.index[row]}: {column.iloc[row]!r} in column "
                f"{column.name!r} is ambiguous. Give --decimal . to read it as "
                f"{by_point[part].iloc[row]}, or --decimal , for {by_comma[part].iloc[row]}."
            )
        takes_point = point[index] & (marks != {","})
        takes_comma = comma[index] & (marks != {"."}) & ~takes_point
        if takes_comma.any() or (takes_point & respelled[index]).any():
            plain = text[part].mask(takes_point, by_point[part]).mask(takes_comma, by_comma[part])
            yield index, plain.set_axis(column.index).rename(column.name)


def _reading(text: pd.Series, decimal: str) -> pd.Series:
    """Return each cell's plain spelling if `decimal` is its decimal mark, or NaN."""
    group = f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
    whole = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|\d*"
    fits = text.str.fullmatch(rf"[-+−]?({whole})({re.escape(decimal)}\d+)?([eE][-+]?\d+)?")
    plain = text.where(fits & (text != ""))
    if plain.str.contains(group).any():
        plain = plain.str.replace(group, "", regex=True)
    return plain if decimal == "." else plain.str.replace(decimal, ".")
