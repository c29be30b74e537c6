"""Turning the user's columns into features, the same way in training and in prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pbdn_pymc.alerts import warn
from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.tables.bounds import Bounds, pools
from pbdn_pymc.tables.columns import GAP, MISSING, OTHER, UNSEEN, CategoryColumn, NumberColumn
from pbdn_pymc.tables.features import Entries, Layout
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.roles import ColumnWarning, Role, Unused, role_of
from pbdn_pymc.tables.unfamiliar import EMPTY_ROW, FAR_VALUE, UNSEEN_CATEGORY, Finding

CELL_BY_CELL = 32
"""Up to this many rows, plain Python reads the cells sooner than pandas gets started."""


@dataclass(frozen=True)
class TableEncoder:
    """How the columns of X become features.

    Attributes
    ----------
    names : tuple of str
        The name of each feature, such as "age", "sex=male" or "x0".
    sources : tuple of str
        The names of the training frame's columns; empty if X was an array.
    columns : tuple of NumberColumn and CategoryColumn
        The encoding of each column that the model uses; empty if X was an array.
    unused : tuple of Unused
        The name of each column left out, with the reason.
    bounds : Bounds or None
        The limits of each of `columns`, which are infinite for categories, or of each column of
        the array. A model from a format-1 file has none.
    """

    names: tuple[str, ...]
    sources: tuple[str, ...] = ()
    columns: tuple[NumberColumn | CategoryColumn, ...] = ()
    unused: tuple[Unused, ...] = ()
    bounds: Bounds | None = None

    @classmethod
    def for_array(cls, n_columns: int, bounds: Bounds | None = None) -> "TableEncoder":
        """Return the encoder of an array, whose features are its columns."""
        return cls(tuple(f"x{index}" for index in range(n_columns)), bounds=bounds)

    @classmethod
    def of(
        cls, frame: Any, known: Sequence[Role] = (), channels: int | None = None
    ) -> "TableEncoder":
        """Learn the encoding of a frame.

        Parameters
        ----------
        frame : data frame of shape (rows, columns)
        known : sequence of roles
            The columns whose role has already been decided.
        channels : int, optional
            The columns are the pixels of images with so many channels.

        Returns
        -------
        TableEncoder
        """
        table, roles = Table(frame), {role.name: role for role in known}
        alone, columns, values = table.shape[1] == 1, [], []
        unused: tuple[Unused, ...] = ()
        for name, position in zip(table.names, table.positions(table.names), strict=True):
            cells = table.column(position)
            if isinstance(role := roles.get(name) or role_of(cells, alone), Unused):
                unused += (role,)
            else:
                columns.append(role)
                values.append(role.read(cells) if isinstance(role, NumberColumn) else None)
        if not columns:
            raise ValueError(f"No column is left to learn from: {', '.join(map(str, unused))}.")
        names = tuple(name for column in columns for name in column.names)
        bounds = Bounds.of_columns(values, pools(len(columns), channels), table.shape[0])
        return cls(names, table.names, tuple(columns), unused, bounds)

    def apply(self, X: Any) -> Matrix:
        """Return the features of a frame, or of a finite matrix if the encoder is an array's."""
        return self.encode(Table.of(X) or X)[0]

    def encode(self, X: Any) -> tuple[Matrix, list[Finding]]:
        """Return the features of some rows, and their unfamiliar cells.

        Parameters
        ----------
        X : Table or matrix
            A table with at least the used columns, in any order. A finite matrix if the encoder
            is an array's.

        Returns
        -------
        matrix of shape (rows, features)
        list of Finding
        """
        if not self.sources:
            return self._bounded(X)
        # A long frame of floats under the features' own names may be the matrix as it stands.
        floats = X.floats() if X.shape[0] > CELL_BY_CELL and X.names == self.names else None
        if floats is not None and self._layout.is_number.all() and self._usual(floats.T).all():
            return floats, []
        values = self._read(X)
        findings = self._empty_rows(values)
        low, high = self._limits
        extra: list[Entries] = []
        for index in np.flatnonzero(~self._usual(values)).tolist():
            column, cells, first = self.columns[index], values[index], self._layout.firsts[index]
            if isinstance(column, NumberColumn):
                problem, odd = FAR_VALUE, (cells < low[index]) | (cells > high[index])
                odd &= low[index] < high[index]
                gaps = np.flatnonzero(np.isnan(cells))
                np.clip(cells, low[index], high[index], out=cells)
                cells[gaps] = column.median
                if column.flags_gaps:
                    extra.append(Entries(gaps, first + 1, np.ones(1)))
            else:
                problem, odd = UNSEEN_CATEGORY, cells == UNSEEN
                cells[cells < 0] = column.codes.get(OTHER, UNSEEN)
                # A cell that still has no level is an average row in this column.
                shares = np.array(column.shares[-len(column.names) :])
                extra.append(Entries(np.flatnonzero(cells < 0), first, shares))
            if odd.any():
                findings.append(Finding(problem, column.name, np.flatnonzero(odd)))
        return self._layout.matrix(values, extra), findings

    def _bounded(self, X: Matrix) -> tuple[Matrix, list[Finding]]:
        if self.bounds is None:
            return X, []
        X, rows, columns = self.bounds.apply(X)
        if len(rows) == 0:
            return X, []
        order = np.argsort(columns, kind="stable")
        found, starts = np.unique(columns[order], return_index=True)
        parts = zip(found.tolist(), np.split(rows[order], starts[1:]), strict=True)
        return X, [Finding(FAR_VALUE, self.names[index], part) for index, part in parts]

    def _read(self, table: Table) -> np.ndarray:
        """Return each cell's number or category code, of shape (used columns, rows)."""
        positions = table.positions([column.name for column in self.columns])
        cells = table.cells() if table.shape[0] <= CELL_BY_CELL else None
        values = np.empty((len(positions), table.shape[0]))
        for index, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            quick = cells and column.read_few(cells[position])
            values[index] = quick or column.read(table.column(position))
        return values

    def _usual(self, values: np.ndarray) -> np.ndarray:
        """Mark the columns with no gap, far value or unknown category, which need no more work."""
        low, high = self._limits
        return (values.min(axis=1) >= low) & (values.max(axis=1) <= high)

    def _empty_rows(self, values: np.ndarray) -> list[Finding]:
        empty = np.full(values.shape[1], len(self.columns) > 1)
        for column, cells in zip(self.columns, values, strict=True):
            if isinstance(column, NumberColumn):
                empty &= np.isnan(cells)
            else:
                empty &= (cells == GAP) | (cells == column.codes.get(MISSING, GAP))
            if not empty.any():
                return []
        return [Finding(EMPTY_ROW, None, np.flatnonzero(empty))]

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.columns)

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest usual number or category code of each used column."""
        largest = np.full(len(self.columns), np.finfo(float).max)
        low, high = (self.bounds.low, self.bounds.high) if self.bounds else (-largest, largest)
        return np.where(self._layout.is_number, low, 0), high


def warn_of_unused(encoder: TableEncoder) -> None:
    """Name the columns that an encoder leaves out, if it leaves out any."""
    if encoder.unused:
        warn(
            f"Columns left out of the model: {', '.join(map(str, encoder.unused))}.", ColumnWarning
        )
