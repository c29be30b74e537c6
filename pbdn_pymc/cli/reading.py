"""Reading a CSV, Parquet or Excel file into a frame whose index holds the file's row numbers."""

import argparse
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from pbdn_pymc.cli.header import LINES_SEARCHED, count_named, header_position
from pbdn_pymc.tables import cells

_REMEDIES = {
    "stray": "Correct it, or declare it a gap with --missing.",
    "infinite": "Correct it, or declare it a gap, as in --missing inf.",
    "notation": "Remove any units, and give its marks with --decimal and --thousands.",
    "date": "Correct it, or give its form, such as --date-format %d/%m/%Y.",
}


def read_table(args: argparse.Namespace, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the table in ``args.data``, whose header is the row that names the `wanted` columns.

    Empty rows are left out. The cells of a CSV file stay text, and ``attrs["separator"]`` says
    what divided them.
    """
    suffix = args.data.suffix.lower()
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(args.data)
    elif suffix in (".xlsx", ".xlsm"):
        table = _read_excel(args, wanted)
    else:
        from pbdn_pymc.cli.delimited import read_delimited  # imports DuckDB

        rows, separator = read_delimited(args, wanted)
        table = _under_header(rows)
        table.attrs["separator"] = separator
    if table.empty:
        raise ValueError(f"{args.data} has no rows of data.")
    _refuse_other_rows(table, args.data)
    return table


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        try:  # with NumPy's types, a gap would turn long integers into rounded floats
            table = pd.read_parquet(file, dtype_backend="numpy_nullable")
        except (OSError, ValueError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(level=named) if named else table
    table = table.set_axis(range(1, len(table) + 1))
    return table.rename(columns=lambda name: str(name).strip())


def _read_excel(args: argparse.Namespace, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the first sheet that has the most of the wanted columns, with its cells as text."""
    with args.data.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            sheets = pd.read_excel(
                file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
            )
        except (BadZipFile, LookupError, OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"{args.data} cannot be read as a workbook: {error}") from None
    tables = []
    for sheet in sheets.values():
        text = sheet.set_axis(sheet.index + 1).iloc[args.skip_rows :].astype("str").fillna("")
        if not text.empty:
            header = header_position(text.head(LINES_SEARCHED).to_numpy().tolist(), wanted)
            tables.append(_under_header(text.iloc[header:]))
    return max(tables, key=lambda table: count_named(table.columns, wanted), default=pd.DataFrame())


def _under_header(rows: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row, and drop the rows and columns that are empty."""
    rows = rows.fillna("").apply(lambda column: column.str.strip())
    written = rows != ""
    rows = rows.loc[written.any(axis="columns"), written.any(axis="index")]
    if rows.empty:
        return rows
    header = rows.iloc[0].str.normalize("NFC")
    names = [name or f"Unnamed: {position}" for position, name in header.items()]
    return rows.iloc[1:].set_axis(names, axis="columns")


def _refuse_other_rows(table: pd.DataFrame, path: Path) -> None:
    """Refuse a second header, or a last row whose label makes it a total."""
    repeated = table.index[(table.iloc[:, :5].astype("str") == table.columns[:5]).all(axis=1)]
    if len(repeated) and table.shape[1] > 1 and not table.columns[0].isdecimal():
        raise ValueError(f"{path}, row {repeated[0]} repeats the header. Remove it.")
    for _, column in table.iloc[:, :2].items():
        label = str(column.iloc[-1])
        if re.fullmatch(r"(grand )?totals?:?|sum:?", label.lower()) and (
            (column == label).sum() == 1 < len(column)
        ):
            raise ValueError(f"{path}, row {table.index[-1]} is a {label!r} row. Remove it.")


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
