"""Where results go, and how they stay harmless in a spreadsheet."""

from pathlib import Path

import pandas as pd

from pbdn_pymc.files.atomic import check_writable

_FORMULA = r"\s*[-=+@＝＋－＠]|[\t\r]"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def check_destination(out: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    for source in inputs:
        if out.exists() and out.samefile(source):
            raise ValueError(f"--out would overwrite the input {source}. Give another path.")
    check_writable(out)


def as_csv(table: pd.DataFrame) -> str:
    """Return the table as CSV, with an apostrophe before each text that starts like a formula."""
    safe = table.apply(_defused).set_axis(_defused(table.columns.to_series()), axis="columns")
    return safe.to_csv(index=False, lineterminator="\n")


def _defused(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    # A bare carriage return would not be quoted, and would start a new row in a spreadsheet.
    text = column.astype("str").str.replace(r"\r\n?", "\n", regex=True)
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
