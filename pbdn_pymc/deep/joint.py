"""The joint fit of the estimators: all the layers of a network, sampled together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from pbdn_pymc.alerts import warn
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.backend.threads import on_one_thread, run_jobs, shares_memory, stop_if_asked
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.chain import Adaptation, NetworkChain
from pbdn_pymc.deep.declaration import declare_network, network_description, widths_of
from pbdn_pymc.deep.density import family_density
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.deep.move import Tuning
from pbdn_pymc.deep.sites import DeepSite
from pbdn_pymc.deep.warm_start import starting_point
from pbdn_pymc.numerics.alarms import ChainWarning
from pbdn_pymc.numerics.rows import chunks, dense, sample_of
from pbdn_pymc.outcomes.declaration import declare_outcomes, declare_parameters
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.terms import Terms
from pbdn_pymc.tables.basis import Basis
from pbdn_pymc.tables.declaration import describe
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.training import Training

CHAINS, LONG_CHAINS = 4, 2
"""Chains settle in different modes, so several short ones predict better than one long one."""

MOST_CELLS = 4 * 10**7
"""A chain holds rows x nodes numbers. A table with more is dealt out in shards, one to a chain."""

TARGET_ACCEPT = 0.75
DEPTHS, DEEP_ROWS = (2, 3), 3000
"""The network is as deep as the built one within these limits, and deepest from so many rows."""

LEAPFROGS, FULL_EFFORT_ROWS = (8, 20), 2000
"""A step costs time in proportion to the rows, so on a longer table a trajectory has fewer."""

DRAWS, LONG_DRAWS, LONG_ROWS = 25, 12, 30_000
LEAST_WARM_UP, MOST_WARM_UP, WARM_UP_BUDGET = 12, (8, 300), 150_000
"""Warm-up takes at most budget / rows trajectories, but within these limits."""

START_ROWS = 5000
"""A likelihood's first values come from at most this many rows."""

LINEAR_INPUTS = 1000
"""A rough linear model reads at most this many of the network's inputs."""

LEAST_PRECISE_WARM_UP = 48
"""The least warm-up where each row says much. The log-likelihood levels off sooner, but the scales
of the noise and of the weights take this long to forget the warm start."""

MOST_TRAJECTORIES = 64
"""The search for effective draws ends at this many trajectories for each draw."""


@dataclass
class Run:
    """Where one chain stands between two jobs, and the draws of the last one."""

    rng: np.random.Generator
    shard: np.ndarray | None  # the rows that it reads, if not all
    point: Point = field(default_factory=dict)
    adaptation: Adaptation = field(default_factory=lambda: Adaptation([Tuning()]))
    trajectories: int = 1  # for each draw
    trace: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Joint:
    """What all the chains share."""

    architecture: Architecture
    inputs: Inputs
    family: Family
    terms: Terms
    rows: Training
    tune: int | None
    start: Point  # first values of some of the likelihood's variables

    def continued(self, run: Run, draws: int, advance: Callable[[], None]) -> Run:
        """Take more draws, after a warm-up if the chain is new."""
        rows = self.rows if run.shard is None else self.rows.at(run.shard)
        rows = _as_read(self.inputs, self.family, self.terms, rows, "float32")
        form = self.terms.form
        site, n_rows = DeepSite(("log_scale", "raw"), self.architecture), len(rows.y)
        free = {each.free: np.array(each.start) for each in form.parameters(self.family)}
        scalars = [name for name, value in free.items() if not value.ndim]
        density, data = family_density(self.family, form, rows)
        point = (run.point or starting_point(self.architecture, run.rng) | free | self.start) | data
        moves = [site.move(rows.matrix, point)]
        groups = rows.groups
        del rows  # the move has its own copy
        chain = NetworkChain([site], moves, density, run.adaptation, TARGET_ACCEPT, run.rng)
        leapfrogs = int(np.clip(LEAPFROGS[1] * (FULL_EFFORT_ROWS / n_rows) ** 0.25, *LEAPFROGS))
        if not run.point:
            waiting = () if form.noise_is_alone else self.family.noise_outputs
            chain.warm_start(0, point, scalars, waiting, groups)
            fits: list[float] = []
            accepted: list[float] = []
            while not self._is_warm(fits, accepted):
                accepted.append(chain.advance(point, leapfrogs, 1, is_last=False)["network_accept"])
                fits.append(chain.log_density(point))
                advance()
            # A chain that was slow to settle is slow to mix too.
            run.trajectories = 1 if self.tune else max(1, round(len(fits) / 2 / DRAWS))
        chain.stop_learning()
        run.trace = []
        for draw in range(1, draws + 1):
            stats = chain.advance(point, leapfrogs, run.trajectories, is_last=draw == draws)
            run.point = {name: value for name, value in point.items() if name not in data}
            run.trace.append(run.point | stats)
            advance()
        return run

    def _is_warm(self, fits: Sequence[float], accepted: Sequence[float]) -> bool:
        """Say whether warm-up is over, given each trajectory's log-likelihood and acceptance."""
        if self.tune is not None:
            return len(fits) >= self.tune
        if sum(accepted[-3:]) < 1 and len(fits) < MOST_WARM_UP[1]:  # the step is still too long
            return False
        if len(fits) >= np.clip(WARM_UP_BUDGET / len(self.rows.y), *MOST_WARM_UP):
            return True
        if len(fits) < (LEAST_PRECISE_WARM_UP if self.family.is_precise else LEAST_WARM_UP):
            return False
        third = len(fits) // 3
        gain = np.mean(fits[-third:]) - np.mean(fits[-2 * third : -third])
        return bool(gain < np.diff(fits[-2 * third :]).std() / 2)

    def collected(self, runs: Sequence[Run]) -> NetworkDraws:
        """Return the draws of the chains' last jobs."""
        values = {
            n: np.array([[draw[n] for draw in run.trace] for run in runs]) for n in runs[0].trace[0]
        }
        stats = {name: values.pop(name) for name in list(values) if name not in runs[0].point}
        if sizes := [[len(run.shard)] * len(run.trace) for run in runs if run.shard is not None]:
            stats["shard_rows"] = np.array(sizes)
        weights = values.pop("raw") * self.architecture.spreads(values["log_scale"])
        weights[np.abs(weights) < 1e-15] = 0.0  # products that underflow are slow
        values["log_scale"] = values["log_scale"].astype(np.float32)
        return NetworkDraws(self.architecture, weights.astype(np.float32), values, stats)


def sample_joint(
    inputs: Inputs,
    family: Family,
    terms: Terms,
    rows: Training,
    *,
    depth: int,
    seed: int,
    effective: Callable[[NetworkDraws], float],
    advance: Callable[[str], None],
    chains: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    ess: int | None = None,
    n_jobs: int | None = None,
) -> NetworkDraws:
    """Sample the joint network.

    Parameters
    ----------
    inputs, family, terms, rows
    depth : int
        Of the built network.
    seed : int
        Each chain is seeded by its place, so `n_jobs` does not change the result.
    effective : callable
        Gives the effective number of some draws, which is compared with `ess`.
    advance : callable
        Called with a label after each draw that this process makes.
    chains, draws, tune, ess, n_jobs
        The estimator's options.

    Returns
    -------
    NetworkDraws
    """
    n_rows, form = len(rows.y), terms.form
    architecture = Architecture(
        widths=widths_of(DEPTHS[1] if n_rows >= DEEP_ROWS else int(np.clip(depth, *DEPTHS))),
        outputs=form.outputs(family),
        shrunk=form.shrunk(family),
        **cast(Basis, inputs.basis).shape,
    )
    some = rows.at(sample_of(n_rows, START_ROWS))
    start = on_one_thread(family.start, partial(linear_rows, inputs, family, terms, some))
    joint = Joint(architecture, inputs, family, terms, rows, tune, start)
    shards = _shards(rows, architecture)
    chains = max(chains or (CHAINS if n_rows < LONG_ROWS else LONG_CHAINS), len(shards))
    runs = list(map(Run, np.random.default_rng(seed).spawn(chains), cycle(shards)))
    draws = max(
        draws or (DRAWS if n_rows < LONG_ROWS else LONG_DRAWS), -(-2 * (ess or 0) // chains)
    )
    label = "Sampling the joint network"
    while True:
        report = partial(_report, advance if shares_memory(n_jobs) else None, label)
        runs = run_jobs([(joint.continued, run, draws, report) for run in runs], n_jobs)
        found = joint.collected(runs)
        if ess is None or (reached := effective(found)) >= ess:
            return found
        if runs[0].trajectories >= MOST_TRAJECTORIES:
            warn(
                f"The predictions have {reached:.0f} effective draws, short of ess={ess}, because "
                "the chains mix slowly here. Raise chains, or draws, to go further.",
                ChainWarning,
            )
            return found
        # The draws so far serve as more warm-up, and the next ones lie further apart.
        apart = np.ceil(
            max(run.trajectories for run in runs) * np.clip(1.3 * ess / reached, 1.5, 4)
        )
        runs = [replace(run, trajectories=int(min(apart, MOST_TRAJECTORIES))) for run in runs]
        advance(label := f"Sampling: {reached:.0f} of {ess} effective draws")


def _shards(rows: Training, architecture: Architecture) -> list[np.ndarray | None]:
    """Deal the rows out in the order of their outcomes, so that each shard is like the whole."""
    count = -(-len(rows.y) * architecture.n_nodes // MOST_CELLS)
    if count == 1:
        return [None]
    order = np.lexsort([np.random.default_rng(0).random(len(rows.y)), rows.y])
    return [np.sort(order[first::count]) for first in range(count)]


def _as_read(inputs: Inputs, family: Family, terms: Terms, rows: Training, dtype: str) -> Training:
    """Return the rows with the network's own inputs for their matrix, and with the "terms"."""
    expanded, functions = np.empty(0), []
    for part in chunks(*rows.matrix.shape):
        X = dense(rows.matrix[part])
        visible, extras = terms.visible(X), {name: each[part] for name, each in rows.extras.items()}
        read = inputs.expand(visible)
        functions.append(terms.functions(X, visible, extras).T)
        expanded = expanded if part.start else np.empty((len(rows.y), read.shape[1]), dtype)
        expanded[part] = read
    extras = {name: each for name, each in rows.extras.items() if name in family.extras}
    extras["terms"] = np.vstack(functions)
    return family.as_sampled(replace(rows, matrix=expanded, extras=extras))


def linear_rows(inputs: Inputs, family: Family, terms: Terms, rows: Training) -> Training:
    """Return the rows with the network's numeric inputs and the terms, for a linear model."""
    rows = _as_read(inputs, family, terms, rows, "float64")
    numbers = rows.matrix.shape[1] - len(cast(Basis, inputs.basis).lookup_levels)
    matrix = np.hstack([rows.matrix[:, : min(numbers, LINEAR_INPUTS)], rows.extras["terms"]])
    return replace(rows, matrix=matrix)


def _report(advance: Callable[[str], None] | None, label: str) -> None:
    stop_if_asked()
    if advance is not None:
        advance(label)


def joint_model(
    inputs: Inputs, family: Family, terms: Terms, draws: NetworkDraws, rows: Training
) -> pm.Model:
    """Return the PyMC model of these rows, starting at the last draw.

    Its data "X" are the network's own inputs, after the bend and with the ramps.
    """
    start = {name: values[-1, -1] for name, values in draws.variables.items()}
    rows, dtype = _as_read(inputs, family, terms, rows, "float64"), pytensor.config.floatX
    weights = None if (rows.weights == 1).all() else rows.weights
    functions = rows.extras.pop("terms")
    with pm.Model(model=None) as model:
        X = pm.Data("X", rows.matrix)
        describe(inputs, X, network_description(draws.architecture, terms) | {"container": None})
        f = declare_network(X, inputs.network_names, draws.architecture, dtype, start)
        free = declare_parameters(terms.form.parameters(family), dtype, start)
        if terms.form.count:
            f = terms.form.combined(f.T, pm.Data("terms", functions).T, free, pt).T.astype(dtype)
        declare_outcomes(family, f, free, rows.y, rows.extras, weights)
    return model
