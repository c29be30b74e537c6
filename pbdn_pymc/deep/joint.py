"""The joint fit of the estimators: all the layers of a network, sampled together."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from joblib import effective_n_jobs

from pbdn_pymc.backend.threads import run_jobs
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.chain import NetworkChain
from pbdn_pymc.deep.declaration import declare_network, starting_point, widths_of
from pbdn_pymc.deep.density import family_density
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.deep.sites import DeepSite
from pbdn_pymc.deep.step import NetworkStep
from pbdn_pymc.numerics.rows import chunks, dense
from pbdn_pymc.outcomes.declaration import declare_outcomes
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.quantity import Quantity
from pbdn_pymc.tables.basis import Basis
from pbdn_pymc.tables.declaration import describe
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.training import Training

CHAINS, DRAWS, TUNE = 2, 50, 30
LEAPFROGS, TRAJECTORIES = 24, 2
LONG, GROWTH = 5000, 5
"""A chain on more than LONG rows warms up on samples of them, each GROWTH times the last."""

DEPTHS = (2, 3)
"""The joint network is as deep as the built one, within these limits."""

TARGET_ACCEPT = 0.85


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
    family: Family,
    rows: Training,
    seed: np.random.SeedSequence,
    draws: int,
    tune: int,
    advance: Callable[[str], None] | None,
) -> list[dict[str, Any]]:
    """Run one chain on rows of the network's own inputs. Return each draw's values and stats."""
    rng, site = np.random.default_rng(seed), DeepSite(("log_scale", "raw"), architecture)
    free = {each.free: np.array(each.start) for each in family.parameters.values()}
    point = starting_point(architecture, rng) | free
    if isinstance(family, Quantity):
        _start_on_a_line(architecture, point, rows.matrix, (rows.y - family.centre) / family.spread)
    names, order = list(point), rng.permutation(len(rows.y))
    for size, kept, warm_up, leapfrogs, trajectories in _stages(len(order), draws, tune):
        some = rows.at(order[:size]) if size < len(order) else rows
        density, data = family_density(family, some)
        (stream,) = rng.spawn(1)
        stream.integers(2**30)
        moves, trace = [site.move(dense(some.matrix), point)], []
        chain = NetworkChain([site], moves, density, list(free), TARGET_ACCEPT, stream)
        point |= data
        for draw in range(-warm_up, kept):
            if draw == 0:
                chain.stop_learning()
            stats = chain.advance(point, leapfrogs, trajectories, is_last=draw == kept - 1)
            trace += [{name: point[name] for name in names} | stats] * (draw >= 0)
            if advance is not None:
                advance("Sampling the joint network")
    return trace


def sample_joint(
    basis: Basis,
    family: Family,
    rows: Training,
    *,
    depth: int,
    seed: int,
    chains: int = CHAINS,
    draws: int = DRAWS,
    tune: int = TUNE,
    n_jobs: int | None = None,
    advance: Callable[[str], None] | None = None,
) -> NetworkDraws:
    """Sample the joint network.

    Parameters
    ----------
    basis : Basis
    family : Family
    rows : Training
    depth : int
        Of the built network.
    seed : int
        Each chain is seeded by its place, so `n_jobs` does not change the result.
    chains, draws, tune, n_jobs
    advance : callable, optional
        Called with a label after each draw that this process makes.

    Returns
    -------
    NetworkDraws
    """
    X, widths = rows.matrix, widths_of(int(np.clip(depth, *DEPTHS)))
    ramps = tuple(basis.ramp_feature.tolist())
    architecture = Architecture(X.shape[1], widths, family.outputs, ramps)
    inputs = np.concatenate([basis.apply(X[part]) for part in chunks(*X.shape)])
    rows = family.as_sampled(replace(rows, matrix=inputs))
    here = advance if effective_n_jobs(n_jobs) == 1 else None
    seeds = np.random.SeedSequence(seed).spawn(chains)
    jobs = [(_chain, architecture, family, rows, each, draws, tune, here) for each in seeds]
    traces = run_jobs(jobs, n_jobs)
    values = {n: np.array([[draw[n] for draw in each] for each in traces]) for n in traces[0][0]}
    stats = {name: values.pop(name) for name in NetworkStep.stats_dtypes_shapes}
    weights = values.pop("raw") * architecture.spreads(values["log_scale"])
    weights[np.abs(weights) < 1e-15] = 0.0  # products that underflow are slow
    values["log_scale"] = values["log_scale"].astype(np.float32)
    return NetworkDraws(architecture, weights.astype(np.float32), values, stats)


def joint_model(inputs: Inputs, family: Family, draws: NetworkDraws, rows: Training) -> pm.Model:
    """Return the PyMC model of these rows, starting at the last draw.

    Its data "X" are the network's own inputs, after the bend and with the ramps.
    """
    start = {name: values[-1, -1] for name, values in draws.variables.items()}
    rows, dtype = family.as_sampled(rows), pytensor.config.floatX
    weights = None if (rows.weights == 1).all() else rows.weights
    with pm.Model(model=None) as model:
        X = pm.Data("X", inputs.expand(rows.matrix))
        describe(inputs, X, {"architecture": asdict(draws.architecture), "holds_rows": False})
        f = declare_network(X, inputs.names, draws.architecture, dtype, start)
        declare_outcomes(family, f, rows.y, rows.extras, weights, start)
    return model
