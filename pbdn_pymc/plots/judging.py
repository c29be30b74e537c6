"""The scores in a report: a model's on some rows, beside those of a constant prediction."""

from typing import Any

import numpy as np
from sklearn import metrics

from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.plots.lifetimes import kaplan_meier_of, usual_time
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.scores import concordance
from pbdn_pymc.results.summary import number
from pbdn_pymc.tables.training import Extras

type Scores = dict[str, list[float]]

LIFT = "lift in the top tenth"


def scores_of(model: Any, X: Any, y: np.ndarray, extras: Extras, shown: int) -> Scores:
    """Score outcomes as `Fit.observed` gives them. Lift is that of the class at `shown`."""
    fit: Fit = model.fit_
    matrix = fit.inputs.read(X)
    mean = fit.mean(matrix)
    if fit.target.labels is not None:
        return _of_classes(fit, mean, y, shown)
    if "event" in extras:
        scores = _of_times(model, X, mean[:, 0], y, extras)
    else:
        scores = _of_quantities(fit, mean[:, 0], y, extras.get("exposure", np.ones(len(y))))
    if isinstance(fit.weights, NetworkDraws):
        density = fit.log_density(matrix, y, extras).mean()
        scores["mean log density (higher is better)"] = [density, np.nan]
        if "event" not in extras:
            lower, upper = fit.quantiles(matrix, extras, np.array([0.05, 0.95])).T
            scores["share inside 90% intervals"] = [np.mean((lower <= y) & (y <= upper)), np.nan]
    return scores


def _of_classes(fit: Fit, p: np.ndarray, y: np.ndarray, shown: int) -> Scores:
    labels = range(p.shape[1])
    hits = y[:, None] == labels
    both = [p, np.broadcast_to(hits.mean(axis=0), p.shape)]
    scores = {
        "error rate": [np.mean(each.argmax(axis=1) != y) for each in both],
        "log-loss": [metrics.log_loss(y, each, labels=labels) for each in both],
    }
    if hasattr(fit.family, "ranks"):
        gaps = [(each - hits)[:, fit.order].cumsum(axis=1)[:, :-1] for each in both]
        scores["ranked probability score"] = [np.mean(each**2) for each in gaps]
    if len(labels) == len(set(y)) == 2:
        scores["area under the ROC curve"] = [metrics.roc_auc_score(y, q[:, 1]) for q in both]
    return scores | _lift(hits[_top(p[:, shown]), shown].mean(), hits[:, shown].mean())


def _of_quantities(fit: Fit, rate: np.ndarray, y: np.ndarray, exposure: np.ndarray) -> Scores:
    usual = y.sum() / exposure.sum()
    both, top = [rate * exposure, usual * exposure], _top(rate)
    scores = {
        "root mean squared error": [metrics.root_mean_squared_error(y, each) for each in both],
        "mean absolute error": [metrics.mean_absolute_error(y, each) for each in both],
    }
    if "exposure" in fit.family.extras and usual > 0:
        name, power = ("Poisson", 1) if fit.family.is_discrete else ("Tweedie (power 1.5)", 1.5)
        deviances = [metrics.mean_tweedie_deviance(y, each, power=power) for each in both]
        scores[f"mean {name} deviance"] = deviances
        scores["actual total over expected"] = [y.sum() / each.sum() for each in both]
    return scores | (_lift(y[top].sum() / exposure[top].sum(), usual) if y.min() >= 0 else {})


def _of_times(model: Any, X: Any, risk: np.ndarray, y: np.ndarray, extras: Extras) -> Scores:
    time, ordered = usual_time(model, y, extras), concordance(risk, y, extras)
    if np.isnan(ordered):  # no two subjects can be compared
        return {}
    top = _top(-model.predict_survival(X, [time])[:, 0])
    chances = [1 - kaplan_meier_of(rows, y, extras, time).survival for rows in (top, slice(None))]
    lift = {f"{name}, by time {number(time)}": each for name, each in _lift(*chances).items()}
    return {"concordance (higher is better)": [ordered, 0.5]} | lift


def _top(predicted: np.ndarray) -> np.ndarray:
    return predicted >= np.quantile(predicted, 0.9)


def _lift(top: float, usual: float) -> Scores:
    return {LIFT: [top / usual, 1.0]} if usual > 0 and np.isfinite(top) else {}
