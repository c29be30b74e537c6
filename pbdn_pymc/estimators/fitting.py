"""A PBDN's fit from top to bottom: check, encode, build, sample, project, and judge.

A loaded model predicts without this module, which is slow to import.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.estimators.choosing import rival_predicts_better
from pbdn_pymc.estimators.plan import Plan, checked_sampling
from pbdn_pymc.estimators.preparing import Prepared
from pbdn_pymc.estimators.progress import progress
from pbdn_pymc.estimators.sampling import sampled
from pbdn_pymc.estimators.stages import Stages
from pbdn_pymc.numerics.rows import Matrix, dense, probe_rows, sample_of
from pbdn_pymc.options import seed_from
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.monotone import monotone_terms
from pbdn_pymc.outcomes.normal import Normal
from pbdn_pymc.outcomes.ordered import Ordered
from pbdn_pymc.results.collapse import check_not_collapsed, collapsed_on
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.fit_warnings import (
    chain_statistics,
    check_gain,
    check_stacks,
    check_widths,
    effective_draws_of,
    joint_statistics,
)
from pbdn_pymc.results.portfolio import with_portfolio
from pbdn_pymc.results.subtypes.membership import subtype_facts
from pbdn_pymc.stacking.building import Builder
from pbdn_pymc.stacking.growth import Limits
from pbdn_pymc.stacking.linear_heads import headed, mimicking
from pbdn_pymc.stacking.projection import project, project_outputs
from pbdn_pymc.stacking.search import Search
from pbdn_pymc.stacking.stack import Stack
from pbdn_pymc.stacking.subsample import reweighted, subsample
from pbdn_pymc.stacking.validated import Validated
from pbdn_pymc.tables.training import Training

FIDELITY_ROWS = 2000

SCALING_ROWS = 10_000
"""Layers that are built on a sample are standardised on at most this many of all the rows."""


def fit_pbdn(
    plan: Plan,
    prepared: Prepared,
    family: Family,
    earlier: Stages | None,
) -> tuple[Fit, Stages]:
    """Fit a PBDN.

    Parameters
    ----------
    plan : Plan
    prepared : Prepared
    family : Family
    earlier : Stages, optional
        A fit to go on from.

    Returns
    -------
    Fit
    Stages
        After Ctrl-C they are marked as interrupted and hold the finished layers, if any is new.
    """
    inputs, target, rows = prepared
    classed = replace(rows, y=family.strata(rows), extras={})
    n_rows, n_classes = len(rows.y), classed.y.max() + 1
    plan.check_size(n_rows, rows.matrix.shape[1], n_classes)
    seed = earlier.seed if earlier else seed_from(plan.random_state)
    terms = monotone_terms(plan.monotonic_cst, inputs, rows.matrix)
    if terms.form.count and not isinstance(family, Ordered) and n_classes > 2:
        raise ValueError("monotonic_cst needs two classes, or ordered ones.")
    rng = np.random.default_rng(seed)
    sample = reweighted(subsample(classed, plan.building_rows(n_rows, n_classes), rng), classed)
    typical = rows.at(sample_of(n_rows, max(len(sample.y), SCALING_ROWS))).matrix
    start = stacks = [*(earlier.stacks if earlier else ()), *[Stack()] * plan.networks][
        : plan.networks
    ]

    try:
        with progress(plan.progressbar, None) as advance:
            for grown in _built(plan, sample, typical, start, seed, advance):
                stacks = grown
            stages = _stages(plan, [stack.trimmed() for stack in stacks], seed)
            inputs = replace(inputs, average=stages.network.layers[0].scaling.mean)
            fit = Fit(inputs, family, stages.weights, target, terms)
            if plan.refines:
                fit = _refined(plan, fit, rows, depth=stages.depth, seed=seed, advance=advance)
                advance("Projecting onto the small network")
                stages = on_one_thread(_projected, plan, fit, stages, rows, classed, rng)
            advance("Checking the fit")
            fit = on_one_thread(with_portfolio, fit, rows)
            stages = on_one_thread(_measured, fit, stages, rows, sample)
    except KeyboardInterrupt:
        if _depths_tried(stacks) <= _depths_tried(start) or not all(s.depth for s in stacks):
            raise
        stages = replace(_stages(plan, stacks, seed), interrupted=True)
        inputs = replace(inputs, average=stages.network.layers[0].scaling.mean)
        fit = Fit(inputs, family, stages.weights, target, terms)
        stages = _provisional(fit, stages, rows)
        fit = with_portfolio(stages.small_fit(fit), rows)
        return fit, on_one_thread(_measured, fit, stages, rows, sample)

    sides = ["low", "high"] if target.labels is None else target.labels
    check_widths(stages.stacks, sides, plan.max_hyperplanes)
    if not (plan.refines or stages.has_draws):
        check_gain(stages.built.scores[stages.depth - 1]["log_likelihood"], rows)
    elif not plan.refines:
        check_stacks(stages.stacks, rows.matrix)
    return fit, stages


def _built(
    plan: Plan,
    rows: Training,
    typical: Matrix,
    start: list[Stack],
    seed: int,
    advance: Callable[[str], None],
) -> Iterator[list[Stack]]:
    """Yield the stacks each time that they gain a layer."""
    builder = Builder(
        plan.trainer(),
        rows,
        typical,
        as_paper=plan.procedure == "paper",
        scores_loo=plan.criterion == "loo",
        seed=seed,
        n_jobs=plan.n_jobs,
        advance=advance,
    )
    if start[0].layers:
        _check_resumable(start, builder.built(start[0]), plan.criterion)
    validates = plan.inference != "gibbs" and plan.procedure == "default"
    search = Search(plan.criterion, plan.depth, plan.max_depth)
    return search.grow(start, (Validated(builder) if validates else builder).deepen)


def _refined(plan: Plan, fit: Fit, rows: Training, **options: Any) -> Fit:
    """Sample the joint network, and again under the normal likelihood if "auto" prefers that."""
    options["n_jobs"], chains = plan.n_jobs, checked_sampling(plan)
    fit = sampled(fit, rows, **options, **chains)
    if plan.likelihood is not None:
        check_not_collapsed(fit, rows)
    if plan.likelihood == "auto" and isinstance(fit.family, Flexible):
        normal = Normal.of(rows.y, {})
        if rival_predicts_better(fit, normal, rows, **options):
            other = sampled(replace(fit, family=normal), rows, **options, **chains)
            return other if collapsed_on(other, rows) is None else fit
    return fit


def _projected(
    plan: Plan,
    fit: Fit,
    stages: Stages,
    rows: Training,
    classed: Training,
    rng: np.random.Generator,
) -> Stages:
    """Refit the small network to the joint one, and measure how closely it follows."""
    built, some = stages.network, rows.at(sample_of(len(rows.y), FIDELITY_ROWS))
    wanted, classifies = fit.mean(some.matrix), fit.target.labels is not None
    may_deepen = plan.depth is None and plan.max_depth > 1
    limits = Limits(may_deepen, plan.max_hyperplanes * len(built.heads[0].sizes))
    if _needs_mimic(fit):
        stages = replace(
            stages, mimic=project_outputs(built, fit.typical_outputs, classed, limits, rng)
        )
        limits = Limits(False, 0)  # any other small network only explains
    if classifies or not _needs_mimic(fit):
        noise = (
            None
            if classifies
            else np.average((wanted[:, 0] - some.rates) ** 2, weights=some.weights)
        )
        projected = project(built, fit.family, fit.mean, noise, classed, limits, rng)
        stages = replace(stages, projected=projected)
    found = stages.small_fit(fit).mean(some.matrix)
    missed = some.weights @ (found - wanted) ** 2
    spread = some.weights @ (wanted - np.average(wanted, axis=0, weights=some.weights)) ** 2
    return replace(
        stages, fidelity=float(np.clip(1 - missed.sum() / (spread.sum() + 1e-300), 0, 1))
    )


def _needs_mimic(fit: Fit) -> bool:
    """Say whether a small network must give outputs, for a curve or for a constraint to hold."""
    return bool(fit.terms.form.count) or fit.quantity not in ("probability", "prediction")


def _provisional(fit: Fit, stages: Stages, rows: Training) -> Stages:
    """Give the built network the heads with which it predicts after an interrupted fit."""
    some, built = rows.at(probe_rows(len(rows.y))), stages.network
    X = dense(some.matrix)
    if _needs_mimic(fit):
        free = {each.free: each.start for each in fit.terms.form.parameters(fit.family)}
        zeros = np.zeros((len(X), fit.terms.form.outputs(fit.family)))
        return replace(stages, mimic=mimicking(built.layers, X, zeros, free))
    if fit.target.labels is None:
        return replace(stages, projected=headed(built, fit.family, X, some.rates[:, None]))
    return stages


def _stages(plan: Plan, stacks: list[Stack], seed: int) -> Stages:
    best = np.argmin([stack.scores[stack.depth - 1][plan.criterion] for stack in stacks])
    return Stages(tuple(stacks), int(best), plan.procedure == "default", seed, plan.layer_options)


def _measured(fit: Fit, stages: Stages, rows: Training, sample: Training) -> Stages:
    """Add what needs the training rows: the chains' statistics, and a classifier's subtypes."""
    joint = joint_statistics(fit, rows) if isinstance(fit.weights, NetworkDraws) else None
    if joint is not None:
        stages = replace(stages, effective_draws=effective_draws_of(fit, rows))
    if fit.target.labels is None:
        return replace(stages, diagnostics=joint)
    tables = chain_statistics(stages.built, sample) | ({} if joint is None else {(-1, -1): joint})
    return replace(
        stages,
        subtypes=subtype_facts(stages.network, stages.built, rows),
        diagnostics=pd.concat(tables, names=["layer", "side"]) if tables else None,
    )


def _depths_tried(stacks: list[Stack]) -> int:
    return sum(len(stack.scores) for stack in stacks)


def _check_resumable(stacks: list[Stack], same_rows: bool, criterion: str) -> None:
    if not same_rows:
        raise ValueError(
            "warm_start adds layers for the rows, labels and weights of the last fit, but these "
            "differ. Set warm_start=False."
        )
    if any(criterion not in each for stack in stacks for each in stack.scores):
        raise ValueError(
            f"The layers already fitted have no {criterion!r} score. Set warm_start=False."
        )
