"""Keeping a stray value in y, such as 999999 for "unknown", from deciding a whole fit."""

import numpy as np

from pbdn_pymc.alerts import warn
from pbdn_pymc.numerics.rows import FEW_ROWS, Matrix, dense
from pbdn_pymc.tables.roles import ColumnWarning

GAP = 50.0
"""A value is far if the gap between it and the others is this many times their whole range."""

FAR_SHARE = 0.01
"""Far values in a larger share of the rows, and in more than two, are part of the outcome."""

COMPARED_ROWS, COMPARED_FAR_ROWS = 2000, 20


def without_strays(y: np.ndarray, X: Matrix) -> np.ndarray:
    """Return y (rows,), with far values that the columns X do not explain moved in to the rest."""
    far = _far(y)
    if not far.any() or _explained(far, X):
        return y
    moved = y.clip(y[~far].min(), y[~far].max())
    warn(
        f"y holds {y[far][0]:g}, far from its other values, and no column explains it. It is "
        f"fitted as {moved[far][0]:g} ({far.sum():,} such rows). Leave those rows out if they are "
        "mistakes, or add the column that sets them apart.",
        ColumnWarning,
    )
    return moved


def _far(y: np.ndarray) -> np.ndarray:
    """Mark the rows beyond the outermost wide gap."""
    distance = np.abs(y - np.median(y))
    ordered = np.sort(distance)[-max(2, int(FAR_SHARE * len(y))) - 1 :]
    for inner in ordered[:-1][np.diff(ordered) > GAP * ordered[:-1]][::-1]:
        far = distance > inner
        if len(y) >= FEW_ROWS and 0 < GAP * np.ptp(y[~far]) < distance[far].min():
            return far
    return np.zeros(len(y), bool)


def _explained(far: np.ndarray, X: Matrix) -> bool:
    """Say whether the far rows stand out in a column, or a forest finds each from the others."""
    from sklearn.ensemble import RandomForestRegressor  # slow to import, and seldom needed

    rows = np.append(np.flatnonzero(far)[:COMPARED_FAR_ROWS], np.flatnonzero(~far)[:COMPARED_ROWS])
    cells, marked = dense(X[rows]), far[rows].astype(float)
    cells = cells - cells.mean(axis=0)
    if ((marked @ cells) ** 2 > marked.sum() * (cells**2).sum(axis=0) / 4).any():
        return True  # a correlation above one half
    forest = RandomForestRegressor(50, oob_score=True, random_state=0).fit(cells, marked)
    return bool(forest.oob_prediction_[far[rows]].mean() > 0.2)
