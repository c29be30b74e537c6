"""The sections of a report that only a model of a treatment has."""

from typing import Any

import numpy as np

from pbdn_pymc.estimators.causal import PBDNCausal
from pbdn_pymc.plots.page import image, say
from pbdn_pymc.plots.treatments import overlap
from pbdn_pymc.results.summary import html_table

SPREAD = {"least": 0, "10%": 0.1, "median": 0.5, "90%": 0.9, "greatest": 1}


def average(model: PBDNCausal, X: Any) -> str:
    """Return the average effect, with its interval."""
    table = model.average_effect(X).rename_axis(index={None: "rows"}).reset_index()
    words = (
        model.summary().facts[0],
        "It is averaged over the rows of this report, with a 90% credible interval.",
        "It is for an exposure of 1." * (model.exposure_name_ is not None),
    )
    return say(*words) + html_table(table)


def arm_means(model: PBDNCausal) -> str:
    """Return the observed and the fitted mean outcome of each arm, if the model has them."""
    if model.arm_means_ is None:
        return ""
    words = (
        "The mean outcome of the training rows that had each treatment, beside the model's mean",
        "for the same rows. The two should be close. Arms also differ for reasons other than the",
        "treatment, unless it was randomised.",
    )
    return say(*words) + html_table(model.arm_means_)


def spread(model: PBDNCausal, X: Any) -> str:
    """Return the quantiles of the rows' effects, and the shares whose sign is clear."""
    effects = model.effect(X)
    several = model.fit_.axis is not None
    arms = effects.index.get_level_values(-1) if several else np.full(len(effects), "all")
    table = effects["mean"].groupby(arms, sort=False).quantile(np.array([*SPREAD.values()]))
    table = table.unstack().set_axis(list(SPREAD), axis="columns")
    for name, clear in (("above", effects["lower"] > 0), ("below", effects["upper"] < 0)):
        table[f"clearly {name} 0"] = clear.groupby(arms).mean().map("{:.0%}".format)
    words = (
        "How the estimated effect varies from row to row. An effect is clearly above or below 0 if",
        "all of its 90% credible interval is.",
    )
    return say(*words) + html_table(table.reset_index(names="treatment" if several else "rows"))


def counterparts(model: PBDNCausal, X: Any, treatment: Any) -> str:
    """Return the share of rows with no counterpart, and the plot if the treatments are known."""
    lone = ~model.overlap(X)["has_counterpart"]
    words = say(
        f"{lone.sum():,} of these {len(lone):,} rows ({lone.mean():.1%}) have no counterpart.",
        "A row has none if one of the treatments is hardly ever given to its kind. Its effect then",
        "is extrapolated.",
    )
    if treatment is None:
        return words
    return words + image(lambda f: overlap(model, X, treatment, ax=f.subplots()), (6, 4), "Overlap")


def assumptions() -> str:
    """Return what must hold for the effects to be causal."""
    paragraphs = (
        "These effects are causal only if all of the following hold. The data can check "
        "only the last.",
        "1. The columns hold everything that influences both the treatment and the outcome.",
        "2. No column is itself changed by the treatment or by the outcome.",
        "3. A treatment means the same for every row, and affects no other row's outcome.",
        "4. Rows of every kind had some chance of each treatment. See Overlap.",
    )
    return "".join(map(say, paragraphs))
