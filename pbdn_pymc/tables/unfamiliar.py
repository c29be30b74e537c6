"""Reporting the cells of new rows that are unlike anything that the model was fitted to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pbdn_pymc.alerts import warn
from pbdn_pymc.numerics.rows import Matrix, dense
from pbdn_pymc.tables.frames import Table

UNSEEN_CATEGORY, FAR_VALUE, EMPTY_ROW = "unseen category", "far value", "empty row"
MOST_LINES = 5

_SENTENCES = {
    UNSEEN_CATEGORY: "the model has no category {value} in column {column!r}, and treats it as "
    "a rare or average one",
    FAR_VALUE: "{value} in column {column!r} is far outside the training range, and is read as "
    "the nearest value that the model allows",
    EMPTY_ROW: "every column that the model uses has a gap, so the prediction is a typical row's",
}
_EXTRAPOLATED = (
    "{value} in column {column!r} is far outside the training range. Check that it is in the "
    "units that the model was given"
)


class UnfamiliarRowWarning(UserWarning):
    """Some rows hold a category or a value unlike the training data. They are still predicted."""


class Finding(NamedTuple):
    """One problem in one column, and the positions of the rows that have it."""

    problem: str
    column: str | None
    rows: np.ndarray


def described(findings: Sequence[Finding], X: Table | Matrix, clips: bool = True) -> str:
    """Return a line for each of the first findings in X, with its first row and value."""
    lines, sentences = [], _SENTENCES if clips else {FAR_VALUE: _EXTRAPOLATED}
    for problem, column, rows in findings[:MOST_LINES]:
        ((row, value),) = _cells(X, column, rows[:1])
        shown = repr(value[:60]) if isinstance(value, str) else str(value).removesuffix(".0")
        count = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        lines.append(
            f"In row {row}, {sentences[problem].format(value=shown, column=column)}{count}."
        )
    if len(findings) > MOST_LINES:
        lines.append(f"{len(findings) - MOST_LINES:,} more columns have unfamiliar cells.")
    return "\n".join(lines)


def listed(findings: Sequence[Finding], X: Table | Matrix) -> pd.DataFrame:
    """Return the ``row``, ``column``, ``value`` and ``problem`` of each cell, in row order."""
    cells = [
        (position, row, column, value, problem)
        for problem, column, rows in findings
        for position, (row, value) in zip(rows.tolist(), _cells(X, column, rows), strict=True)
    ]
    ordered = [cell[1:] for cell in sorted(cells, key=lambda cell: cell[0])]
    table = pd.DataFrame(ordered, columns=["row", "column", "value", "problem"], dtype=object)
    return table.assign(row=table["row"].infer_objects())


def _cells(X: Table | Matrix, column: str | None, rows: np.ndarray) -> list[tuple[Any, Any]]:
    """Return the label of each row, and its value in the column as the user gave it."""
    if column is None:
        return [(label, None) for label in X.row_labels(rows)]
    if isinstance(X, Table):
        labels, values = X.row_labels(rows), X.column(*X.positions([column])).iloc[rows]
    else:
        labels, values = rows.tolist(), dense(X[rows, int(column.removeprefix("x"))]).ravel()
    return list(zip(labels, values.tolist(), strict=True))


FARTHEST_MEAN = 5.0
LARGEST_SPREAD = 10.0
SMALLEST_RANGE = 0.1
"""A column beyond any of these three limits is too far from standardised for the default priors."""


class ScaleWarning(UserWarning):
    """The inputs are far from the standardised columns that the default prior is meant for."""


def check_scale(rows: np.ndarray, names: Sequence[str]) -> None:
    """Give a `ScaleWarning` if a column of rows (rows, features) is far from standardised."""
    if len(rows) < 2:
        return
    mean, spread, span = rows.mean(axis=0), rows.std(axis=0), np.ptp(rows, axis=0)
    tiny = (span < SMALLEST_RANGE) & (span > 0)
    far = np.flatnonzero((np.abs(mean) > FARTHEST_MEAN) | (spread > LARGEST_SPREAD) | tiny)
    if far.size:
        listed = [f"{names[v]} has mean {mean[v]:.3g} and sd {spread[v]:.3g}" for v in far[:3]]
        warn(
            f"X is not standardised: {'; '.join(listed)}. The default prior suits columns of mean "
            "0 and sd 1, and chains and optimisers do badly far from that. Standardise X, for "
            "example with (X - X.mean(axis=0)) / X.std(axis=0), or pass it as a data frame.",
            ScaleWarning,
        )
