"""Everything that relies on PyMC's private names or on how `pm.sample` works inside.

tests/backend/test_pymc_internals.py names each assumption, and fails when PyMC changes one.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.backends.arviz import DataTreeConverter
from pymc.backends.ndarray import NDArray
from pymc.blocking import RaveledVars
from pymc.distributions.shape_utils import change_dist_size
from pymc.sampling import mcmc
from pymc.stats import convergence
from pymc.step_methods import BlockedStep, CompoundStep
from pymc.step_methods.hmc import nuts
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag
from pytensor.graph.basic import Variable
from rich.progress import TextColumn
from rich.table import Column

from pbdn_pymc.backend.threads import stop_if_asked
from pbdn_pymc.options import check_number

type Point = dict[str, np.ndarray]

_LARGEST_R_HAT, _LEAST_ESS = 1.01, 100  # the limits of PyMC's own convergence checks
_CHECKED = 30  # the entries that `review_alarms` leaves to those checks
_TREE_DEPTH = 10  # the limit of PyMC's own NUTS

DIVERGENT_ENERGY = 1000.0
"""A trajectory has diverged if its energy rises by this much, as in PyMC's own samplers."""


def _locals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the local variables of the running call of `function`, or none if there is no call."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code is not function.__code__:
        frame = frame.f_back
    return {} if frame is None else dict(frame.f_locals)


def being_assigned() -> tuple[pm.Model, set[Variable]] | None:
    """Inside a step's `competence`, return the model and the random variables that need a step.

    PyMC shows `competence` one variable and no model, which is too little to judge conjugacy.
    The result is None outside `pm.sample`'s choice of steps, and also when the user has named an
    external `nuts_sampler`, which must get every variable.
    """
    choice = _locals_of(mcmc.assign_step_methods)
    if not choice or _locals_of(mcmc.sample).get("nuts_sampler") not in (None, "pymc"):
        return None
    model = choice["model"]
    return model, {model.values_to_rvs[value] for value in choice["vars_to_assign"]}


def acceptance_target(given: float | None, default: float) -> float:
    """Return a step's `target_accept`: its own, or else that of `pm.sample`, or the default."""
    chosen = next(each for each in (given, _spare_target_accept(), default) if each is not None)
    check_number("target_accept", chosen, above=0, below=1)
    return chosen


def _spare_target_accept() -> float | None:
    """Inside a step's `__init__`, take `pm.sample`'s `target_accept` if no NUTS step will.

    PyMC would otherwise refuse the option, although our steps make Hamiltonian moves too.
    """
    setup = _locals_of(mcmc.instantiate_steppers)
    if not setup or any(kind.name == "nuts" for kind in setup["selected_steps"]):
        return None
    options = setup["step_kwargs"].get("nuts", {})
    if set(options) == {"target_accept"}:
        setup["used_keys"].add("nuts")
    return options.get("target_accept")


def has_nuts_options() -> bool:
    """Say whether the running `pm.sample` has options for NUTS, other than `target_accept`."""
    return bool(
        _locals_of(mcmc.sample).get("kwargs", {}).get("nuts", {}).keys() - {"target_accept"}
    )


def nuts_transition(
    density: Callable[[np.ndarray], tuple[float, np.ndarray]],
    size: int,
    step: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float, bool]:
    """Take one draw of PyMC's NUTS from the origin, with a unit mass.

    `density` gives a log-density and its gradient. Return the draw, the mean acceptance probability
    and whether the trajectory diverged.
    """
    function = SimpleNamespace(_pytensor_function=density, _raveled_inputs=True, dtype="float64")
    integrator = CpuLeapfrogIntegrator(QuadPotentialDiag(np.ones(size), "float64", rng), function)
    start = integrator.compute_state(RaveledVars(np.zeros(size), ()), rng.standard_normal(size))
    if not np.isfinite(start.energy):
        return start.q.data, 0.0, True
    tree = nuts._Tree(size, integrator, start, step, DIVERGENT_ENERGY, rng=rng)
    for _ in range(_TREE_DEPTH):
        diverged, turned = tree.extend(1 if rng.random() < 0.5 else -1)
        if diverged or turned:
            break
    return tree.proposal.q.data, tree.stats()["mean_tree_accept"], bool(diverged)


def review_alarms(stands: Callable[[set[str], Any, pm.Model], bool], numerous: type) -> None:
    """Let `stands(failing, idata, model)` decide whether `pm.sample` logs an R-hat or ESS alarm.

    `failing` holds the names of the free variables that raised the alarm. Of a variable of the kind
    `numerous`, PyMC checks only a few entries, since thousands take it many seconds.
    """

    def check(idata: Any, model: pm.Model) -> list:
        for rv in model.free_RVs:
            if isinstance(rv.owner.op, numerous) and rv.name in idata.get("posterior", ()):
                draws = idata["posterior"][rv.name]
                few = slice(None, None, 1 + draws.shape[-1] // _CHECKED)
                idata = idata.isel({draws.dims[-1]: few}, missing_dims="ignore")
        return convergence.run_convergence_checks(idata, model)

    def keep(record: logging.LogRecord) -> bool:
        alarm = _locals_of(convergence.log_warning).get("warn")
        run = _locals_of(mcmc._sample_return)
        if alarm is None or not run or alarm.kind != convergence.WarningType.CONVERGENCE:
            return True
        model, least = run["model"], _LEAST_ESS * run["idata"]["posterior"].sizes["chain"]
        of_r_hat = alarm.level == "info"
        failing = {
            name
            for name, values in alarm.extra.items()
            if (values > _LARGEST_R_HAT if of_r_hat else values < least).any()
        }
        return not failing or stands(failing, run["idata"], model)

    convergence.logger.addFilter(keep)
    mcmc.run_convergence_checks = check


@cache
def merge_divergences(ours: str) -> None:
    """Give "diverging" one flag for each draw, in results that hold the statistic `ours`.

    If our step runs beside NUTS, PyMC would add a dimension for the two, which ArviZ cannot plot.
    """
    convert = DataTreeConverter.sample_stats_to_xarray

    def merged(converter: DataTreeConverter) -> Any:
        groups = convert(converter)
        for name, stats in (groups or {}).items():
            if ours in stats and "diverging" in stats:
                steps = stats["diverging"].dims[2:]
                groups[name] = stats.drop_dims(steps).assign(
                    diverging=stats["diverging"].any(steps)
                )
        return groups

    DataTreeConverter.sample_stats_to_xarray = merged


class ShowsProgress:
    """A mixin for a step method. It shows `shown_stats`, {stat: heading}, in the progress bar."""

    shown_stats: dict[str, str]

    def _progressbar_config(self, n_chains: int = 1) -> tuple[list[TextColumn], dict[str, list]]:
        columns = [
            TextColumn(f"{{task.fields[{stat}]:.3g}}", table_column=Column(heading, ratio=1))
            for stat, heading in self.shown_stats.items()
        ]
        return columns, {stat: [0] * n_chains for stat in self.shown_stats}


class Trace(NamedTuple):
    """One chain after warm-up. Every array starts with the draws."""

    values: dict[str, np.ndarray]  # by the names in a point, such as "b_log__"
    stats: dict[str, np.ndarray]


class _Finished(Exception):
    """Leaves `pm.sample` after the last draw, before it spends time building a DataTree."""


class _WatchfulTrace(NDArray):
    """A trace that notes an interrupt, which `pm.sample` catches and does not raise again."""

    interrupts: list[BaseException]

    def close(self) -> None:
        # PyMC closes the trace in the `finally` clause of the generator that makes the draws. An
        # interrupt between two draws reaches that generator as GeneratorExit.
        if isinstance(ending := sys.exception(), KeyboardInterrupt | GeneratorExit):
            self.interrupts.append(ending)


@contextmanager
def _silently_from(model: pm.Model, start: Point) -> Iterator[None]:
    """Start `pm.sample` at a point without compiling one, and drop its log lines in this thread.

    PyMC's own `quiet` changes the level of a logger that all threads share.
    """
    log, thread = logging.getLogger(mcmc.__name__), threading.get_ident()

    def from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    try:
        log.addFilter(from_another_thread)
        model._make_initial_point = lambda **_: lambda seed: start
        yield
    finally:
        vars(model).pop("_make_initial_point", None)
        log.removeFilter(from_another_thread)


def run_chain(
    model: pm.Model,
    step: BlockedStep | CompoundStep,
    start: Point,
    *,
    draws: int,
    tune: int,
    seed: Any,
) -> Trace:
    """Run one chain through `pm.sample`, quietly and without compiling any PyTensor graph.

    A KeyboardInterrupt always propagates.

    Parameters
    ----------
    model : pymc.Model
        No other thread may use it meanwhile. Its dimensions need not match the shapes in `start`,
        so one model can serve data of any shape.
    step : step method
        It must update every free variable.
    start : dict of arrays
        The first point, with an entry for each of `model.value_vars`.
    draws, tune : int
    seed : int or numpy.random.Generator

    Returns
    -------
    Trace
        The value variables and the sampler's statistics, each of shape (draws, ...).
    """
    start = {value.name: np.asarray(start[value.name], value.dtype) for value in model.value_vars}
    trace = _WatchfulTrace(
        model=model,
        vars=model.value_vars,
        fn=lambda *row: row,
        var_shapes={name: value.shape for name, value in start.items()},
        var_dtypes={name: value.dtype for name, value in start.items()},
    )
    trace.interrupts = []

    def after_draw(trace: NDArray, draw: Any) -> None:
        stop_if_asked()
        if len(trace) == tune + draws:
            raise _Finished(
                Trace(
                    {name: trace.get_values(name, burn=tune).copy() for name in start},
                    {name: trace.get_sampler_stats(name, burn=tune) for name in trace.stat_names},
                )
            )

    try:
        with _silently_from(model, start):
            pm.sample(
                draws,
                tune=tune,
                chains=1,
                cores=1,
                step=step,
                trace=trace,
                callback=after_draw,
                random_seed=seed,
                model=model,
                progressbar=False,
                blas_cores=None,
                compute_convergence_checks=False,
            )
    except _Finished as finished:
        return finished.args[0]
    finally:
        if trace.interrupts:
            raise KeyboardInterrupt from None
    raise RuntimeError("pm.sample stopped before the last draw.")


def follow_rows(
    model: pm.Model, container: Any, observed: list[Variable], recorded: list[Variable], labels: Any
) -> None:
    """Let variables with one entry for each row of a container follow it to rows with new labels.

    PyMC fixes an observed variable's length at that of its data, unless it has a shape or dims.
    """
    before = len(container.get_value(borrow=True))
    # Other outcomes may be as long as some later rows by chance, so the first length decides.
    lengths = (vars(container.tag).setdefault("first_length", before),), (None,)
    observed = [each for each in observed if model.rvs_to_values[each].type.shape[:1] in lengths]
    for variable in (container, *observed, *recorded):
        dim = (model.named_vars_to_dims.get(variable.name) or [None])[0]
        if dim and model.dim_lengths[dim].eval() == before:
            model.set_dim(dim, len(labels), labels)
    for old in observed:
        if old.type.shape[:1] == (before,):
            size = old.shape[1 : old.ndim - old.owner.op.ndim_supp]
            new = change_dist_size(old, (container.shape[0], *size))
            new.name, model.named_vars[old.name] = old.name, new
            model.observed_RVs.remove(old)
            model.observed_RVs.append(new)
            model.rvs_to_transforms[new] = model.rvs_to_transforms.pop(old)
            model.rvs_to_values[new] = value = model.rvs_to_values.pop(old)
            model.values_to_rvs[value] = new
