"""One way to read named columns: pandas, any other frame that narwhals knows, or dicts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse


class Table:
    """The columns of the user's data, converted only when they are asked for.

    Attributes
    ----------
    labels : list
        The columns' names, as the user has them.
    names : tuple of str
        The same as text, without spaces around it.
    shape : (rows, columns)
    """

    def __init__(self, data: pd.DataFrame | nw.DataFrame | Sequence[Mapping]) -> None:
        self._data: Any = data
        if isinstance(data, Sequence):
            self.labels = list(dict.fromkeys(key for row in data for key in row))
        else:
            self.labels = data.columns.tolist() if isinstance(data, pd.DataFrame) else data.columns
        self.names = tuple(str(label).strip() for label in self.labels)
        self.shape = len(data), len(self.labels)
        if 0 in self.shape:
            raise ValueError("X is empty: it has {} rows and {} columns.".format(*self.shape))

    @classmethod
    def of(cls, X: Any) -> "Table | None":
        """Return the table of a frame or a list of dicts, and None for anything else."""
        if isinstance(X, pd.DataFrame):
            return cls(X)
        if isinstance(X, np.ndarray) or sparse.issparse(X):
            return None
        if isinstance(X, Mapping):
            raise ValueError("X is a dict. Pass [X] for one row, or pd.DataFrame(X) for columns.")
        if isinstance(X, list | tuple):
            return cls(X) if X and all(isinstance(row, Mapping) for row in X) else None
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise ValueError("X is a LazyFrame. Pass X.collect().")
        return cls(frame) if isinstance(frame, nw.DataFrame) else None

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Return where the wanted columns are. Each must be there exactly once."""
        found = {name: position for position, name in enumerate(self.names)}
        if missing := [name for name in wanted if name not in found]:
            raise ValueError(
                f"Columns that the model needs are missing: {some(missing)}. "
                f"The table has {some(self.names)}."
            )
        if len(found) < len(self.names):
            counts = Counter(self.names)
            if repeated := sorted({name for name in wanted if counts[name] > 1}):
                raise ValueError(f"More than one column is named {some(repeated)}. Rename them.")
        return [found[name] for name in wanted]

    def column(self, position: int) -> pd.Series:
        """Return a column under its stripped name, indexed by position."""
        if isinstance(self._data, Sequence):
            column = pd.Series([row.get(self.labels[position]) for row in self._data])
        else:
            column = self._converted(position)
        column.index, column.name = pd.RangeIndex(len(column)), self.names[position]
        durations = column.dtype == object and pd.api.types.infer_dtype(column) == "timedelta"
        return pd.to_timedelta(column) if durations else column

    def _converted(self, position: int) -> pd.Series:
        """Return a frame's column in a type that pandas can compute with."""
        data, label = self._data, self.labels[position]
        column = (
            data.get_column(label) if isinstance(data, nw.DataFrame) else data.iloc[:, position]
        )
        try:
            if isinstance(data, nw.DataFrame):
                return column.to_pandas()
            return pa.array(column).to_pandas() if _needs_arrow(column.dtype) else column
        except pa.ArrowException as error:
            raise ValueError(
                f"Column {self.names[position]!r} has the type {column.dtype}, which cannot be "
                "read. Cast it to numbers or text, or leave it out."
            ) from error

    def cells(self) -> Sequence[Sequence]:
        """Return each column's cells as Python objects, which is the quick way for a few rows."""
        data = self._data
        if isinstance(data, pd.DataFrame):
            return self.to_pandas().to_numpy(object).T.tolist()
        if isinstance(data, nw.DataFrame):
            return list(zip(*data.rows(), strict=True))
        return [[row.get(label) for row in data] for label in self.labels]

    def floats(self) -> np.ndarray | None:
        """Return the cells (rows, columns) of a frame of plain floats, often uncopied."""
        data = self._data
        if isinstance(data, nw.DataFrame):
            plain = all(dtype == nw.Float64 for dtype in data.schema.dtypes())
        else:
            plain = isinstance(data, pd.DataFrame) and set(data.dtypes) == {np.dtype(float)}
        return data.to_numpy() if plain else None

    def row_labels(self, rows: np.ndarray) -> list:
        """Return what the user calls some rows: a pandas frame's index, or else their positions."""
        return (self._data.index[rows] if isinstance(self._data, pd.DataFrame) else rows).tolist()

    def to_pandas(self) -> pd.DataFrame:
        """Return the whole table as a pandas frame."""
        data = self._data
        if not isinstance(data, nw.DataFrame):
            data = pd.DataFrame(data)
            if not any(map(_needs_arrow, data.dtypes)):
                return data
        columns = {at: self._converted(at).array for at in range(self.shape[1])}
        return pd.DataFrame(columns, getattr(data, "index", None)).set_axis(self.labels, axis=1)


def _needs_arrow(dtype: Any) -> bool:
    """Say whether this is an Arrow type that pandas can hold, but may have no methods for."""
    return isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biufmM"


def as_frame(X: Any) -> pd.DataFrame | None:
    """Return X as a pandas frame if it is a frame of any library or a list of dicts, else None."""
    table = Table.of(X)
    return None if table is None else table.to_pandas()


def some(names: Sequence[str], most: int = 15) -> str:
    """List names for a message, cutting a long list short."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more
