"""Permutation importance: how far the prediction moves when a column is shuffled."""

from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.outcomes.linked import Link
from pbdn_pymc.results.response import MOST_DRAWS, SUMMARY, batches, response_of, summarised


def importance(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    prob: float = 0.9,
    name: str | None = None,
    link: Link | None = None,
) -> pd.DataFrame:
    """Return the mean absolute change in the prediction when each column is shuffled.

    The importance is in the units of the prediction. With several classes it is the probability
    that moves between them. For the interval, each draw's changes are counted in the direction
    in which the prediction moved, so a lower end of 0 means that the draws disagree on it.

    Parameters
    ----------
    model : xarray.DataTree or fitted estimator
        A result of `pm.sample` that holds a `pb.ishm` or a `pb.pbdn`.
    X : table of shape (rows, columns)
        The rows to shuffle. Of a long table, a fixed sample is used.
    label : optional
        Measure only the change in this class or output.
    prob : float, default=0.9
        Mass of the credible interval.
    name, link : optional
        As in `effects`.

    Returns
    -------
    pandas.DataFrame
        Indexed by the columns of X, the most important first, with "mean", "lower" and "upper".
        The last two are NaN for a point estimate.
    """
    response = response_of(model, X, name, link)
    matrix, outputs = response.read(X), response.chosen(label)
    if matrix.shape[0] < 2:
        raise ValueError("importance shuffles the rows of X, so it needs at least two.")
    count = response.affordable_rows(matrix, len(response.columns) + 1)
    takers, givers = _pairs(matrix.shape[0], count)

    draws, all_outputs = response.shape(matrix)
    totals = np.zeros((draws, len(response.columns)))
    each = len(response.columns) * (matrix.shape[1] + draws * all_outputs)
    for part in batches(count, each):
        rows, others = dense(matrix[takers[part]]), dense(matrix[givers[part]])
        shuffled = np.repeat(rows[None], len(response.columns), axis=0)
        for copy, column in zip(shuffled, response.columns, strict=True):
            copy[:, column.features] = others[:, column.features]
        place, row = np.nonzero((shuffled != rows).any(axis=2))  # the others cannot change
        predicted = response.draws(np.vstack([rows, shuffled[place, row]]), MOST_DRAWS)[
            ..., outputs
        ]
        change = predicted[:, len(rows) :] - predicted[:, row]
        along = (change * np.sign(change.mean(axis=0))).sum(axis=2)
        totals += [np.bincount(place, one, len(response.columns)) for one in along]

    # Probability that leaves one class arrives at another, so the sum counts it twice.
    twice = len(outputs) > 1 and response.outputs is not None and response.outputs.name == "class"
    values = summarised(totals / count / (2 if twice else 1), prob).clip(min=0)
    table = pd.DataFrame(values, pd.Index(response.names, name="column"), SUMMARY)
    return table.sort_values("mean", ascending=False, kind="stable")


def _pairs(n_rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with other rows at random. A short table is shuffled several times over."""
    rng = np.random.default_rng(0)
    orders = np.array([rng.permutation(n_rows) for _ in range(-(-count // n_rows))])
    return orders.ravel()[:count], np.roll(orders, 1, axis=1).ravel()[:count]
