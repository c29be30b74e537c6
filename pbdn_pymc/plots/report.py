"""A model's fit, explanations and diagnostics as one HTML page that needs no other file."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from html import escape
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import is_classifier

from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.estimators.classifier import PBDNClassifier
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.plots.calibration import predictions, reliability, telling_classes
from pbdn_pymc.plots.dependence import effects
from pbdn_pymc.plots.ranking import draw_importance
from pbdn_pymc.plots.style import has_draws, list_size
from pbdn_pymc.results.response import response_of
from pbdn_pymc.results.summary import html_table
from pbdn_pymc.tables.targets import codes_among, numeric_targets
from pbdn_pymc.tables.user_columns import take_rows

RANKED_COLUMNS, CURVES = 15, 6
CURVE_ROWS, CURVE_POINTS = 300, 20

# The policy lets the page run no script and fetch nothing.
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2rem }}
section {{ overflow-x: auto }}
img {{ max-width: 100%; vertical-align: top }}
table {{ border: 0; border-collapse: collapse; margin: 1rem 0; font-size: 14px }}
th, td {{ border: 0; border-bottom: 1px solid #ddd; padding: 0.2rem 0.7rem; text-align: left }}
</style>
</head>
<body>
<h1>{title}</h1>
{sections}
</body>
</html>
"""


def report(
    model: Any, X: Any, y: Any = None, *, title: str = "Model report", exposure: Any = None
) -> str:
    """Return a page on a model's fit, calibration, importance, effects, subtypes and diagnostics.

    ::

        Path("report.html").write_text(pb.plots.report(clf, X_test, y_test), encoding="utf-8")

    Parameters
    ----------
    model : fitted estimator of this package
    X : table of shape (rows, columns)
    y : array of shape (rows,), optional
        Without it, the page has no scores and no calibration.
    title : str, default="Model report"
    exposure : array of shape (rows,), optional
        For a model of counts.

    Returns
    -------
    str
        The HTML, with its figures inside. Write it as UTF-8.
    """
    if not isinstance(model, Estimator):
        raise TypeError(
            f"report needs one of this package's estimators, not {type(model).__name__}."
        )
    ranking = model.importance(X)
    with warnings.catch_warnings():
        # That first call has given every warning about the rows. Figures keep their text as text,
        # so the browser finds the letters that matplotlib's font lacks.
        warnings.simplefilter("ignore", UserWarning)
        sections = {
            "Fit": _fit(model, X, y, exposure),
            "Calibration": _calibration(model, X, y, exposure),
            "Importance": _importance(model, ranking),
            "Effects": _effects(model, X, ranking),
            "Subtypes": _subtypes(model, X),
            "Diagnostics": _diagnostics(model),
        }
    body = [f"<section><h2>{name}</h2>\n{html}</section>" for name, html in sections.items()]
    return PAGE.format(title=escape(title), sections="\n".join(body))


def _say(*sentences: str) -> str:
    return f"<p>{escape(' '.join(sentences))}</p>\n"


def _figure(draw: Callable[[Figure], Any], inches: tuple[float, float], text: str) -> str:
    """Return a figure as an image. An SVG inside an image tag can run no script."""
    figure, svg = Figure(inches, layout="constrained"), BytesIO()
    draw(figure)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    data = b64encode(svg.getvalue()).decode("ascii")
    return f'<img alt="{escape(text)}" src="data:image/svg+xml;base64,{data}">\n'


def _fit(model: Any, X: Any, y: Any, exposure: Any) -> str:
    facts = model.summary().facts if hasattr(model, "summary") else ()
    facts = facts or (f"Its hidden layers have widths {np.asarray(model.widths_).tolist()}.",)
    opening = _say(f"The model is of type {type(model).__name__}.", *facts)
    if y is None:
        return opening + _say("The data have no outcomes, so the model is not scored.")
    scores = _class_scores(model, X, y) if is_classifier(model) else _scores(model, X, y, exposure)
    table = pd.DataFrame(scores, ["this model", "a constant"]).T.reset_index(names="score")
    note = f"Scores on these {len(y):,} rows. They flatter the model if it was fitted to them."
    return opening + _say(note) + html_table(table)


def _class_scores(model: Any, X: Any, y: Any) -> dict[str, list[float]]:
    p = model.predict_proba(X)
    codes, labels = codes_among(model.classes_, y, len(p)), range(p.shape[1])
    both = [p, np.broadcast_to(np.bincount(codes, minlength=len(labels)) / len(p), p.shape)]
    scores = {
        "error rate": [np.mean(each.argmax(axis=1) != codes) for each in both],
        "log-loss": [metrics.log_loss(codes, each, labels=labels) for each in both],
    }
    if len(labels) == len(set(codes)) == 2:
        scores["area under the ROC curve"] = [metrics.roc_auc_score(codes, q[:, 1]) for q in both]
    return scores


def _scores(model: Any, X: Any, y: Any, exposure: Any) -> dict[str, list[float]]:
    given, y = {} if exposure is None else {"exposure": exposure}, numeric_targets(y)
    both = [model.predict(X, **given), np.full(len(y), y.mean())]
    scores = {
        "root mean squared error": [metrics.root_mean_squared_error(y, each) for each in both],
        "mean absolute error": [metrics.mean_absolute_error(y, each) for each in both],
    }
    if has_draws(model):
        lower, upper = model.predict_interval(X, 0.9, **given).T
        scores["share inside 90% intervals"] = [np.mean((lower <= y) & (y <= upper)), np.nan]
    return scores


def _calibration(model: Any, X: Any, y: Any, exposure: Any) -> str:
    if y is None:
        return _say("Calibration needs outcomes, which the data lack.")

    def draw(figure: Figure) -> None:
        ax = figure.subplots()
        if is_classifier(model):
            reliability(model, X, y, ax=ax)
        else:
            predictions(model, X, y, exposure=exposure, ax=ax)

    words = "What was observed, against what was predicted."
    return _say(words, "A good model follows the dashed line.") + _figure(draw, (5.5, 4.2), words)


def _importance(model: Any, ranking: pd.DataFrame) -> str:
    words = "How far the prediction moves, on average, when a column is shuffled."
    predicted = model.fit_.family.quantity
    size = list_size(min(RANKED_COLUMNS, len(ranking)))
    figure = _figure(
        lambda each: draw_importance(each.subplots(), ranking, RANKED_COLUMNS, predicted),
        size,
        words,
    )
    table = html_table(ranking.dropna(axis=1).reset_index())
    bands = "Lines are 90% credible intervals." * has_draws(model)
    return f"{_say(words, bands)}{figure}<details><summary>As a table</summary>{table}</details>"


def _effects(model: Any, X: Any, ranking: pd.DataFrame) -> str:
    response = response_of(model, X)
    columns = map(response.column, ranking.index[ranking["mean"] > 0])
    varying = (c for c in columns if c.is_category or c.values(X).nunique() > 1)
    leading = list(islice(varying, CURVES))
    if not leading:
        return _say("No column changes the prediction among these rows.")
    rows, label = take_rows(X, sample_of(response.read(X).shape[0], CURVE_ROWS)), None
    if is_classifier(model) and len(model.classes_) == 2:
        label = model.classes_[telling_classes(model.predict_proba(rows).mean(axis=0))[0]]
    shape = -(-len(leading) // 2), 2

    def draw(figure: Figure) -> None:
        for place, column in enumerate(leading):
            ax = figure.add_subplot(*shape, place + 1, sharey=figure.axes[0] if place else None)
            # The grid comes from all the rows, since a sample can miss a rare value.
            grid = column.grid(X, CURVE_POINTS)
            effects(model, rows, column.name, grid=grid, label=label, ax=ax)

    words = (
        "The average prediction as each leading column is set to each value, in every row.",
        "This describes the model; it does not show that changing the column changes the outcome.",
        "Bands are 90% credible intervals." * has_draws(model),
    )
    return _say(*words) + _figure(draw, (10, 3.3 * shape[0]), "Effects of the leading columns")


def _subtypes(model: Any, X: Any) -> str:
    if not isinstance(model, PBDNClassifier):
        return _say("Only a PBDNClassifier has subtypes.")
    words = (
        "Groups of each class's training rows. Share is their part of the class, and support says",
        "from 0 to 1 how well the posterior agrees on their rows. Groups that it cannot tell apart",
        "are merged. An empty support was not measured, so that subtype may change with the seed.",
    )
    found = model._small(None).subtypes(merge=True)
    table = found.table(response_of(model, X).columns, model.network_.layers[0].scaling)
    table = table.iloc[:, [1, 2, 4]].set_axis(["share", "support", "description"], axis=1)
    return _say(*words) + html_table(table.reset_index())


def _diagnostics(model: Any) -> str:
    if getattr(model, "diagnostics_", None) is None:
        return _say("The model is a point estimate, so it has no chains to check.")
    words = (
        "How well the chains agreed during the fit. chain_gap is the distance between two chains'",
        "means. An r_hat near 1 and a large ess_bulk mean that the draws can be relied on.",
    )
    table = model.diagnostics().reset_index()
    if "layer" in table and (joint := table["layer"] == "joint").any():  # the model that predicts
        table = table[joint].drop(columns=["layer", "class"])
    return _say(*words) + html_table(table)
