"""From the user's rows to the rows that a model is fitted to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pbdn_pymc.numerics.rows import Matrix, dense, take
from pbdn_pymc.tables.bounds import Bounds
from pbdn_pymc.tables.cells import CellError, distinct
from pbdn_pymc.tables.encoding import TableEncoder, warn_of_unused
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.groups import row_shares
from pbdn_pymc.tables.repeats import Counted, counted, on_scale
from pbdn_pymc.tables.roles import ColumnWarning, Role, Unused
from pbdn_pymc.tables.stray_targets import without_strays
from pbdn_pymc.tables.targets import group_codes

type Extras = dict[str, Any]

MOST_ORDERED = 10**6
"""The rows of a matrix with more cells stay in the order given, because sorting them is slow."""


@dataclass(frozen=True)
class Training:
    """The rows to fit, in an order that does not depend on the order in which they were given.

    Attributes
    ----------
    matrix : matrix of shape (rows, features)
        Encoded, in the user's units, with far values bounded.
    y : ndarray of shape (rows,)
        Positions in ``classes_``, or the target as floats.
    weights : ndarray of shape (rows,)
        How much each row counts. Their sum is the effective number of observations.
    groups : ndarray of int of shape (rows,)
        A hold-out keeps the rows with one code together.
    extras : dict of ndarray of shape (rows,)
        The columns that the likelihood reads beside y, such as "exposure".
    """

    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    extras: Extras = field(default_factory=dict)

    def at(self, rows: np.ndarray) -> "Training":
        """Return some of the rows."""
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Training(
            take(self.matrix, rows), self.y[rows], self.weights[rows], self.groups[rows], extras
        )

    @property
    def rates(self) -> np.ndarray:
        """y for each unit of exposure."""
        return self.y / self.extras["exposure"] if "exposure" in self.extras else self.y

    def favouring(self, factors: np.ndarray) -> "Training":
        """Return the rows with each class's weight multiplied by its entry of `factors`."""
        return replace(self, weights=self.weights * on_scale(factors[self.y]))


@dataclass(frozen=True)
class Given:
    """The checked arguments of `fit`, with an entry for each of the user's rows."""

    X: Table | Matrix
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    extras: Extras = field(default_factory=dict)
    known: Sequence[Role] = ()

    def counted(self, cells: Matrix) -> Counted:
        """Return the rows to fit, given numbers that are equal where the used cells are."""
        beside = [each for each in (self.groups, *self.extras.values()) if each is not None]
        return counted(cells, self.y, self.weights, beside, grouped=self.groups is not None)


def prepared(
    given: Given, encoder: TableEncoder | None = None, channels: int | None = None
) -> tuple[TableEncoder, Training]:
    """Encode the user's rows, and decide how much each counts.

    Parameters
    ----------
    given : Given
    encoder : TableEncoder, optional
        An encoding to keep. By default one is learned.
    channels : int, optional
        The rows are images with so many channels.

    Returns
    -------
    TableEncoder
    Training
    """
    if not isinstance(given.X, Table):
        kept = given.counted(given.X)
        matrix = take(given.X, kept.rows)
        encoder = encoder or TableEncoder.for_array(matrix.shape[1], Bounds.of(matrix, channels))
        matrix = encoder.encode(matrix)[0]
    else:
        if encoder is None:
            encoder, kept = _learned(given, channels)
        else:
            kept = given.counted(_comparable(given.X, [each.name for each in encoder.columns]))
        matrix = take(encoder.encode(given.X)[0], kept.rows)

    beside = [
        each[kept.rows] for each in (given.groups, *given.extras.values()) if each is not None
    ]
    order = _canonical(matrix, [kept.weights, *beside, given.y[kept.rows]])
    matrix, rows, weights = take(matrix, order), kept.rows[order], kept.weights[order]
    y, groups = given.y[rows], np.arange(len(rows))
    if y.dtype.kind == "f" and not given.extras:
        y = without_strays(y, matrix)
    extras = {name: values[rows] for name, values in given.extras.items()}
    training = Training(matrix, y, weights, groups, extras)
    if given.groups is not None:
        groups = pd.factorize(given.groups[rows])[0]
        groups = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        # Rows of a subject that enter one after another cover different times, so each is evidence.
        parallel = groups
        if "entry" in extras:
            parallel = pd.MultiIndex.from_arrays([groups, extras["entry"]]).factorize(sort=True)[0]
        weights = weights * row_shares(matrix, training.rates, parallel)
    return encoder, replace(training, weights=weights, groups=groups)


def subjects(X: Any, y: Any, groups: Any = None) -> np.ndarray:
    """Find the rows of a raw table that a hold-out must keep together.

    Parameters
    ----------
    X : data frame or matrix of shape (rows, columns)
    y : array-like of shape (rows,)
    groups : array-like of shape (rows,), optional

    Returns
    -------
    ndarray of int of shape (rows,)
        A code that each row shares with its copies and with its group.
    """
    table = Table.of(X) or X
    n_rows = table.shape[0]
    given = Given(table, group_codes(y, n_rows), np.ones(n_rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)  # the fit gives these warnings
        copies = (_learned(given)[1] if isinstance(table, Table) else given.counted(X)).copies
    if groups is None:
        return copies
    from scipy.sparse.csgraph import connected_components

    links = copies, n_rows + group_codes(groups, n_rows)
    graph = sparse.coo_array((np.ones(n_rows), links), (2 * n_rows, 2 * n_rows))
    return connected_components(graph, directed=False)[1][copies]


def _learned(given: Given, channels: int | None = None) -> tuple[TableEncoder, Counted]:
    """Learn a frame's encoding from its distinct rows, so that copies cannot change it.

    Copies may differ in a column that is then left out, such as an order's number after a join.
    So rows are compared again without such columns, until nothing changes.
    """
    names, frame = np.array(given.X.names), given.X.to_pandas()
    cells = _comparable(given.X, given.X.names)
    kept = given.counted(cells)
    unused: tuple[Unused, ...] = ()
    while True:
        try:
            encoder = TableEncoder.of(frame.iloc[kept.rows], (*given.known, *unused), channels)
        except CellError as error:
            error.row = int(kept.rows[error.row])
            raise
        if encoder.unused == unused:
            break
        before, unused = kept, encoder.unused
        kept = given.counted(cells[:, ~np.isin(names, [role.name for role in unused])])
        if np.array_equal(kept.rows, before.rows):
            break
    warn_of_unused(encoder)
    return encoder, kept


def _comparable(table: Table, names: Sequence[str]) -> np.ndarray:
    """Return numbers of shape (rows, names) that are equal where a column's cells are."""
    cells = np.empty((len(names), table.shape[0]))
    for index, position in enumerate(table.positions(names)):
        column = table.column(position)
        if column.dtype.kind == "f":
            cells[index] = column.to_numpy(np.float64, na_value=np.nan)
            np.nan_to_num(cells[index], copy=False, nan=np.finfo(np.float64).min)
        else:
            cells[index] = distinct(column)[0]
    return cells.T


def _canonical(X: Matrix, beside: list[np.ndarray]) -> np.ndarray:
    """Return a random order that depends on what the rows hold, and not on their order or units."""
    if X.shape[0] * X.shape[1] > MOST_ORDERED:
        return np.arange(X.shape[0])
    columns = dense(X).T
    ranked = np.argsort(columns[0])
    if (np.diff(columns[0][ranked]) == 0).any():
        ranked = np.lexsort([*beside, *columns[::-1]])
    return ranked[np.random.default_rng(0).permutation(len(ranked))]
