"""Reading a CSV or Parquet file into a frame whose index holds the file's row numbers."""

import argparse
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pbdn_pymc.tables import cells
from pbdn_pymc.tables.encoding import some

SEPARATORS = ",;\t|"
LAYOUT_HINT = (
    "If there are lines above the header, give --skip-rows; if the separator is misjudged, "
    "--sep; if the file is UTF-16, --encoding."
)
_REMEDIES = {
    "stray": "Correct it, or declare it a gap with --missing.",
    "infinite": "Correct it, or declare it a gap, as in --missing inf.",
    "notation": "Give --decimal , for decimal commas or --thousands for grouped digits, and "
    "remove any units.",
    "date": "Correct it, or give its form, such as --date-format %d/%m/%Y.",
}


def read_table(args: argparse.Namespace) -> pd.DataFrame:
    """Return the table without its empty rows. The cells of a CSV file stay text."""
    parquet = args.data.suffix.lower() in (".parquet", ".pq")
    table = _read_parquet(args.data) if parquet else _read_csv(args)
    if table.empty:
        raise ValueError(f"{args.data} has no rows of data.")
    _refuse_totals(table, args.data)
    return table


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        try:
            table = pd.read_parquet(file)
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(level=named) if named else table
    table = table.set_axis(range(1, len(table) + 1))
    return table.rename(columns=lambda name: str(name).strip())


def _read_csv(args: argparse.Namespace) -> pd.DataFrame:
    try:
        text = args.data.read_text(encoding=args.encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{args.data} cannot be read as text ({error}). Give a CSV or Parquet file, or its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    lines = enumerate(io.StringIO(text))
    above, header = next(((n, s) for n, s in lines if n >= args.skip_rows and s.strip()), (0, ""))
    if not header:
        raise ValueError(f"{args.data} is empty{' after --skip-rows' if args.skip_rows else ''}.")
    try:
        rows = pd.read_csv(
            io.StringIO(text),
            sep=args.sep or max(SEPARATORS, key=re.sub('"[^"]*"', "", header).count),
            engine="python",  # the C engine reads an absent field as an empty one
            header=None,
            skiprows=above,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{args.data} is not a regular table: {error}. {LAYOUT_HINT}") from None
    return _under_header(rows.set_axis(rows.index + above + 1), args.data)


def _under_header(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Name the columns by the first row, and drop what is empty. NaN marks an absent field."""
    rows = rows.apply(lambda column: column.str.strip().str.normalize("NFC"))
    written = rows.notna() & (rows != "")
    rows = rows.loc[written.any(axis="columns"), written.any(axis="index")]
    if rows.empty:
        return rows
    short = rows.index[rows.isna().any(axis="columns")]
    if len(short):
        raise ValueError(
            f"{path}, row {short[0]} has fewer fields than the header. Complete or remove it. "
            f"{LAYOUT_HINT}"
        )
    names = [name or f"Unnamed: {position}" for position, name in rows.iloc[0].items()]
    return rows.iloc[1:].set_axis(names, axis="columns")


def _refuse_totals(table: pd.DataFrame, path: Path) -> None:
    """Refuse a last row that is labelled as a total, unless that label is a value like others."""
    for _, column in table.iloc[:, :2].items():
        label = str(column.iloc[-1])
        if re.fullmatch(r"(grand )?totals?:?|sum:?", label.lower()) and (
            (column == label).sum() == 1 < len(column)
        ):
            raise ValueError(f"{path}, row {table.index[-1]} is a {label!r} row. Remove it.")


def find_columns(table: pd.DataFrame, wanted: Sequence[str], path: Path) -> list[str]:
    """Return the table's own name for each wanted column, which may differ in letter case."""
    names, found, missing = list(table.columns), [], []
    for name in wanted:
        matches = [own for own in names if own == name] or [
            own for own in names if _folded(own) == _folded(name) and own not in wanted
        ]
        if len(matches) > 1:
            raise ValueError(f"{path} has more than one column named {name!r}. Rename them.")
        found += matches
        missing += [] if matches else [name]
    if missing:
        raise ValueError(f"{path} has no column {some(missing)}, only {some(names)}. {LAYOUT_HINT}")
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


@contextmanager
def naming_rows(table: pd.DataFrame, path: Path, other_remedy: str = "") -> Iterator[None]:
    """Reword an error about a cell in terms of the file's rows and the command's options."""
    try:
        yield
    except cells.CellError as error:
        raise ValueError(
            f"{path}, row {table.index[error.row]}: {error.problem}. "
            f"{_REMEDIES[error.fault]} {other_remedy}".strip()
        ) from None
