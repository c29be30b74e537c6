"""Laying out the numbers and category codes of a table as a matrix of features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn

SPARSE_ABOVE = 10
"""With more features than this for each used column, the matrix is mostly zeros, and is CSR."""


class Entries(NamedTuple):
    """The same `values` for each of `rows`, in the features from `first` on."""

    rows: np.ndarray
    first: int
    values: np.ndarray


class Layout:
    """Where the features of each column go. A column's features are next to each other.

    Attributes
    ----------
    firsts : ndarray of int of shape (columns,)
        The position of each column's first feature.
    is_number : ndarray of bool of shape (columns,)
    """

    def __init__(self, columns: Sequence[NumberColumn | CategoryColumn]) -> None:
        widths = np.array([len(column.names) for column in columns])
        self.n_features, self.firsts = int(widths.sum()), np.cumsum(widths) - widths
        self.is_number = np.array([isinstance(column, NumberColumn) for column in columns])
        categories = [column for column in columns if isinstance(column, CategoryColumn)]
        # The first of two levels has no feature.
        self._skipped = np.array([len(each.levels) == 2 for each in categories], int)[:, None]

    def matrix(self, values: np.ndarray, extra: Sequence[Entries]) -> Matrix:
        """Return the features, of shape (rows, features).

        Parameters
        ----------
        values : ndarray of shape (columns, rows)
            Numbers and category codes. A negative code sets no indicator.
        extra : sequence of Entries
            The flags of gaps, and the shares that stand for an unknown category.
        """
        (n_columns, n_rows), is_number = values.shape, self.is_number
        if self.n_features == n_columns and is_number.all():
            return values.T
        rows = np.arange(n_rows)
        codes = values[~is_number].astype(np.intp) - self._skipped
        indicated = self.firsts[~is_number, None] + codes.clip(0)
        if self.n_features <= SPARSE_ABOVE * n_columns:
            features = np.zeros((self.n_features, n_rows))
            features[self.firsts[is_number]] = values[is_number]
            features[indicated, rows] = codes >= 0
            for some, first, entries in extra:
                features[first : first + len(entries), some] = entries[:, None]
            return features.T
        blocks = [
            (values[is_number], rows, self.firsts[is_number, None]),
            (codes >= 0, rows, indicated),
        ]
        for some, first, entries in extra:
            blocks.append((entries, some[:, None], first + np.arange(len(entries))))
        parts = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
        data, *places = (np.concatenate([each.ravel() for each in part]) for part in parts)
        matrix = sparse.csr_array((data, tuple(places)), (n_rows, self.n_features))
        matrix.eliminate_zeros()
        return matrix
