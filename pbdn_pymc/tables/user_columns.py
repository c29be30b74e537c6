"""The user's columns: which features each becomes, and the values at which to try it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.tables.columns import MISSING, OTHER, CategoryColumn, NumberColumn
from pbdn_pymc.tables.frames import Table, as_frame
from pbdn_pymc.tables.inputs import Inputs

TAIL = 0.01
"""A grid leaves out this share of the rows at each end, so that a stray value cannot stretch it."""


@dataclass(frozen=True)
class Column:
    """One column of the user's table.

    Attributes
    ----------
    name : str
    position : int
        Its place in the training table.
    features : slice
        The features that it becomes. Empty if the model leaves it out.
    encoding : NumberColumn, CategoryColumn or None
        None for a column of an array, which is its own feature.
    unused : str
        Why the model leaves it out, if it does.
    by_name : bool
        Whether the model finds it in a frame by name. A model of an array goes by position.
    """

    name: str
    position: int
    features: slice
    encoding: NumberColumn | CategoryColumn | None = None
    unused: str = ""
    by_name: bool = True

    @property
    def is_category(self) -> bool:
        """Whether the model reads the column as categories."""
        return isinstance(self.encoding, CategoryColumn)

    def cells(self, X: Any) -> pd.Series:
        """Return this column of X, indexed by position."""
        frame = as_frame(X)
        if frame is None:
            if sparse.issparse(X):
                return pd.Series(dense(sparse.csr_array(X)[:, [self.position]])[:, 0])
            return pd.Series(_as_array(X)[:, self.position]).infer_objects()
        return frame.iloc[:, self.place(frame)].reset_index(drop=True)

    def varied(self, X: Any, values: pd.Series) -> Any:
        """Return a table with the first row of X once for each value of this column."""
        table = take_rows(X, np.zeros(len(values), int))
        if isinstance(table, pd.DataFrame):
            table.isetitem(self.place(table), values.array)
            return table.reset_index(drop=True)
        table = dense(table) if sparse.issparse(table) else table
        table = table.astype(np.float64 if self.encoding is None else object)
        table[:, self.position] = values
        return table

    def place(self, X: Any) -> int:
        """Return the position in X from which the model reads this column."""
        table = Table.of(X) if self.by_name else None
        return table.names.index(self.name) if table and self.name in table.names else self.position

    def values(self, X: Any) -> pd.Series:
        """Return the cells with text read as the numbers or dates that the model sees in it."""
        cells = self.cells(X)
        if self.is_category or cells.dtype.kind in "biufmM":
            return cells
        if not isinstance(self.encoding, NumberColumn):
            return pd.to_numeric(cells)
        numbers = pd.Series(self.encoding.read(cells.rename(self.name)))
        return as_dates(numbers) if self.encoding.is_date else numbers

    def grid(self, X: Any, size: int) -> pd.Series:
        """Return every category that the model knows, or up to `size` of the values in X."""
        values = self.values(X).dropna()
        if isinstance(self.encoding, CategoryColumn):
            levels = [level for level in self.encoding.levels if level not in (MISSING, OTHER)]
            seen = values.cat.categories if values.dtype == "category" else []
            own = {str(each): each for each in [*seen, *levels] if str(each) in levels}
            own |= {str(each): each for each in [*seen, *values.unique()] if str(each) in levels}
            return pd.Series(list(own.values()))
        values = values.sort_values()
        if values.nunique() < 2:
            raise ValueError(
                f"X has fewer than two values of {self.name!r} to draw a curve through. Pass more "
                "rows, or the values as grid=[...]."
            )
        cut = int(TAIL * len(values))
        middle = values.iloc[cut : len(values) - cut]
        distinct = (middle if middle.nunique() > 2 else values).drop_duplicates()
        picked = evenly(len(distinct), size)
        return distinct.iloc[picked].reset_index(drop=True)


def columns_of(inputs: Inputs) -> tuple[Column, ...]:
    """List the columns of the table that a model was fitted to."""
    encoder, by_name = inputs.encoder, inputs.by_name
    if not encoder.columns:
        return tuple(
            Column(name.strip(), at, slice(at, at + 1), by_name=by_name)
            for at, name in enumerate(inputs.names)
        )
    places = {name: place for place, name in enumerate(encoder.sources)}
    found = [Column(u.name, places[u.name], slice(0, 0), None, u.reason) for u in encoder.unused]
    start = 0
    for encoding in encoder.columns:
        features = slice(start, start := start + len(encoding.names))
        found.append(Column(encoding.name, places[encoding.name], features, encoding))
    return tuple(replace(c, by_name=by_name) for c in sorted(found, key=lambda c: c.position))


def named_after(columns: tuple[Column, ...], X: Any) -> tuple[Column, ...]:
    """Give columns that are read by position the names that X has for them, if it has any.

    Our own names would mislead: a frame's "x1" is often its first column, and ours is the second.
    """
    table = None if columns[0].by_name else Table.of(X)
    if table is None or table.labels == list(range(table.shape[1])):
        return columns
    if table.shape[1] != len(columns):
        raise ValueError(
            f"X has {table.shape[1]} columns, but the model was fitted to an array of "
            f"{len(columns)}, so it needs exactly those, in the same order."
        )
    table.positions(table.names)  # refuses a repeated name
    return tuple(replace(c, name=name) for c, name in zip(columns, table.names, strict=True))


def typical_row(columns: Sequence[Column], average: np.ndarray) -> np.ndarray:
    """Return the features of a row with mean numbers, the commonest categories and no gaps.

    The average of the features would be a blend of categories, which no row can be, so the data
    would say little about its prediction.
    """
    row = np.array(average, dtype=np.float64)
    for column in columns:
        own = row[column.features]
        if isinstance(column.encoding, CategoryColumn):
            shares = column.encoding.shares
            own[:] = (np.arange(len(shares)) == np.argmax(shares))[-len(own) :]
        else:
            own[1:] = 0.0  # the flag of a gap, if the column has one
    return row


def take_rows(X: Any, rows: Any) -> Any:
    """Return the rows of any table at these positions."""
    table = as_frame(X)
    if table is None:
        table = sparse.csr_array(X) if sparse.issparse(X) else _as_array(X)
    found, count = np.atleast_1d(rows), table.shape[0]
    if found.ndim > 1 or found.dtype.kind not in "iu" or found.min() < 0 or found.max() >= count:
        raise ValueError(f"Rows are given by their positions, from 0 to {count - 1}; got {rows!r}.")
    return table.iloc[found] if isinstance(table, pd.DataFrame) else table[found]


def row_labels(X: Any, n_rows: int) -> pd.Index:
    """Return the index of a pandas frame, and positions for any other table."""
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)


def as_dates(days: pd.Series) -> pd.Series:
    """Turn days since 1970 into dates, to the second."""
    return pd.to_datetime((days * pd.Timedelta(days=1).total_seconds()).round(), unit="s")


def _as_array(X: Any) -> np.ndarray:
    return np.asarray(X, dtype=object if isinstance(X, list) else None)
