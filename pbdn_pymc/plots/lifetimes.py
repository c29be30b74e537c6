"""Survival curves, and their agreement with follow-up that is censored or begins late."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pbdn_pymc.estimators.survival import PBDNSurvival
from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.options import check_count, check_number
from pbdn_pymc.plots.calibration import bands_of, draw_bands, share_interval
from pbdn_pymc.plots.dependence import draw_curve
from pbdn_pymc.plots.style import has_draws, legend_above, one_axes
from pbdn_pymc.results.scores import KaplanMeier, kaplan_meier
from pbdn_pymc.results.summary import number
from pbdn_pymc.tables.targets import required
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import row_labels, take_rows

CURVES, POINTS = 5, 200
LIFE_TABLE_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)


def survival(
    model: Any,
    X: Any,
    rows: Sequence[int] | None = None,
    *,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot some rows' chance of no event against time, with credible bands.

    Parameters
    ----------
    model : PBDNSurvival
    X : table of shape (rows, columns)
    rows : sequence of int, optional
        Positions in X. By default up to five rows, from the lowest risk to the highest.
    prob : float, default=0.9
        Mass of the bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    risk = _checked(model).predict(X)
    at: Any = np.argsort(risk)[evenly(len(risk), CURVES)] if rows is None else rows
    chosen, times = take_rows(X, at), np.linspace(model.start_, model.horizon_, POINTS)
    curves = np.full((len(at), POINTS, 3), np.nan)
    curves[..., 0] = model.predict_survival(chosen, times)
    if has_draws(model):
        curves[..., 1:] = model.predict_interval(chosen, times, prob)
    ax = one_axes(ax)
    handles = [draw_curve(ax, times, each, code) for code, each in enumerate(curves)]
    since = f", given none before {number(model.start_)}" * (model.start_ > 0)
    ax.set(xlabel="time", ylabel=f"chance of no event{since}", ylim=(0, 1.02))
    legend_above(ax, handles, [f"row {each}" for each in row_labels(X, len(risk))[list(at)]])
    return ax


def survival_calibration(
    model: Any,
    X: Any,
    y: Any,
    time: float | None = None,
    *,
    entry: Any = None,
    bins: int = 5,
    ax: Axes | None = None,
) -> Axes:
    """Plot Kaplan and Meier's chance of an event by some time, in bands of the predicted chance.

    A band in which nobody was followed up to that time has no point. Lines are 90% intervals.

    Parameters
    ----------
    model : PBDNSurvival
    X, y, entry
        As in `PBDNSurvival.fit`, but of rows that the model was not fitted to.
    time : float, optional
        By default the median time of the events in y.
    bins : int, default=5
        The most bands. They hold equal numbers of rows.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("bins", bins)
    n_rows = len(_checked(model).predict(X))
    times, extras = model.fit_.observed(n_rows, required(y), entry=entry)
    time = usual_time(model, times, extras) if time is None else time
    time = model.fit_.family.as_times(time, "time")
    check_number("time", time, above=0)
    chance = 1 - model.predict_survival(X, [time])[:, 0]
    bands = bands_of(chance, bins)
    found = [kaplan_meier_of(at, times, extras, time) for at in bands]
    observed, worth = np.transpose([(1 - each.survival, each.worth) for each in found])
    predicted, ends = [chance[at].mean() for at in bands], share_interval(observed * worth, worth)
    ax = draw_bands(one_axes(ax), predicted, observed, *ends)
    ax.set(xlabel=f"predicted chance of an event by time {number(time)}", ylabel="observed")
    return ax


def usual_time(model: Any, times: np.ndarray, extras: Extras) -> float:
    """Return the median time of the events after 0, or without any, the middle of the curves."""
    events = times[(extras["event"] > 0) & (times > 0)]
    return _rounded(np.median(events) if len(events) else (model.start_ + model.horizon_) / 2)


def kaplan_meier_of(rows: Any, times: np.ndarray, extras: Extras, until: float) -> KaplanMeier:
    """Return the estimate for some of the rows."""
    return kaplan_meier(times[rows], {name: each[rows] for name, each in extras.items()}, until)


def life_table(model: Any, X: Any, times: np.ndarray, extras: Extras) -> pd.DataFrame:
    """Set the model beside Kaplan and Meier's estimate, at quantiles of the times of events."""
    events = times[extras["event"] > 0]
    at = np.unique([_rounded(each) for each in np.quantile(events, LIFE_TABLE_LEVELS)])
    rows = []
    for time, predicted in zip(at, model.predict_survival(X, at).T, strict=True):
        found = kaplan_meier(times, extras, time)
        rows.append(
            {
                "time": time,
                "at risk": found.at_risk,
                "events so far": found.events,
                "no event: Kaplan-Meier": found.survival,
                "no event: this model": predicted.mean(),
                "Brier score: Kaplan-Meier": found.brier(found.survival),
                "Brier score: this model": found.brier(predicted),
            }
        )
    return pd.DataFrame(rows)


def _rounded(time: float) -> float:
    return float(number(time).replace(",", ""))


def _checked(model: Any) -> PBDNSurvival:
    if not isinstance(model, PBDNSurvival):
        raise TypeError(f"This plot needs a PBDNSurvival, not {type(model).__name__}.")
    return model
