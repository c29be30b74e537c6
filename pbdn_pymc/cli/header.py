"""Finding a table's header, and its columns, by the names that the command needs."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from pbdn_pymc.tables.frames import some

LINES_SEARCHED = 100
LAYOUT_HINT = "If the header or the separator is misjudged, give --skip-rows or --sep."


def header_position(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """Return the position of the first row that holds the most of the wanted column names.

    A title has one cell, so a row of several is preferred. If a row above is just as wide, that
    one is the header, and the names were only values in the table.
    """
    written = [[cell for cell in row if cell.strip()] for row in rows]
    merits = [(count_named(row, wanted), min(len(row), 2)) for row in written]
    best = merits.index(max(merits))
    table_above = [n for n in range(best) if len(written[n]) >= max(len(written[best]), 3)]
    return table_above[0] if table_above else best


def under_header(text: pd.DataFrame, values: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the cells' `values`, or else their text, named by the first row, less empty lines."""
    text = text.fillna("").apply(lambda column: column.astype("str").str.strip())
    written = text != ""
    text = text.loc[written.any(axis="columns"), written.any(axis="index")]
    if text.empty:
        return text
    names = [name or f"Unnamed: {at}" for at, name in text.iloc[0].str.normalize("NFC").items()]
    body = text if values is None else values.loc[text.index, text.columns]
    return body.iloc[1:].set_axis(names, axis="columns")


def count_named(row: Iterable[str], wanted: Sequence[str]) -> int:
    """Count the wanted names that the row holds, in any letter case."""
    return len(set(map(_folded, row)) & set(map(_folded, wanted)))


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
