"""Reading a CSV, Parquet or Excel file into a frame whose index holds the file's row numbers."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pbdn_pymc.cli.delimited import read_delimited
from pbdn_pymc.cli.workbook import read_workbook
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
    if suffix in (".xlsx", ".xlsm"):
        table = read_workbook(args, wanted)
    elif args.sheet:
        raise ValueError(f"--sheet applies only to an Excel workbook, and {args.data} is none.")
    elif suffix in (".parquet", ".pq"):
        table = _read_parquet(args.data)
    else:
        table = read_delimited(args, wanted)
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
    table.attrs["separator"] = ","  # in text that a program wrote, a point is decimal
    return table.rename(columns=lambda name: str(name).strip())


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
