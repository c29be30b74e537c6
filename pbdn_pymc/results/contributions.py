"""Splitting each row's prediction among its columns, by Shapley values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy

from pbdn_pymc.numerics.rows import Matrix, chunks, dense, sample_of
from pbdn_pymc.options import check_count
from pbdn_pymc.outcomes.linked import Link
from pbdn_pymc.results.fit import Portfolio
from pbdn_pymc.results.response import (
    MOST_DRAWS,
    SUMMARY,
    Response,
    batches,
    response_of,
    summarised,
)
from pbdn_pymc.results.shapley import Coalitions, design, logistic_correction
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.user_columns import row_labels, typical_row

FEWEST_COALITIONS, MOST_COALITIONS, EVALUATIONS_PER_ROW = 128, 768, 12_800
"""By default a row is tried with as many subsets of its columns as make so many evaluations over
all the draws, within these limits."""

MOST_BACKGROUND = 100


def contributions(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    background: Any = None,
    orders: int | None = None,
    name: str | None = None,
    link: Link | None = None,
) -> pd.DataFrame:
    """Split each row's prediction among the columns, by Shapley values.

    A column that is left out of a coalition takes its values in the rows of `background`
    (interventional Shapley). By default an estimator uses up to 12 made-up rows, whose average
    prediction is nearly that of its training rows. A result of `pm.sample`, or a file of format 1
    or 2, uses one typical row, with mean numbers and the commonest categories.

    The values are exact up to 7 columns. With more, they are averages over random orders of the
    columns. They always sum to the prediction, and never depend on the other rows of X.

    Parameters
    ----------
    model : xarray.DataTree or fitted estimator
        A result of `pm.sample` that holds a `pb.ishm` or a `pb.pbdn`.
    X : table of shape (rows, columns)
        The rows to explain.
    label : optional
        The class or output to explain. By default the second of two classes, and of more
        classes the one predicted for each row.
    background : table, optional
        Rows to compare with, of which at most 100 are used. The time grows with their number.
    orders : int, optional
        The number of random orders. By default 128 divided by the number of columns, or 768 for
        a point estimate. More are slower and closer, and 2**columns / columns are exact.
    name, link : optional
        As in `effects`.

    Returns
    -------
    pandas.DataFrame
        Indexed like X, with a column for each of the model's and one for the "baseline", which
        is the average prediction of the rows compared with.
    """
    response = response_of(model, X, name, link)
    parts = _explained(response, response.read(X), label, background, orders)
    values = np.vstack([np.column_stack([draws.mean(axis=0), base]) for draws, base, _ in parts])
    names = [*response.names, unused_name("baseline", response.names)]
    return pd.DataFrame(values, row_labels(X, len(values)), names)


def reasons(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    background: Any = None,
    orders: int | None = None,
    prob: float = 0.9,
    name: str | None = None,
    link: Link | None = None,
) -> pd.DataFrame:
    """List each row's `contributions`, the largest first, with its cells and with intervals.

    Parameters
    ----------
    model, X, label, background, orders, name, link
        As in `contributions`.
    prob : float, default=0.9
        Mass of the credible interval.

    Returns
    -------
    pandas.DataFrame
        Indexed by (row, column), for the columns that the model uses. It has the cell's "value",
        the "class" explained if there are classes, and the contribution's "mean", "lower" and
        "upper". The last two are NaN for a point estimate.
    """
    response = response_of(model, X, name, link)
    parts = _explained(response, response.read(X), label, background, orders)
    summaries, shown = zip(*((summarised(d, prob), output) for d, _, output in parts), strict=True)
    used = [column for column in response.columns if not column.unused]
    values = np.concatenate(summaries)[:, [column.position for column in used]]
    cells = np.column_stack([column.cells(X).astype(object) for column in used])

    ranked = np.argsort(-np.abs(values[..., 0]), axis=1, kind="stable").ravel()
    row = np.repeat(np.arange(len(values)), len(used))
    keys = [row_labels(X, len(values)).to_flat_index()[row], [used[at].name for at in ranked]]
    index = pd.MultiIndex.from_arrays(keys, names=["row", "column"])
    table = pd.DataFrame({"value": cells[row, ranked]}, index)
    if response.outputs is not None:
        table[response.outputs.name] = response.outputs[np.concatenate(shown)[row]]
    table[SUMMARY] = values[row, ranked]
    return table


def _explained(
    response: Response, matrix: Matrix, label: Any, background: Any, orders: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, by chunk, Shapley values (draws, rows, columns), baselines and outputs (rows,)."""
    outputs, references = np.array(response.chosen(label)), _references(response, background)
    used = [column.position for column in response.columns if not column.unused]
    baselines = references.shares @ response.fit.mean(references.rows)
    n_draws = response.shape(matrix)[0]
    if orders is None:
        affordable = np.clip(EVALUATIONS_PER_ROW // n_draws, FEWEST_COALITIONS, MOST_COALITIONS)
        orders = max(2, int(affordable) // len(used))
    check_count("orders", orders)
    each = -(-orders // len(references.rows))
    coalitions = len(design(len(used), each, 0).members)

    for part in chunks(
        matrix.shape[0], matrix.shape[1] + n_draws * len(response.columns) + coalitions
    ):
        rows = dense(matrix[part])
        predicted = response.fit.mean(rows)
        shown = outputs[predicted[:, outputs].argmax(axis=1)]
        values = np.zeros((n_draws, len(rows), len(response.columns)))
        for seed, reference in enumerate(references.rows):
            plan, share = design(len(used), each, seed), references.shares[seed]
            values[..., used] += share * _shapley(response, rows, shown, reference, plan)

        # Where the posterior was thinned, the sum is slightly off. The columns share the gap.
        mean = values.mean(axis=0)
        gap = predicted[np.arange(len(rows)), shown] - baselines[shown] - mean.sum(axis=1)
        values += np.abs(mean) * (gap / np.maximum(np.abs(mean).sum(axis=1), 1e-300))[:, None]
        yield values, baselines[shown], shown


def _shapley(
    response: Response, rows: np.ndarray, shown: np.ndarray, reference: np.ndarray, plan: Coalitions
) -> np.ndarray:
    """Return the Shapley values (draws, rows, used columns) of each row's `shown` output."""
    widths = [c.features.stop - c.features.start for c in response.columns if not c.unused]
    n_draws, n_outputs = response.shape(rows)
    cells = rows.shape[1] + n_draws * n_outputs
    values = np.zeros((n_draws, len(rows), len(widths)))
    means = np.empty((len(rows), len(plan.members)))
    for some in batches(len(plan.members), cells):
        kept = np.repeat(plan.members[some], widths, axis=1)
        weights = plan.weights[:, some].toarray().T
        for part in batches(len(rows), len(kept) * cells):
            mixed = np.where(kept, rows[part, None], reference).reshape(-1, rows.shape[1])
            worth = response.draws(mixed, MOST_DRAWS).reshape(n_draws, -1, len(kept), n_outputs)
            worth = worth[:, np.arange(worth.shape[1]), :, shown[part]]  # (rows, draws, coalitions)
            values[:, part] += (worth @ weights).swapaxes(0, 1)
            means[part, some] = worth.mean(axis=1)
    if plan.orders is not None and response.quantity == "probability":
        log_odds = scipy.special.logit(means.clip(1e-6, 1 - 1e-6))
        values += logistic_correction(log_odds[:, 0], log_odds @ plan.weights.T, plan.orders)
    return values


def _references(response: Response, background: Any) -> Portfolio:
    """Return the rows that stand in for the columns left out."""
    if background is not None:
        matrix = response.read(background)
        rows = dense(matrix[sample_of(matrix.shape[0], MOST_BACKGROUND)])
        return Portfolio(rows, np.full(len(rows), 1 / len(rows)))
    if response.fit.portfolio:
        return response.fit.portfolio
    if response.fit.inputs.average is None:
        raise ValueError(
            "idata does not hold the rows that the submodel read, so pass rows to compare with as "
            "background=, scaled as it read them. Or call this inside `with model:`."
        )
    return Portfolio(typical_row(response.columns, response.fit.inputs.average)[None], np.ones(1))
