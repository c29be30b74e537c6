"""Rewriting a file's gaps, numbers and dates in the plain notation that the estimators read."""

import argparse
import re
from collections.abc import Collection

import pandas as pd

from pbdn_pymc.tables import cells

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "'’ \u00a0\u2009\u202f"  # these group digits, whichever the decimal mark is


def in_plain_notation(
    table: pd.DataFrame, args: argparse.Namespace, verbatim: Collection[str] = ()
) -> pd.DataFrame:
    """Apply --missing and --date-format, and spell every number with a point and no groups.

    The `verbatim` columns hold categories, so "1,2" in them is not a number.
    """
    if args.decimal and args.decimal == args.thousands:
        raise ValueError(f"--decimal and --thousands cannot both be {args.decimal!r}.")
    columns = [_with_dates(_with_gaps(column, args), args) for _, column in table.items()]
    readings = {
        position: found
        for position, column in enumerate(columns)
        if column.name not in verbatim and (found := _readings(column)) is not None
    }
    declared = {mark for mark in (args.decimal, _OTHER_MARK.get(args.thousands)) if mark}
    in_file = set().union(*map(_evident_marks, readings.values()))
    separator = table.attrs.get("separator", ",")
    if separator == "," and in_file:  # here a column of "1,2" is too little to overrule the point
        in_file.add(".")
    for position, found in readings.items():
        marks = declared or _evident_marks(found) or in_file
        numbers = _chosen(found, marks, columns[position], separator, args)
        columns[position] = _with_gaps(columns[position].mask(numbers.notna(), numbers), args)
    return pd.concat(columns, axis="columns") if columns else table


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
    return column.mask(dates.notna(), dates.astype("str")) if _mostly(dates, column) else column


def _mostly(read: pd.Series, column: pd.Series) -> bool:
    """Tell whether at least half of the column's filled cells could be read."""
    unread = column[read.isna()]
    return read.count() >= len(cells.filled(unread[~unread.isin(cells.GAPS)]))


def _readings(column: pd.Series) -> pd.DataFrame | None:
    """Return each cell's plain spelling if "." is the decimal mark, and if "," is; or NaN.

    The result is None unless this is text that spells numbers with some mark in them.
    """
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    text, found = column.astype("str"), {}
    if not text.str.contains(rf"\d[.,{_SPACERS}]|[.,]\d").any():
        return None
    for decimal, other in _OTHER_MARK.items():
        group = f"[{other}{_SPACERS}]"
        whole = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|\d*"
        fits = text.str.fullmatch(rf"[-+−]?({whole})({re.escape(decimal)}\d+)?([eE][-+]?\d+)?")
        plain = text.where(fits & (text != ""))
        if plain.str.contains(group).any():
            plain = plain.str.replace(group, "", regex=True)
        found[decimal] = plain if decimal == "." else plain.str.replace(decimal, ".")
    return pd.DataFrame(found) if _mostly(found["."].fillna(found[","]), text) else None


def _evident_marks(found: pd.DataFrame) -> set[str]:
    """Return the decimal marks that some cell cannot be read without, as "1,5" needs the comma."""
    fits = found.notna()
    return {mark for mark, other in _OTHER_MARK.items() if (fits[mark] & ~fits[other]).any()}


def _chosen(
    found: pd.DataFrame, marks: set[str], text: pd.Series, separator: str, args: argparse.Namespace
) -> pd.Series:
    """Return the reading under the one known decimal mark, or refuse a cell that has two."""
    if len(marks) == 1:
        return found[next(iter(marks))]
    open_cells = text[found.notna().all(axis="columns") & (found["."] != found[","])]
    if separator == "," and not marks:  # where commas divide the fields, a point is decimal
        open_cells = open_cells[open_cells.str.contains(",")]
    if len(open_cells):
        row = open_cells.index[0]
        raise ValueError(
            f"{args.data}, row {row}: {text[row]!r} in column {text.name!r} is ambiguous. Give "
            f"--decimal . to read it as {found['.'][row]}, or --decimal , for {found[','][row]}."
        )
    return found["."].fillna(found[","])
