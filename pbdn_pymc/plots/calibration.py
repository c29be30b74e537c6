"""Predictions against what was observed."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.stats import beta, gamma
from sklearn.base import is_regressor

from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.options import check_count, check_number
from pbdn_pymc.plots.style import (
    class_order,
    colour,
    has_draws,
    legend_above,
    marker,
    one_axes,
    require_classifier,
)
from pbdn_pymc.tables.targets import codes_among, numeric_targets
from pbdn_pymc.tables.user_columns import take_rows

RARE = 0.2
"""A class is rare if its share of the rows is below this, divided by the number of classes."""

EVENTS_PER_BIN = 4
MOST_POINTS = 600
BANDS, ROWS_PER_BAND = 10, 20


def reliability(
    model: Any, X: Any, y: Any, *, bins: int = 10, label: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot how often a class occurs against its predicted probability, with 90% intervals.

    The bins are of equal width. Where a class is rare, the axes are logarithmic and the bins
    instead hold equal expected numbers of cases. A bin with no cases then shows only its interval.

    Parameters
    ----------
    model : fitted classifier
        Of two classes one mirrors the other, so only the rare one or the second is drawn.
    X, y : table and labels
        Rows that the model was not fitted to.
    bins : int, default=10
        The most bins for each class.
    label : optional
        The one class to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_classifier(model)
    check_count("bins", bins)
    p = model.predict_proba(X)
    codes = codes_among(model.classes_, y, len(p))
    shares = p.mean(axis=0)
    rare = _any_rare(shares)
    labels = model.classes_.tolist()
    if label is not None and label not in labels:
        raise ValueError(f"label must be one of {labels}; got {label!r}.")
    drawn = telling_classes(shares, class_order(model)) if label is None else [labels.index(label)]

    ax = one_axes(ax)
    handles = [ax.plot([1e-12, 1], [1e-12, 1], color="0.5", linestyle="--", linewidth=1)[0]]
    lowest, highest = 1.0, 0.0
    for code in drawn:
        which = np.unique(_bins(p[:, code], bins, rare), return_inverse=True)[1]
        rows, hits = np.bincount(which), np.bincount(which, codes == code)
        predicted = np.bincount(which, p[:, code]) / rows
        low, high = share_interval(hits, rows)
        observed = np.where(rare & (hits == 0), np.nan, hits / rows)
        ax.vlines(predicted, low, high, color=colour(code), alpha=0.5)
        handles += ax.plot(predicted, observed, color=colour(code), marker=marker(code))
        lowest = np.nanmin([lowest, *predicted, *observed, *high / 2])
        highest = max(highest, *predicted, *high)
    if rare:
        _logarithmic(ax, max(lowest / 2, 1e-12), min(1.3 * highest, 1.1))
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    legend_above(ax, handles, ["calibrated", *model.classes_[drawn]])
    return ax


def share_interval(hits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of Clopper and Pearson's 90% intervals."""
    low, high = beta.ppf(0.05, hits, rows - hits + 1), beta.ppf(0.95, hits + 1, rows - hits)
    return np.where(hits == 0, 0.0, low), np.where(hits == rows, 1.0, high)


def bands_of(predicted: np.ndarray, most: int) -> list[np.ndarray]:
    """Split the rows into about equal bands, from the lowest prediction. Ties share a band."""
    edges = np.quantile(predicted, np.arange(1, most) / most)
    which = np.searchsorted(edges, predicted)
    return [np.flatnonzero(which == each) for each in np.unique(which)]


def draw_bands(ax: Axes, predicted: Any, observed: Any, low: Any, high: Any) -> Axes:
    """Draw what was observed in each band, with its interval, beside the line of agreement."""
    ends = [0, 1.05 * max(predicted)]
    handles: list[Any] = ax.plot(ends, ends, color="0.5", linestyle="--", linewidth=1)
    handles += ax.plot(predicted, observed, color=colour(0), marker="o", linestyle="")
    handles.append(ax.vlines(predicted, low, high, color=colour(0), alpha=0.5))
    legend_above(ax, handles, ["calibrated", "bands of rows", "90% intervals"])
    return ax


def _any_rare(shares: np.ndarray) -> bool:
    """Say whether one of the classes with these shares is rare."""
    return bool(shares.min() < RARE / len(shares))


def telling_classes(shares: np.ndarray, order: Any) -> list[int]:
    """Return the classes to draw. Of two, which mirror each other, the rare one or the second."""
    if len(shares) > 2:
        return list(order)
    return [int(shares.argmin()) if _any_rare(shares) else order[1]]


def _bins(p: np.ndarray, bins: int, rare: bool) -> np.ndarray:
    """Number each row's bin. Rows with the same probability share one."""
    if not rare:
        return np.minimum(p * bins, bins - 1).astype(int)
    bins, ranked = min(bins, max(3, int(p.sum() / EVENTS_PER_BIN))), np.sort(p)
    edges = ranked[np.searchsorted(np.cumsum(ranked), p.sum() * np.arange(1, bins) / bins)]
    return np.searchsorted(edges, p, side="right")


def _logarithmic(ax: Axes, low: float, high: float) -> None:
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    for axis in (ax.xaxis, ax.yaxis):
        locator = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,))
        axis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter=NullFormatter())


def predictions(
    model: Any, X: Any, y: Any, *, exposure: Any = None, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Plot a regressor's observed outcomes against its predictions, with predictive intervals.

    Single counts and amounts are too noisy to read. For these, the rows form up to ten bands by
    their predicted rate, and each band shows its actual rate with a 90% interval.

    Parameters
    ----------
    model : fitted regressor
    X, y : table and outcomes
        Rows that the model was not fitted to. Of a long table, a fixed sample is drawn.
    exposure : array of shape (rows,), optional
        For a model of counts or amounts.
    prob : float, default=0.9
        Mass of the intervals for a new outcome, where the model has them.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not hasattr(model, "__sklearn_tags__") or not is_regressor(model):
        raise TypeError(f"This plot needs a regressor, not {type(model).__name__}.")
    check_number("prob", prob, above=0, below=1)
    given = {} if exposure is None else {"exposure": exposure}
    predicted, observed = model.predict(X, **given), numeric_targets(y)
    if len(observed) != len(predicted):
        raise ValueError(f"X has {len(predicted)} rows, but y has {len(observed)}.")
    if isinstance(model, Estimator) and "exposure" in model.fit_.family.extras:
        model.fit_.check_exposure(exposure)
        return _in_bands(one_axes(ax), predicted, observed, exposure)
    rows = sample_of(len(observed), MOST_POINTS)
    predicted, observed = predicted[rows], observed[rows]

    ax = one_axes(ax)
    ends = [predicted.min(), predicted.max()]
    handles: list[Any] = ax.plot(ends, ends, color="0.3", linestyle="--", linewidth=1, zorder=3)
    handles.append(ax.scatter(predicted, observed, s=9, color=colour(0), alpha=0.6, linewidths=0))
    labels = ["exact", "rows"]
    if has_draws(model):
        given = {name: np.asarray(values)[rows] for name, values in given.items()}
        lower, upper = model.predict_interval(take_rows(X, rows), prob, **given).T
        handles.append(ax.vlines(predicted, lower, upper, color="0.85", linewidth=1, zorder=0))
        labels.append(f"{100 * prob:g}% intervals")
    ax.set(xlabel="predicted", ylabel="observed")
    legend_above(ax, handles, labels)
    return ax


def _in_bands(ax: Axes, expected: np.ndarray, actual: np.ndarray, exposure: Any) -> Axes:
    sizes = np.broadcast_to(1.0 if exposure is None else np.ravel(exposure), len(actual))
    bands = bands_of(expected / sizes, min(BANDS, 1 + len(actual) // ROWS_PER_BAND))
    parts = np.array([expected, actual, (actual - expected) ** 2, sizes])
    mean, total, variance, size = np.transpose([parts[:, at].sum(axis=1) for at in bands])
    # A total is taken for a count of lumps, whose size is set by the scatter of its rows.
    least = variance.sum() / mean.sum() if total.any() else 1.0
    lump = np.where(total > 0, np.maximum(variance / np.maximum(total, mean), 1e-300), least)
    ends = np.nan_to_num(gamma.ppf([[0.05], [0.95]], total / lump + [[0], [1]]) * lump)
    unit = "for each row" if exposure is None else "for each unit of exposure"
    ax.set(xlabel=f"expected, {unit}", ylabel=f"actual, {unit}")
    return draw_bands(ax, mean / size, total / size, *ends / size)
