"""Reading delimited text with DuckDB."""

import argparse
import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd

from pbdn_pymc.cli.header import (
    LAYOUT_HINT,
    LINES_SEARCHED,
    count_named,
    header_position,
    under_header,
)

_SPARE_COLUMNS = 8
# DuckDB skips empty lines, which would shift the row numbers in messages. So each one is given
# this control character, which is taken out again after reading.
_EMPTY_LINE = "\x1f"
# After a quote that is never closed, DuckDB silently stops. This added last line shows that.
_END = "end of the table"
# Left to itself, the sniffer may take rows for comments or for a title, and silently drop them.
_DIALECT = """header=false, skip=0, comment='', quote='"', escape='"', max_line_size=$longest"""
_SNIFF = f"SELECT Delimiter FROM sniff_csv($path, {_DIALECT}, all_varchar=true, null_padding=true)"
# No cell is the null text, so that NULL marks only the fields that a row lacks.
_READ = f"""
    SELECT replace(COLUMNS(*), '{_EMPTY_LINE}', '')
    FROM read_csv($path, {_DIALECT}, delim=$separator, columns=$columns, auto_detect=false,
                  null_padding=true, nullstr=chr(30), parallel=false)"""


def read_delimited(args: argparse.Namespace, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the cells as text, under the line that names the `wanted` columns."""
    lines = _text(args).split("\n")[args.skip_rows :]
    if not any(line.strip() for line in lines):
        raise ValueError(f"{args.data} is empty{' after --skip-rows' if args.skip_rows else ''}.")
    marks = "[,;\t|]" if args.sep is None else re.escape(args.sep)
    top = [re.split(marks, line.replace('"', "")) for line in lines[:LINES_SEARCHED]]
    header = header_position(top, [re.split(marks, name)[0] for name in wanted])
    lines, first_row = lines[header:], args.skip_rows + header + 1
    try:
        separator = args.sep or _separator(lines, wanted)
        rows = _parse(lines, separator, lines[0].count(separator) + _SPARE_COLUMNS)
    except duckdb.InvalidInputException as error:
        cause = _cause(error, first_row)
        raise ValueError(f"{args.data} is not a regular table: {cause} {LAYOUT_HINT}") from None
    rows = rows.set_axis(rows.index + first_row)
    _refuse_ragged_rows(rows, args.data)
    table = under_header(rows)
    table.attrs["separator"] = separator
    return table


def _text(args: argparse.Namespace) -> str:
    content = args.data.read_bytes()
    try:
        text = content.decode(args.encoding or json.detect_encoding(content))
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{args.data} cannot be read as text ({error}). Give a CSV, Parquet or .xlsx file, or "
            "its encoding, such as --encoding cp1252."
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _query(sql: str, lines: Sequence[str], **values: object) -> pd.DataFrame:
    """Run a query on the lines. DuckDB reads only files, so they become a temporary one."""
    with TemporaryDirectory() as folder, duckdb.connect() as database:
        path = Path(folder, "table.csv")
        size = path.write_bytes("\n".join(lines).encode())
        values |= {"path": str(path), "longest": max(size + 2, 2**16)}
        return database.sql(sql, params=values).to_arrow_table().to_pandas()


def _separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the one mark that sets the wanted names apart, or else what the sniffer finds.

    Names come first, as "mass, kg;size, cm" above "1,5;2,5" is a regular table by either mark.
    """
    named = {m: count_named(next(csv.reader(lines[:1], delimiter=m)), wanted) for m in ",;\t|"}
    best = [mark for mark, count in named.items() if count == max(named.values())]
    return best[0] if len(best) == 1 else str(_query(_SNIFF, lines).iloc[0, 0])


def _parse(lines: Sequence[str], separator: str, width: int) -> pd.DataFrame:
    """Return every row in `width` columns, with NaN for the fields that it lacks."""
    columns = {str(position): "VARCHAR" for position in range(width)}
    filled = [line or _EMPTY_LINE for line in [*lines, _END]]
    rows = _query(_READ, filled, separator=separator, columns=columns)
    if rows.empty or rows.iloc[-1, 0] != _END:
        raise duckdb.InvalidInputException(f"A quote is open on Line: {max(len(rows), 1)} or after")
    return rows.iloc[:-1].set_axis(range(width), axis="columns")


def _cause(error: duckdb.Error, first_row: int) -> str:
    """Reword DuckDB's message, which quotes the user's cells and names its own options."""
    line = re.search(r"on Line: (\d+)", str(error))
    row = "a row" if line is None else f"row {int(line[1]) + first_row - 1}"
    if "Expected Number of Columns" in str(error):
        return f"{row} has more fields than the header."
    return f"near {row}, a quote is not closed at the end of its field."


def _refuse_ragged_rows(rows: pd.DataFrame, path: Path) -> None:
    """Refuse a row whose fields do not line up with the header. All may end with a separator."""
    written = rows.apply(lambda column: column.str.strip().str.len() > 0)
    fields = rows.count(axis="columns")[written.any(axis="columns")]
    if len(fields) < 2:
        return
    header, data = fields.iloc[0], fields.iloc[1:]
    named = written.loc[fields.index[0]].to_numpy().nonzero()[0].max() + 1
    beyond = written.loc[data.index, header:].any(axis="columns")
    faults = {"fewer": data < named, "more": beyond | (data > max(header, data.min()))}
    for word, faulty in faults.items():
        if faulty.any():
            raise ValueError(
                f"{path}, row {faulty.idxmax()} has {word} fields than the header. Correct or "
                f"remove it. {LAYOUT_HINT}"
            )
