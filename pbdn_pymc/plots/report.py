"""A model's scores, explanations and diagnostics as one page that a reviewer can sign.

Each of `SECTIONS` turns a `Subject` into HTML, and is left out if it returns nothing.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.estimators.causal import PBDNCausal
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.outcomes.linked import Link
from pbdn_pymc.outcomes.monotone import Monotone
from pbdn_pymc.plots import causal_sections as causal
from pbdn_pymc.plots.calibration import predictions, reliability, telling_classes
from pbdn_pymc.plots.dependence import effects
from pbdn_pymc.plots.judging import LIFT, scores_of
from pbdn_pymc.plots.lifetimes import life_table, survival, survival_calibration
from pbdn_pymc.plots.page import image, listed, page, say
from pbdn_pymc.plots.ranking import draw_importance
from pbdn_pymc.plots.style import list_size, quantity
from pbdn_pymc.results.importance import importance
from pbdn_pymc.results.response import Response, response_of
from pbdn_pymc.results.summary import html_table, number
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import take_rows

RANKED_COLUMNS, CURVES = 15, 6
CURVE_ROWS, CURVE_POINTS = 300, 20

STATISTICS = {"chain_gap": "gap between chains", "ess_bulk": "effective draws", "r_hat": "R-hat"}


@dataclass(frozen=True)
class Subject:
    """What a report is about: the arguments of `report`, and what its sections share."""

    model: Any
    submodel: Any  # of a result of pm.sample, or else None
    response: Response
    X: Any
    y: Any
    extras: Extras  # as the user gave them
    label: Any
    ranking: pd.DataFrame
    treatment: Any

    @cached_property
    def observed(self) -> tuple[Any, Extras]:
        return self.response.fit.observed(self.n_rows, self.y, **self.extras)

    @cached_property
    def n_rows(self) -> int:
        return self.response.read(self.X).shape[0]

    @property
    def is_causal(self) -> bool:
        return isinstance(self.model, PBDNCausal)

    @property
    def has_bands(self) -> bool:
        return bool(self.ranking["lower"].notna().any())


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    title: str = "Model report",
    label: Any = None,
    exposure: Any = None,
    entry: Any = None,
    treatment: Any = None,
    name: str | None = None,
    link: Link | None = None,
) -> str:
    """Return a page on a model's scores, calibration, importance, effects and diagnostics.

    ::

        Path("report.html").write_text(pb.plots.report(clf, X_test, y_test), encoding="utf-8")

    Parameters
    ----------
    model : fitted estimator of this package, or a result of `pm.sample`
    X : table of shape (rows, columns)
    y : as in the estimator's `fit`, optional
        Without it, the page has no scores and no calibration. A result of `pm.sample` takes none.
    title : str, default="Model report"
    label : optional
        The class or output to explain. By default all, but of two classes the rare or second one.
    exposure, entry : arrays of shape (rows,), optional
        As in the estimator's `fit`.
    treatment : array of shape (rows,), optional
        For a `PBDNCausal`, it adds the plot of overlap. That page is about effects, and ignores y.
    name, link : optional
        For a result of `pm.sample`, as in `pbdn_pymc.effects`.

    Returns
    -------
    str
        The HTML, with its figures inside. Write it as UTF-8.
    """
    if isinstance(model, BaseEstimator) and not isinstance(model, Estimator):
        raise TypeError(f"report needs a model of this package, not {type(model).__name__}.")
    if isinstance(model, PBDNCausal):
        y = None  # no row shows its own effect, so there is nothing to score
    elif treatment is not None:
        raise ValueError(f"treatment is for a PBDNCausal, not for a {type(model).__name__}.")
    response, submodel = response_of(model, X, name, link), None
    extras = {k: v for k, v in {"exposure": exposure, "entry": entry}.items() if v is not None}
    if not isinstance(model, Estimator):
        from pbdn_pymc.results.submodels import find_submodel  # imports xarray

        if y is not None or extras:
            raise ValueError("A result of pm.sample is not scored, so pass X alone. See az.loo.")
        submodel = find_submodel(model, name)
    ranking = importance(response.fit, X, label=label)
    with warnings.catch_warnings():
        # That first call has given every warning about the rows. Figures keep their text as text,
        # so the browser finds the letters that matplotlib's font lacks.
        warnings.simplefilter("ignore", UserWarning)
        if (
            label is None
            and (labels := response.fit.target.labels) is not None
            and len(labels) == 2
        ):
            rare = telling_classes(model.predict_proba(X).mean(axis=0), response.fit.order)
            label = labels.tolist()[rare[0]]
        subject = Subject(model, submodel, response, X, y, extras, label, ranking, treatment)
        return page(title, {heading: write(subject) for heading, write in SECTIONS.items()})


def _model(s: Subject) -> str:
    fit, used = s.response.fit, [c.name for c in s.response.columns if not c.unused]
    names, labels, rows = fit.target.names, fit.target.labels, fit.target.rows
    if s.submodel is None:
        facts = {"Type": type(s.model).__name__, "Target": names.get("y", "not named")}
        facts["Likelihood"] = fit.family.name.replace("_", " ")
    else:
        facts = {"Type": f"the term {s.submodel.name!r} of a PyMC model".replace(" ''", "")}
        facts["Target"] = ", ".join(getattr(s.model.get("observed_data"), "data_vars", ["none"]))
        facts["Likelihood"] = "as declared in that model, whose other terms are not shown"
        rows = None if (training := s.submodel.training()) is None else len(training)
    facts |= {key.capitalize(): each for key, each in names.items() if key != "y"}
    if labels is not None:
        between = " < " if hasattr(fit.family, "ranks") else ", "
        facts["Classes"] = between.join(map(str, labels[fit.order]))
    rest = {
        "Explained": s.response.quantity + ("" if s.label is None else f" of {s.label}"),
        "Constraints": _constraints(s.response),
        "Columns used": f"{len(used):,}",
        "Training rows": "not recorded" if rows is None else f"{rows:,}",
        "Rows in this report": f"{s.n_rows:,}"
        + ", without outcomes" * (s.y is None and not s.is_causal),
        "Date of this report": date.today(),
        "Software": f"pbdn-pymc {version('pbdn-pymc')}",
    }
    return listed(facts | rest)


def _constraints(response: Response) -> str | None:
    if not isinstance(terms := response.fit.terms, Monotone):
        return None
    totals = {
        c.name: terms.directions[:, c.features].sum() for c in response.columns if not c.unused
    }
    ways = [
        f"never {'falls' if t > 0 else 'rises'} as {name} rises" for name, t in totals.items() if t
    ]
    labels = response.fit.target.labels
    what = "prediction" if labels is None else f"chance of {labels[response.fit.order][-1]}"
    return f"The {what} {'; '.join(ways)}" if ways else None


def _scores(s: Subject) -> str:
    if s.y is None:
        return ""
    fit, shown = s.response.fit, s.response.chosen(s.label)[-1]
    scores = scores_of(s.model, s.X, *s.observed, shown)
    outcome = "the outcome" if fit.target.labels is None else f"class '{fit.target.labels[shown]}'"
    words = (
        "These flatter the model if it was fitted to these rows. A constant predicts their average",
        "for every row. Lower errors and losses are better.",
        f"Lift compares {outcome} in the tenth of the rows with the highest predictions to that in "
        "all rows." * any(LIFT in name for name in scores),
    )
    table = pd.DataFrame(scores, ["this model", "a constant"]).T.reset_index(names="score")
    return say(*words) + html_table(table) if scores else ""


def _calibration(s: Subject) -> str:
    if s.y is None:
        return ""
    fit, words = s.response.fit, "What was observed, against what was predicted."
    plot: Any = predictions
    options, how = s.extras, "Each point is a row."
    if fit.target.labels is not None:
        plot, options, how = reliability, {"label": s.label}, "Each point is a band of rows."
    elif "event" in fit.family.extras:
        plot, how = survival_calibration, "Each point is Kaplan and Meier's estimate for a band."
    elif "exposure" in fit.family.extras:
        how = "Each point is a band of rows with similar predictions."
    figure = image(lambda f: plot(s.model, s.X, s.y, ax=f.subplots(), **options), (6, 4.2), words)
    return say(words, how, "A good model follows the dashed line.") + figure


def _follow_up(s: Subject) -> str:
    if s.y is None or "event" not in s.response.fit.family.extras:
        return ""
    events = int(s.observed[1]["event"].sum())
    counts = say(f"These {s.n_rows:,} rows have {events:,} events. The others are censored.")
    words = (
        "The Brier score is the mean squared error of the chance of no event, so lower is better.",
        "Kaplan and Meier's estimate gives every row the same chance.",
    )
    if not events:
        return counts
    return counts + say(*words) + html_table(life_table(s.model, s.X, *s.observed))


def _curves(s: Subject) -> str:
    if "event" not in s.response.fit.family.extras:
        return ""
    words = (
        "The chance of no event for a few rows, from the lowest risk to the highest. Risk is the",
        f"share of the time from {number(s.model.start_)} to {number(s.model.horizon_)} that a",
        "subject is expected to lose.",
        "Curves start at the first entry, and are for subjects with no event before then."
        * (s.model.start_ > 0),
        "Bands are 90% credible intervals." * s.has_bands,
    )
    return say(*words) + image(lambda f: survival(s.model, s.X, ax=f.subplots()), (6, 4), "Curves")


def _importance(s: Subject) -> str:
    moved = "treatment's effect" if s.is_causal else "prediction"
    words = f"How far the {moved} moves, on average, when a column is shuffled."
    options = s.ranking, RANKED_COLUMNS, quantity(s.response, s.label)
    size = list_size(min(RANKED_COLUMNS, len(s.ranking)))
    figure = image(lambda each: draw_importance(each.subplots(), *options), size, words)
    table = html_table(s.ranking.dropna(axis=1).reset_index())
    bands = "Lines are 90% credible intervals." * s.has_bands
    return f"{say(words, bands)}{figure}<details><summary>As a table</summary>{table}</details>"


def _effects(s: Subject) -> str:
    columns = map(s.response.column, s.ranking.index[s.ranking["mean"] > 0])
    varying = (c for c in columns if c.is_category or c.values(s.X).nunique() > 1)
    leading, rows = list(islice(varying, CURVES)), take_rows(s.X, sample_of(s.n_rows, CURVE_ROWS))
    if not leading:
        return ""
    shape = -(-len(leading) // 2), 2

    def draw(figure: Figure) -> None:
        for place, column in enumerate(leading):
            ax = figure.add_subplot(*shape, place + 1, sharey=figure.axes[0] if place else None)
            # The grid comes from all the rows, since a sample can miss a rare value.
            grid = column.grid(s.X, CURVE_POINTS)
            effects(s.response.fit, rows, column.name, grid=grid, label=s.label, ax=ax)

    words = (
        f"The average {'effect of the treatment' if s.is_causal else 'prediction'} as each leading",
        "column is set to each value, in every row.",
        "It is for an exposure of 1." * ("exposure" in s.extras),
        "This describes the model; it does not show that changing the column changes the outcome.",
        "Bands are 90% credible intervals." * s.has_bands,
    )
    return say(*words) + image(draw, (10, 3.3 * shape[0]), "Effects of the leading columns")


def _subtypes(s: Subject) -> str:
    if not hasattr(s.model, "subtypes_"):
        return ""
    small = s.model._small(None)
    table = small.in_order(small.subtypes(merge=True).outline(s.response.columns, small.scaling))
    table = table[["share", "support", "description"]].dropna(axis=1, how="all")
    words = (
        "Groups of each class's training rows, and how each differs from the average row. Share is",
        "a group's part of its class.",
        "Support says from 0 to 1 how sure the model is of which rows belong to it."
        if "support" in table
        else "These groups may change if the model is fitted again.",
    )
    return say(*words) + html_table(table.reset_index())


def _diagnostics(s: Subject) -> str:
    if getattr(s.model, "diagnostics_", None) is not None:
        table = s.model.diagnostics().reset_index()
    elif s.submodel is not None and s.submodel.training() is not None:
        from pbdn_pymc.results.diagnosis import diagnostics  # imports PyMC

        table = diagnostics(s.model, name=s.submodel.name).rename_axis("quantity").reset_index()
        table = table.drop(columns=["mean", "chain_gap"])  # they are not on the link's scale
    else:
        return ""
    if "layer" in table and (joint := table["layer"] == "joint").any():  # the model that predicts
        table = table[joint].drop(columns=["layer", "class"])
    table = table[~table["quantity"].str.contains("^active_|^total_")]
    plain = {".*_median_row": "prediction for a typical row", "log_likelihood": "overall fit"}
    plain[".*_worst_row"] = "prediction on which the chains differ most"
    table = table.replace({"quantity": plain}, regex=True).drop(columns=["sd", "mcse_mean"])
    words = (
        "The model was sampled in independent runs, called chains, which should agree. An R-hat",
        "near 1 says that they do. About 20 effective draws are enough for predictions and rough",
        "intervals, and 400 for precise intervals.",
    )
    return say(*words) + html_table(table.dropna(axis=1, how="all").rename(columns=STATISTICS))


SECTIONS: dict[str, Callable[[Subject], str]] = {
    "Model": _model,
    "Average effect": lambda s: causal.average(s.model, s.X) if s.is_causal else "",
    "Mean outcomes": lambda s: causal.arm_means(s.model) if s.is_causal else "",
    "Spread of effects": lambda s: causal.spread(s.model, s.X) if s.is_causal else "",
    "Overlap": lambda s: causal.counterparts(s.model, s.X, s.treatment) if s.is_causal else "",
    "Assumptions": lambda s: causal.assumptions() if s.is_causal else "",
    "Scores": _scores,
    "Follow-up": _follow_up,
    "Calibration": _calibration,
    "Survival curves": _curves,
    "Importance": lambda s: "" if s.is_causal else _importance(s),
    "Columns that change the effect": lambda s: _importance(s) if s.is_causal else "",
    "Effects": _effects,
    "Subtypes": _subtypes,
    "Diagnostics": _diagnostics,
}
