"""Sampling all the layers of a network together, for the estimators."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

import numpy as np
import pymc as pm
import pytensor
from joblib import effective_n_jobs

from pbdn_pymc.model.compiling import COMPILING
from pbdn_pymc.model.outcomes import Outcomes, declare_outcomes, head_for
from pbdn_pymc.model.pbdn import declare_network, starting_point, widths_of
from pbdn_pymc.network.architecture import Architecture
from pbdn_pymc.network.joint import JointPosterior
from pbdn_pymc.network.joint_heads import CLASSES, COUNTS, JointHead
from pbdn_pymc.network.rows import Matrix, chunks
from pbdn_pymc.sampling.network_sites import DeepSite
from pbdn_pymc.sampling.network_step import NetworkStep
from pbdn_pymc.sampling.pymc_internals import Trace, run_chain
from pbdn_pymc.tables.joint_inputs import joint_inputs
from pbdn_pymc.tables.quantiles import quantiles
from pbdn_pymc.threads import run_jobs

CHAINS, DRAWS, TUNE = 2, 50, 30
LEAPFROGS, TRAJECTORIES = 24, 2
LONG, GROWTH = 5000, 5
"""A chain on more than LONG rows warms up on samples of them, each GROWTH times the last."""

DEPTHS = (2, 3)
"""The joint network is as deep as the built one, within these limits."""

KNEE = 2.0
"""A count's link turns straight at this many times the largest rates that were seen."""


@lru_cache(maxsize=32)
def _template(
    likelihood: str, outputs: int, censored: bool, thread: int
) -> tuple[pm.Model, NetworkStep]:
    """Declare a model for data of any shape, and compile its likelihood, once in each thread."""
    with COMPILING, pm.Model(model=None) as model:
        y = np.zeros(1, np.int64 if likelihood in CLASSES + COUNTS else float)
        empty = {"X": np.zeros((1, 1)), "outcomes": y, "exposure": np.ones(1), "counts": np.ones(1)}
        X, *data = (pytensor.shared(value, name) for name, value in empty.items())
        for each in (X, *data):
            model.register_data_var(each)
        f = declare_network(X, ["x0"], Architecture(1, (1,), outputs), "float64")
        model.register_data_var(knee := pytensor.shared(np.float64(0), "knee"))
        head = JointHead(likelihood, outputs, floor=0.0, censored=censored, knee=knee)
        declare_outcomes(f, Outcomes(head, *data))
    return model, NetworkStep(model.free_RVs, model=model, target_accept=0.85)


def _stages(n_rows: int, draws: int, tune: int) -> list[tuple[int, int, int, int, int]]:
    """Return the rows, draws, tune, leapfrogs and trajectories of each stage of a chain.

    A step costs time in proportion to the rows, while more rows leave less to be uncertain about.
    So a long table gets shorter moves, from a start that is already close.
    """
    if n_rows <= LONG:
        return [(n_rows, draws, tune, LEAPFROGS, TRAJECTORIES)]
    leapfrogs = LEAPFROGS if n_rows <= GROWTH * LONG else LEAPFROGS // 2
    earlier = _stages(n_rows // GROWTH, 1, tune + tune // 4)
    return [*earlier, (n_rows, draws, -(-tune // 2), leapfrogs, 1)]


def _start_on_a_line(architecture: Architecture, start: dict, X: np.ndarray, y: np.ndarray) -> None:
    """Set the direct weights by least squares, lest a chain take a few large rows for noise."""
    rows = np.column_stack([np.ones(len(X[:LONG])), X[:LONG, : architecture.n_features]])
    line = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ y[:LONG])
    direct, spreads = architecture.blocks[-1], architecture.spreads(start["log_scale"])
    direct.of(start["raw"])[0, : len(line)] = line / direct.of(spreads)[0, : len(line)]


def _chain(
    architecture: Architecture,
    X: np.ndarray,
    outcomes: Outcomes,
    seed: np.random.SeedSequence,
    draws: int,
    tune: int,
    advance: Callable[[str], None] | None,
) -> Trace:
    """Run one chain on the network's own inputs, for outcomes in the network's own units."""
    head, rng = outcomes.head, np.random.default_rng(seed)
    model, step = _template(head.likelihood, head.outputs, head.censored, threading.get_ident())
    step.sites = [replace(cast(DeepSite, step.sites[0]), architecture=architecture)]
    start = starting_point(architecture, rng)
    start |= {each.free: np.log(each.shape / each.rate) for each in head.parameters.values()}
    if "sigma" in head.parameters:
        _start_on_a_line(architecture, start, X, outcomes.y)
    data = dict(zip(("X", "outcomes", "exposure", "counts"), (X, *outcomes[1:]), strict=True))

    def report() -> None:
        if advance is not None:
            advance("Sampling the joint network")

    order = rng.permutation(len(X))
    model["knee"].set_value(np.float64(head.knee))
    try:
        for size, kept, warm_up, *moves in _stages(len(X), draws, tune):
            rows = order[:size] if size < len(X) else slice(None)
            for name, values in data.items():
                model[name].set_value(np.asarray(values[rows], model[name].dtype), borrow=True)
            step.leapfrogs, step.trajectories = moves
            trace = run_chain(
                model, step, start, draws=kept, tune=warm_up, seed=rng, advance=report
            )
            start = {name: values[-1] for name, values in trace.values.items()}
        return trace
    finally:
        step.setup_chain(None, 0, 0)
        for name in data:
            model[name].set_value(np.ones((1,) * model[name].ndim, model[name].dtype))


def _head(likelihood: str, y: np.ndarray, exposure: np.ndarray) -> JointHead:
    if likelihood == "categorical" and y.max() == 1:
        likelihood = "bernoulli"
    head = head_for(likelihood.removeprefix("censored_"), y, exposure)
    if likelihood in COUNTS:
        largest = max(quantiles(y / exposure, 1.0).item() / head.spread, 1.0)
        return replace(head, knee=float(np.log(KNEE * largest)))
    if likelihood in CLASSES:
        return head
    if likelihood == head.likelihood:
        return replace(head, outputs=2)
    # With a centre of 0, the floor is 0 in the network's units too.
    return replace(head, outputs=2, centre=0.0, floor=0.0, censored=True)


def _whole(X: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, Outcomes]:
    """Share a count that is not whole between its two neighbours, which has the same gradient."""
    head, y, exposure, weights = outcomes
    if head.likelihood not in COUNTS or not (above := y % 1).any():
        return X, outcomes
    weights = np.ravel([1 - above, above] * np.asarray(1.0 if weights is None else weights))
    exposure = None if exposure is None else np.tile(exposure, 2)
    y = np.append(y - above, y - above + 1)
    return np.tile(X, (2, 1)), Outcomes(head, y, exposure, weights)


def refine(
    X: Matrix,
    y: np.ndarray,
    likelihood: str,
    *,
    weights: np.ndarray,
    exposure: np.ndarray | None,
    depth: int,
    seed: int,
    chains: int = CHAINS,
    draws: int = DRAWS,
    tune: int = TUNE,
    n_jobs: int | None = None,
    advance: Callable[[str], None] | None = None,
) -> JointPosterior:
    """Sample the joint network.

    Parameters
    ----------
    X : matrix of shape (rows, features)
        Encoded, in the user's units.
    y, weights, exposure : ndarray of shape (rows,)
        y holds class codes or the target in its own units. `exposure` may be None.
    likelihood : str
    depth : int
        Of the built network.
    seed : int
        Each chain is seeded by its place, so `n_jobs` does not change the result.
    chains, draws, tune, n_jobs
    advance : callable, optional
        Called with a label after each draw that this process makes.

    Returns
    -------
    JointPosterior
    """
    exposure = np.ones(len(y)) if exposure is None else exposure
    head, inputs = _head(likelihood, y, exposure), joint_inputs(X)
    widths = widths_of(int(np.clip(depth, *DEPTHS)))
    ramps = tuple(inputs.ramp_feature.tolist())
    architecture = Architecture(X.shape[1], widths, head.outputs, ramps)
    rows = np.concatenate([inputs.apply(X[part]) for part in chunks(*X.shape)])
    if head.likelihood in COUNTS:
        exposure = exposure * head.spread
    elif head.likelihood not in CLASSES:
        y = (y - head.centre) / head.spread
    data = _whole(rows, Outcomes(head, y, exposure, weights))
    here = advance if effective_n_jobs(n_jobs) == 1 else None
    seeds = np.random.SeedSequence(seed).spawn(chains)
    traces = run_jobs([(_chain, architecture, *data, s, draws, tune, here) for s in seeds], n_jobs)
    values, stats = (
        {name: np.stack([each[name] for each in part]) for name in part[0]}
        for part in zip(*traces, strict=True)
    )
    drawn = values.pop("raw") * architecture.spreads(values["log_scale"])
    drawn[np.abs(drawn) < 1e-15] = 0.0  # products that underflow are slow
    values["log_scale"] = values["log_scale"].astype(np.float32)
    stats = {name: stats[name] for name in NetworkStep.stats_dtypes_shapes}
    return JointPosterior(widths, inputs, head, drawn.astype(np.float32), values, stats)


def joint_model(
    posterior: JointPosterior,
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray | None,
    exposure: np.ndarray | None,
    names: Sequence[str],
) -> pm.Model:
    """Return the PyMC model of these rows, starting at the posterior's last draw.

    Its data "X" are the network's own inputs, `posterior.inputs.apply(X)`.
    """
    start = {name: draws[-1, -1] for name, draws in posterior.variables.items()}
    weights = None if weights is None or (weights == 1).all() else weights
    X, outcomes = _whole(posterior.inputs.apply(X), Outcomes(posterior.head, y, exposure, weights))
    with pm.Model(model=None) as model:
        rows = pm.Data("X", X)
        f = declare_network(rows, names, posterior.architecture, pytensor.config.floatX, start)
        declare_outcomes(f, outcomes, start)
    return model
