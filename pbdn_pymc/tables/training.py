"""From the user's rows to the rows that a model is fitted to."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pbdn_pymc.network.rows import COPY_CELLS, Matrix, dense, take
from pbdn_pymc.tables.cells import as_text
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.groups import row_shares
from pbdn_pymc.tables.repeats import Counted, counted, on_scale
from pbdn_pymc.tables.roles import ColumnWarning
from pbdn_pymc.tables.targets import group_codes


@dataclass(frozen=True)
class Training:
    """The rows to fit, in an order that does not depend on the order in which they were given.

    Attributes
    ----------
    matrix : matrix of shape (rows, features)
        Encoded, in the user's units.
    y : ndarray of shape (rows,)
        Positions in ``classes_``, or the target as floats.
    weights : ndarray of shape (rows,)
        How much each row counts. Their sum is the effective number of observations.
    groups : ndarray of int of shape (rows,)
        A hold-out keeps the rows with one code together.
    exposure : ndarray of shape (rows,), or None
    """

    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    exposure: np.ndarray | None

    def favouring(self, factors: np.ndarray) -> "Training":
        """Return the rows with each class's weight multiplied by its entry of `factors`."""
        return replace(self, weights=self.weights * on_scale(factors[self.y]))


def prepared(given: Training, encoded: Matrix | None = None) -> tuple[TableEncoder, Training]:
    """Learn the encoding of a table, and return it with the rows to fit."""
    encoder, kept = _learned(given)
    rows, table = kept.rows, given.matrix
    if encoded is None:
        encoded = encoder.apply(table) if encoder.sources else table
    beside = [each[rows] for each in (given.groups, given.exposure, given.y) if each is not None]
    order = _canonical(take(encoded, rows), [kept.weights, *beside])
    rows, weights = rows[order], kept.weights[order]
    matrix, y, groups = take(encoded, rows), given.y[rows], np.arange(len(rows))
    if given.groups is not None:
        groups = pd.factorize(given.groups[rows])[0]
        groups = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        weights = weights * row_shares(matrix, y, groups)
    exposure = None if given.exposure is None else given.exposure[rows]
    return encoder, Training(matrix, y, weights, groups, exposure)


def subjects(X: Any, y: Any, groups: Any = None) -> np.ndarray:
    """Return a code for each row, which it shares with its copies and its group."""
    n_rows = X.shape[0]
    given = Training(X, group_codes(y, n_rows), np.ones(n_rows), None, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)  # the fit gives these warnings
        copies = _learned(given)[1].copies
    if groups is None:
        return copies
    links = sparse.coo_array(
        (np.ones(n_rows), (copies, n_rows + group_codes(groups, n_rows))), (2 * n_rows, 2 * n_rows)
    )
    return connected_components(links, directed=False)[1][copies]


def _learned(given: Training) -> tuple[TableEncoder, Counted]:
    table, beside = given.matrix, [e for e in (given.groups, given.exposure) if e is not None]
    grouped = given.groups is not None
    if not isinstance(table, pd.DataFrame):
        kept = counted(table, given.y, given.weights, beside, grouped)
        return TableEncoder.for_array(table.shape[1]), kept
    cells = np.column_stack(
        [pd.factorize(as_text(c) if c.dtype == object else c)[0] for _, c in table.items()]
    )
    kept = counted(cells, given.y, given.weights, beside, grouped)
    return TableEncoder.of(table.iloc[kept.rows]), kept


def _canonical(X: Matrix, beside: list[np.ndarray]) -> np.ndarray:
    """Return a random order that depends on what the rows hold, and not on their order or units.

    A large table keeps its order, so that a memory map is still read from start to end.
    """
    if X.shape[0] * X.shape[1] > COPY_CELLS:
        return np.arange(X.shape[0])
    ranked = np.lexsort([*beside, *dense(X).T[::-1]])
    return ranked[np.random.default_rng(0).permutation(len(ranked))]
