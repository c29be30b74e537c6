"""How much a row counts when other rows come from the same subject."""

import numpy as np
from scipy import sparse

from pbdn_pymc.numerics.rows import CHUNK_CELLS, Matrix, Scaling, dense

MOST_ROWS = 4000
"""Likeness within groups is measured on about this many rows, and on at most 50 of a group."""


def row_shares(X: Matrix, target: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return how much of an independent observation each row is.

    A row counts for less only as far as its group's rows are alike both in their inputs and in
    what those inputs leave unexplained. This is Moulton's design effect: near copies count as one
    row together, and rows that merely share a label count in full.

    Parameters
    ----------
    X : matrix of shape (rows, features)
    target : ndarray of shape (rows,)
        Integer class codes, or floats.
    groups : ndarray of int of shape (rows,)
        Codes from 0, numbered in a random order.

    Returns
    -------
    ndarray of shape (rows,)
        Between 1 / (the rows in the group) and 1.
    """
    sizes = np.bincount(groups)
    if sizes.max() == 1 or len(sizes) == 1:
        return np.ones(len(groups))
    by_group = np.argsort(groups, kind="stable")
    place = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    most = np.clip(8 * CHUNK_CELLS // X.shape[1], 200, MOST_ROWS)
    rows = by_group[place < 50][:most]
    inputs = dense(X[rows])
    inputs = Scaling.of(inputs).apply(inputs)
    alike_x = _correlation(inputs, groups[rows])
    alike_y = _correlation(_residuals(inputs, target[rows], groups[rows]), groups[rows])
    shares = 1 / (1 + (sizes[groups] - 1) * alike_x * alike_y)
    # What varies within a group in both inputs and target is evidence however large the group is.
    shares = np.maximum(shares, (1 - alike_x) * (1 - alike_y))
    return np.ones(len(groups)) if shares.mean() > 0.9 else shares


def _residuals(X: np.ndarray, target: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return what a small forest, fitted to other groups, fails to predict: (rows, outputs)."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and only groups need it

    if target.dtype.kind == "f":
        ranks = np.searchsorted(np.sort(target), target)  # so that no far value decides
        outputs = ranks[:, None].astype(float)
    else:
        outputs = (target[:, None] == np.unique(target)).astype(float)
    forest = ExtraTreesRegressor(20, min_samples_leaf=10, max_features=0.5, random_state=0)
    residuals = outputs.copy()
    for held in (groups % 2 == 0, groups % 2 == 1):
        forest.fit(X[~held], outputs[~held] if outputs.shape[1] > 1 else outputs[~held, 0])
        residuals[held] -= forest.predict(X[held]).reshape(-1, outputs.shape[1])
    return residuals


def _correlation(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the intraclass correlation of (rows, columns), pooled over the columns."""
    n_rows, sizes = len(groups), np.bincount(groups)
    total = values.var(axis=0, ddof=1).sum()
    if total == 0 or n_rows == len(sizes):
        return 1.0
    members = sparse.csr_array((np.ones(n_rows), (groups, np.arange(n_rows))))
    within = ((values - (members @ values / sizes[:, None])[groups]) ** 2).sum()
    return float(np.clip(1 - within / (n_rows - len(sizes)) / total, 0, 1))
