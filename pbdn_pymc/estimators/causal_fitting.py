"""The fit of a treatment's effect from top to bottom: encode, sample twice, judge and target."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.alerts import warn
from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.causal.checks import Checks, arm_means
from pbdn_pymc.causal.reading import (
    OverlapWarning,
    check_not_determined,
    read_propensity,
    read_treatment,
)
from pbdn_pymc.causal.targeting import targeted
from pbdn_pymc.causal.treatment import Arms, Dose, Treatment
from pbdn_pymc.estimators.plan import Plan, checked_sampling
from pbdn_pymc.estimators.preparing import prepare, quantity_family
from pbdn_pymc.estimators.progress import progress
from pbdn_pymc.estimators.sampling import sampled
from pbdn_pymc.numerics.rows import Scaling, sample_of
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.normal import Normal
from pbdn_pymc.results.collapse import check_not_collapsed
from pbdn_pymc.results.fit import Fit, Target
from pbdn_pymc.results.fit_warnings import effective_draws_of, joint_statistics
from pbdn_pymc.results.portfolio import with_portfolio
from pbdn_pymc.tables.targets import complete_column, ranks_of
from pbdn_pymc.tables.training import Training

PROPENSITY_CHAINS = {"chains": 2, "draws": 8, "tune": 8}
"""Only the propensity's mean is used, and a rough one is enough."""

UNMATCHED_SHARE = 0.05
"""The fit warns if more than this share of the rows have no counterpart."""


def fit_causal(
    options: Any,
    seed: int,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    *,
    treatment: Any,
    propensity: Any,
    exposure: Any,
) -> tuple[Fit, Checks]:
    """Fit a `PBDNCausal`, whose `options` are its parameters."""
    plan, chains = Plan.of(options), checked_sampling(options)
    arms, coded = read_treatment(treatment)
    extras = {"treatment": coded, "exposure": exposure} | read_propensity(
        propensity, len(coded), arms
    )
    is_binary = options.likelihood == "bernoulli" or (
        options.likelihood == "auto"
        and exposure is None
        and len(pd.unique(complete_column(y))) == 2
    )
    inputs, target, rows = prepare(X, y, weights, groups, extras, classify=is_binary)
    plan.check_size(len(rows.y), rows.matrix.shape[1], 2)
    check_not_determined(inputs, rows)
    if target.labels is not None and ranks_of(target.labels, y, "auto") == (1, 0):
        target, rows = replace(target, labels=target.labels[::-1]), replace(rows, y=1 - rows.y)
    family = _family(options.likelihood, y, target, rows)
    inputs = replace(inputs, average=Scaling.of(rows.matrix).mean)
    names = target.names | (
        {"treatment": name} if isinstance(name := getattr(treatment, "name", None), str) else {}
    )

    with progress(options.progressbar, None) as advance:
        shared = {"depth": 2, "n_jobs": options.n_jobs, "advance": advance}
        model, chosen = _propensity_rows(rows, arms)
        fitted = sampled(
            Fit(inputs, model, Weights()), chosen, seed=seed + 1, **shared, **PROPENSITY_CHAINS
        )
        terms = _terms(fitted, rows, arms, target.labels)
        fit = Fit(inputs, family, Weights(), replace(target, labels=None, names=names), terms)
        fit = sampled(fit, rows, seed=seed, **shared, **chains)
    check_not_collapsed(fit, rows)
    # The chains are judged before targeting, whose independent noise would flatter them.
    judged = joint_statistics(fit, rows), effective_draws_of(fit, rows)
    fit = with_portfolio(on_one_thread(targeted, fit, rows, np.random.default_rng(seed)), rows)

    some = rows.at(sample_of(len(rows.y), 2000))
    unmatched = float(
        np.average(~terms.overlap(some.matrix)["has_counterpart"], weights=some.weights)
    )
    if unmatched > UNMATCHED_SHARE:
        warn(
            f"{unmatched:.0%} of the rows have no counterpart with another treatment, so their "
            "effects are extrapolated. overlap(X) marks them, and you can average over the others.",
            OverlapWarning,
        )
    return fit, Checks(seed, *judged, unmatched, arm_means(fit, rows))


def _family(likelihood: str, y: Any, target: Target, rows: Training) -> Family:
    beside = {name: values for name, values in rows.extras.items() if name == "exposure"}
    if target.labels is not None:
        Bernoulli.check(rows.y, beside)
        return Bernoulli()
    return quantity_family(likelihood, y, replace(rows, extras=beside), Normal)


def _propensity_rows(rows: Training, arms: np.ndarray | None) -> tuple[Family, Training]:
    """Return the family and the rows of the propensity's fit.

    A propensity that is given is fitted too, so that it is known for new rows.
    """
    given = [values for name, values in rows.extras.items() if name.startswith("propensity")]
    rows = replace(rows, y=rows.extras["treatment"], extras={})
    if arms is None:
        rows = replace(rows, y=given[0]) if given else rows
        return Normal.of(rows.y, {}).plain(), rows
    if given:  # each row stands in every arm, and counts there by its chance
        chances = np.array([1 - np.sum(given, axis=0), *given]) * rows.weights
        codes, at = np.indices(chances.shape).reshape(2, -1)
        rows = replace(rows.at(at), y=codes, weights=chances.ravel())
    return Bernoulli() if len(arms) == 2 else Categorical(len(arms)), rows


def _terms(propensity: Fit, rows: Training, arms: np.ndarray | None, answers: Any) -> Treatment:
    if arms is None:
        return Dose.of(propensity, rows, answers)
    shares = np.bincount(rows.extras["treatment"], rows.weights, len(arms)) / rows.weights.sum()
    return Arms(propensity, tuple(range(len(arms))), answers, arms, shares)
