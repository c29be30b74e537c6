"""Turning a data frame into a numeric matrix, the same way in training and in prediction."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn
from pbdn_pymc.tables.features import features
from pbdn_pymc.tables.roles import ColumnWarning, Unused, role_of


@dataclass(frozen=True)
class TableEncoder:
    """How the columns of X become features.

    Attributes
    ----------
    names : tuple of str
        The name of each feature, such as "age", "sex=male" or "x0".
    sources : tuple of str
        The names of the training frame's columns; empty if X was an array.
    columns : tuple
        The encoding of each column that the model uses.
    unused : tuple
        The name of each column left out, with the reason.
    """

    names: tuple[str, ...]
    sources: tuple[str, ...] = ()
    columns: tuple[NumberColumn | CategoryColumn, ...] = ()
    unused: tuple[Unused, ...] = ()

    @classmethod
    def for_array(cls, n_columns: int) -> "TableEncoder":
        return cls(tuple(f"x{index}" for index in range(n_columns)))

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "TableEncoder":
        """Learn the encoding of a frame, and warn of the columns that it leaves out."""
        sources = _column_names(frame)
        roles = [role_of(column, alone=len(sources) == 1) for column in _select(frame, sources)]
        columns = tuple(role for role in roles if not isinstance(role, Unused))
        unused = tuple(role for role in roles if isinstance(role, Unused))
        listed = ", ".join(f"{role.name!r} ({role.reason})" for role in unused)
        if not columns:
            raise ValueError(f"No column is left to learn from: {listed}.")
        if unused:
            warnings.warn(f"Columns left out of the model: {listed}.", ColumnWarning, stacklevel=4)
        names = tuple(name for column in columns for name in column.names)
        return cls(names, sources, columns, unused)

    def apply(self, frame: pd.DataFrame) -> Matrix:
        """Return the features of a frame that has at least the used columns, in any order."""
        found = _select(frame, [column.name for column in self.columns])
        read = [column.read(cells) for column, cells in zip(self.columns, found, strict=True)]
        return features(self.columns, read)


def _column_names(frame: pd.DataFrame) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in frame.columns)


def _select(frame: pd.DataFrame, wanted: Sequence[str]) -> Iterator[pd.Series]:
    """Yield the wanted columns, each indexed by position."""
    names = _column_names(frame)
    counts = Counter(names)
    if missing := [name for name in wanted if name not in counts]:
        raise ValueError(
            f"Columns that the model needs are missing: {some(missing)}. "
            f"The table has {some(names)}."
        )
    if repeated := sorted({name for name in wanted if counts[name] > 1}):
        raise ValueError(f"More than one column is named {some(repeated)}. Rename them.")
    positions = {name: position for position, name in enumerate(names)}
    for name in wanted:
        column = frame.iloc[:, positions[name]].reset_index(drop=True).rename(name)
        durations = pd.api.types.infer_dtype(column) == "timedelta"
        yield pd.to_timedelta(column) if durations else column


def some(names: Sequence[str], most: int = 15) -> str:
    """List names for a message, cutting a long list short."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more
