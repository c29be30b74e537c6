"""From cells to features, through scikit-learn's transformers.

A transformer is rebuilt from its columns' summaries each time, so that a saved model does not
depend on the private state of one scikit-learn release.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from pbdn_pymc.network.rows import Matrix, dense
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn

SPARSE_ABOVE = 10
"""Features per used column above which the matrix, mostly indicators by then, is CSR."""


def features(
    columns: Sequence[NumberColumn | CategoryColumn], cells: Sequence[np.ndarray]
) -> Matrix:
    """Return the features of what each column has `read`, in the order of the columns' `names`."""
    blocks, owners = [], []
    for kind, encode in ((NumberColumn, _imputed), (CategoryColumn, _indicators)):
        if at := [index for index, column in enumerate(columns) if isinstance(column, kind)]:
            own: list[Any] = [columns[index] for index in at]
            block, owner = encode(own, np.column_stack([cells[index] for index in at]))
            blocks.append(block)
            owners.append(np.take(at, owner))
    order = np.argsort(np.concatenate(owners), kind="stable")
    if len(order) > SPARSE_ABOVE * len(columns):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")[:, order]
    return np.hstack([dense(block) for block in blocks]).take(order, axis=1)


def _imputed(columns: Sequence[NumberColumn], values: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Return the values with medians in their gaps, then the flags; and each feature's column."""
    medians = [column.median for column in columns]
    gaps = [np.nan if column.flags_gaps else column.median for column in columns]
    imputer = SimpleImputer(add_indicator=True).set_output(transform="default").fit([medians, gaps])
    return imputer.transform(values), np.r_[: len(columns), imputer.indicator_.features_]


def _indicators(columns: Sequence[CategoryColumn], codes: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Return an indicator a level, or only the second's of two; and each feature's column.

    A cell with no level gets each level's share, which makes it an average row in that column.
    """
    levels = [np.arange(len(column.levels)) for column in columns]
    encoder = OneHotEncoder(categories=levels, handle_unknown="ignore")
    encoder.set_output(transform="default").fit(np.zeros((1, len(columns)), int))
    shares = sparse.block_diag([sparse.csr_array([column.shares]) for column in columns])
    block = sparse.csr_array(codes < 0) @ shares + sparse.csr_array(encoder.transform(codes))
    kept = np.concatenate([each >= (len(each) == 2) for each in levels])
    return block[:, kept], np.repeat(range(len(columns)), [len(c.names) for c in columns])
