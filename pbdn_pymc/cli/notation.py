"""Rewriting gaps, numbers and dates from the notation that the options declare."""

import argparse
import re

import pandas as pd

from pbdn_pymc.tables import cells


def in_plain_notation(table: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    """Apply --missing, --date-format, --decimal and --thousands to the text columns."""
    if args.decimal == args.thousands:
        raise ValueError(f"--decimal and --thousands cannot both be {args.decimal!r}.")
    table = table.copy()
    for position, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.StringDtype):
            table.isetitem(position, _rewrite(column, args))
    return table


def _rewrite(text: pd.Series, args: argparse.Namespace) -> pd.Series:
    text = text.mask(text.isin(args.missing))
    if args.date_format:
        dates = pd.to_datetime(text, format=args.date_format, errors="coerce", utc=True)
        if 2 * dates.notna().sum() >= len(cells.filled(cells.as_text(text))):
            text = text.mask(dates.notna(), dates.astype("str"))
    if args.decimal == "." and args.thousands is None:
        return text
    if args.thousands is None:
        _refuse_possible_thousands(text, args)
    mark = "[ \u00a0\u202f]" if args.thousands == " " else re.escape(args.thousands or "")
    whole = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+|\d*"
    numbers = text.str.fullmatch(rf"[-+−]?({whole})({re.escape(args.decimal)}\d+)?([eE][-+]?\d+)?")
    ungrouped = text.str.replace(mark, "", regex=True) if mark else text
    return text.mask(numbers, ungrouped.str.replace(args.decimal, "."))


def _refuse_possible_thousands(text: pd.Series, args: argparse.Namespace) -> None:
    """Beside decimal commas, 1.234 is more likely a thousand than one."""
    grouped = text[text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")]
    if len(grouped):
        raise ValueError(
            f"{args.data}, row {grouped.index[0]}: {grouped.iloc[0]!r} in column {text.name!r} is "
            "ambiguous beside decimal commas. Give --thousands . if its point groups digits."
        )
