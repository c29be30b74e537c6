"""Reading an Excel workbook's cells with their types, and choosing the sheet with the table."""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any
from zipfile import BadZipFile

import pandas as pd
from openpyxl import load_workbook
from openpyxl.utils.datetime import to_excel

from pbdn_pymc.alerts import warn
from pbdn_pymc.cli.header import LINES_SEARCHED, count_named, header_position, under_header
from pbdn_pymc.cli.notation import Unread
from pbdn_pymc.tables.frames import some


def read_workbook(args: argparse.Namespace, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the table on --sheet, or on the visible sheet with the most `wanted` columns."""
    try:  # openpyxl shows either the stored values or the formulas, so the file is opened twice
        with (
            warnings.catch_warnings(action="ignore"),
            args.data.open("rb") as file,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            sheets = load_workbook(file, data_only=True).worksheets
            tables = {
                sheet.title: _table(sheet, formulas[sheet.title], wanted, args.skip_rows)
                for sheet in sheets
                if (sheet.title == args.sheet if args.sheet else sheet.sheet_state == "visible")
            }
    except (BadZipFile, LookupError, SyntaxError, ValueError) as error:
        raise ValueError(f"{args.data} cannot be read as a workbook: {error}") from None
    counts = {name: count_named(table, wanted) for name, table in tables.items() if len(table)}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    if not best or (wanted and len(sheets) > 1 and not counts[best[0]]):
        raise ValueError(
            f"{args.data} has no {f'sheet {args.sheet!r}' if args.sheet else 'visible sheet'} with "
            f"rows under {some(wanted) or 'a header'}. --sheet takes "
            f"{some([sheet.title for sheet in sheets])}."
        )
    chosen = [name for name in best if not _are_notes(tables[name], wanted)] or best
    if len(chosen) > 1:
        raise ValueError(f"Several sheets of {args.data} fit: {some(chosen)}. Give --sheet NAME.")
    if len(best) > 1:
        warn(f"Reading sheet {chosen[0]!r}, as the others look like notes.", UserWarning)
    return tables[chosen[0]]


def _are_notes(table: pd.DataFrame, wanted: Sequence[str]) -> bool:
    """Tell whether the wanted columns hold only words, none of which repeats as a class would."""
    named = [not wanted or count_named([name], wanted) > 0 for name in table]
    texts = (column.dropna().astype("str") for _, column in table.loc[:, named].items())
    return all(text.is_unique and not text.str.match(r"[-+]?\d").any() for text in texts)


def _table(sheet: Any, formulas: Any, wanted: Sequence[str], skip: int) -> pd.DataFrame:
    """Return the rows under a sheet's header. A merged cell fills each of its rows and columns."""
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    formulas.reset_dimensions()  # some programs store a wrong size
    for cell in (cell for row in formulas.rows for cell in row if cell.value is not None):
        rows[cell.row][cell.column] = _value(sheet.cell(cell.row, cell.column), cell.data_type)
    merged = [(area, rows[area.min_row].get(area.min_col)) for area in sheet.merged_cells.ranges]
    for area, value in merged:  # only downwards at first, or a title would be as wide as a header
        for row, column in area.left:
            rows[row][column] = value
    numbers = sorted(number for number in rows if number > skip)
    if not numbers:
        return pd.DataFrame()
    top = [[str(v) for v in rows[n].values() if v is not None] for n in numbers[:LINES_SEARCHED]]
    header = numbers[header_position(top, wanted)]
    for area, value in merged:  # a name that spans rows reaches to the header's last row
        if area.min_row <= header < area.max_row and count_named([str(value)], wanted):
            header = area.max_row
    for area, value in merged:
        for row, column in area.cells:
            if row > header and rows[header].get(column) is not None:
                rows[row][column] = value
    numbers = numbers[numbers.index(header) :]
    values = pd.DataFrame([rows[n] for n in numbers], numbers, dtype=object).sort_index(axis=1)
    values = values.rename(columns=lambda column: column - 1)
    return under_header(values.astype("str"), values).convert_dtypes(convert_string=False)


def _value(cell: Any, written_as: str) -> Any:
    """Return a cell's stored value, or an `Unread` for an error or a formula that has none."""
    value, kind = cell.value, cell.data_type
    if kind == "e" or (written_as == "f" and value is None and kind != "str"):  # "str" is for ""
        return Unread(f"sheet {cell.parent.title!r}, cell {cell.coordinate}", value)
    if isinstance(value, datetime) and not set("dy") & set(cell.number_format.lower()):
        days = to_excel(value, cell.parent.parent.epoch)  # 25 hours as h:mm come as a day in 1900
        return timedelta(days) if days < 366 else value
    return (value.strip() or None) if isinstance(value, str) else value
