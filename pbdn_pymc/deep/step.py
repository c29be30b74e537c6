"""The PyMC step method for softplus networks under any differentiable likelihood."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling import mcmc
from pymc.step_methods import STEP_METHODS, BlockedStep
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.graphs import evaluate, made_by
from pbdn_pymc.backend.pymc_internals import (
    Point,
    ShowsProgress,
    acceptance_target,
    being_assigned,
    has_nuts_options,
    merge_divergences,
)
from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.deep.chain import Adaptation, NetworkChain
from pbdn_pymc.deep.density import model_density
from pbdn_pymc.deep.move import Tuning
from pbdn_pymc.deep.sites import WEIGHT_RVS, DeepSite, find_networks
from pbdn_pymc.deep.warm_start import starting_point
from pbdn_pymc.ishm.conjugacy import conjugate_variables
from pbdn_pymc.numerics.pace import autocorrelation_time, watched
from pbdn_pymc.options import check_count
from pbdn_pymc.tables.matrices import checked_rows

TARGET_ACCEPT = 0.8

WARM_UP_LEAPFROGS, LEAPFROGS, DRAWS_APART = 32, (20, 128), 2.5
"""If the outputs need DRAWS_APART draws of warm-up for each effective one, a trajectory keeps its
WARM_UP_LEAPFROGS steps. Otherwise they change in proportion, within LEAPFROGS."""

SETTLING_SHARE, LEAST_WATCHED = 0.3, 20
"""The choice overlooks the first 30% of warm-up, and needs 20 draws of the rest."""

MOST_FITTED = 16
"""The warm start also fits the other variables of up to this many elements."""


@dataclass_state
class _State(StepMethodState):
    tune: bool
    adaptation: Adaptation
    series: list[list[float]]
    steps: int


class NetworkStep(ShowsProgress, BlockedStep):
    """Update whole networks by Hamiltonian moves, under the likelihood that the model declares.

    ::

        with pm.Model():
            f = pb.pbdn("f", X)
            pm.Normal("y", f, pm.HalfNormal("sigma"), observed=y)
            pm.sample(step=pb.NetworkStep(leapfrogs=32))

    A bare `pm.sample()` picks it for a `pbdn`, and for an iSHM that `Gibbs` cannot update. The
    model's other continuous variables move in the same trajectory, and then by NUTS with the
    network's output held. Each draw has the statistics "active_units", "network_accept",
    "network_step_size", "network_leapfrogs" and "diverging". A chain that accepts no move of a
    network raises `pymc.exceptions.SamplingError`.

    Warm-up starts a `pbdn` from a fit by Adam, unless you gave it `initvals`.

    Parameters
    ----------
    vars : list of variables, optional
        By default, those of every network in the model, and those that NUTS would otherwise get.
    leapfrogs : int, optional
        Steps in a trajectory. By default warm-up chooses from 20 to 128, by how slowly the outputs
        move.
    trajectories : int, default 1
        Trajectories for each recorded draw. A draw of warm-up always has one.
    target_accept : float, optional
        The acceptance rate that the step size is tuned to. The default is 0.8, or the
        `target_accept` of `pm.sample` if no variable goes to NUTS.
    model, rng, initial_point, compile_kwargs
        As for any PyMC step method.
    """

    name = "network"
    stats_dtypes_shapes: dict[str, tuple] = {
        "active_units": (np.int64, []),
        "network_accept": (float, []),
        "network_step_size": (float, []),
        "network_leapfrogs": (np.int64, []),
        "diverging": (bool, []),
    }
    shown_stats = {"active_units": "Active units", "network_accept": "Accept"}
    default_tune_steps = 200
    default_blocked = True
    _state_class = _State

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        leapfrogs: int | None = None,
        trajectories: int = 1,
        target_accept: float | None = None,
        model: Any = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.target_accept = acceptance_target(target_accept, TARGET_ACCEPT)
        self.leapfrogs = None if leapfrogs is None else check_count("leapfrogs", leapfrogs)
        self.trajectories = check_count("trajectories", trajectories)
        model = pm.modelcontext(model).root
        networks = find_networks(model)
        if vars is None:
            vars = [variable for found in networks for variable in found.variables]
            if _cover_all_weights(vars, model.free_RVs):
                vars += mcmc.assign_step_methods(model, methods=_other_methods())[1].get(
                    pm.NUTS, []
                )
        wanted = {model.values_to_rvs[each] for each in get_value_vars_from_user_vars(vars, model)}
        self.networks = [found for found in networks if wanted >= set(found.variables)]
        own = {variable for found in self.networks for variable in found.variables}
        others = [rv for rv in model.free_RVs if rv in wanted - own]
        if (refused := [rv.name for rv in others if not _can_ride(rv)]) or not self.networks:
            raise ValueError(
                f"NetworkStep cannot update {', '.join(sorted(refused)) or 'anything here'}. It "
                "updates all the weights and scales of a pbdn or an iSHM together, if its inputs "
                "are fixed and the model reads only its output, and other continuous variables "
                "with them. A bare pm.sample() finds another sampler."
            )
        self.vars = [model.rvs_to_values[rv] for rv in model.free_RVs if rv in wanted]
        # The warm start leaves priors' parameters alone: beside effects that start at 0, a spread
        # would shrink without end.
        priors = set(ancestors([each for rv in model.free_RVs for each in rv.owner.inputs]))
        self._fitted = [model.rvs_to_values[rv].name for rv in others if rv not in priors]
        self._density = model_density(model, self.networks, others)
        merge_divergences("network_accept")
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, so that the next one reads the data and tunes afresh."""
        super().setup_chain(np.random.default_rng(rng), tune, draws)
        self.tune, self._warm_up, self._draws_left = True, tune, draws
        self.steps = self.leapfrogs or WARM_UP_LEAPFROGS
        self.series: list[list[float]] = []  # some of the outputs, in each draw of warm-up
        self.adaptation = Adaptation([Tuning() for _ in self.networks])
        self.chain: NetworkChain | None = None

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Return the next point, and its statistics."""
        point = {name: np.asarray(value) for name, value in point.items()}
        chain = self.chain = self.chain or self._new_chain(point)
        # PyMC may have restored these from a state.
        chain.adaptation, chain.rng = self.adaptation, self.rng
        if chain.learns and not self.tune:
            chain.stop_learning()
            self._choose_steps()
        if self.tune and self._warm_up and self.adaptation.mass is None:
            on_one_thread(self._warm_start, chain, point)
        self._draws_left -= not self.tune
        count, is_last = (1, False) if self.tune else (self.trajectories, not self._draws_left)
        stats = on_one_thread(chain.advance, point, self.steps, count, is_last)
        if self.tune and not self.leapfrogs:
            outputs = [move.outputs[watched(len(move.outputs))] for move in chain.moves]
            self.series.append(np.concatenate(outputs, axis=None).tolist())
        return point, [stats | {"network_leapfrogs": self.steps}]

    def _choose_steps(self) -> None:
        settled, self.series = self.series[int(SETTLING_SHARE * len(self.series)) :], []
        if len(settled) >= LEAST_WATCHED:
            slowness = autocorrelation_time(np.array(settled)) / DRAWS_APART
            self.steps = int(np.clip(WARM_UP_LEAPFROGS * slowness, *LEAPFROGS))

    def _warm_start(self, chain: NetworkChain, point: Point) -> None:
        """Fit each deep network that stands at its default start. A fit that fails is dropped."""
        small = [name for name in self._fitted if point[name].size <= MOST_FITTED]
        for index, site in enumerate(chain.sites):
            if not isinstance(site, DeepSite):
                continue
            default = starting_point(site.architecture, np.random.default_rng(0)).values()
            if all(map(np.allclose, (point[key] for key in site.keys), default)):
                chain.warm_start(index, fitted := dict(point), small)
                values = [fitted[name] for name in (*site.keys, *small)]
                if np.isfinite(np.concatenate([*values, chain.log_density(fitted)], None)).all():
                    point |= fitted

    def _new_chain(self, point: Point) -> NetworkChain:
        sites = [found.site for found in self.networks]
        inputs = (checked_rows(evaluate(found.output.owner.inputs[0])) for found in self.networks)
        moves = [site.move(X, point) for site, X in zip(sites, inputs, strict=True)]
        tuned = self.adaptation, self.target_accept, self.rng
        return NetworkChain(sites, moves, self._density, *tuned, is_careful=True)

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim whole networks that `Gibbs` will not update, and with them what NUTS would get."""
        if not (has_grad and (choice := being_assigned())):
            return Competence.INCOMPATIBLE
        model, unassigned = choice
        if not any(made_by(rv, WEIGHT_RVS) for rv in unassigned):
            return Competence.INCOMPATIBLE
        free = unassigned - conjugate_variables(model, unassigned)
        ours = [v for s in find_networks(model) if free >= set(s.variables) for v in s.variables]
        if var in ours:
            return Competence.IDEAL
        if not ours or not _cover_all_weights(ours, free) or has_nuts_options():
            return Competence.INCOMPATIBLE
        best = max(_other_methods(), key=lambda method: method._competence(var, has_grad))
        return Competence.IDEAL if best is pm.NUTS and _can_ride(var) else Competence.INCOMPATIBLE


def _other_methods() -> list[Any]:
    return [method for method in STEP_METHODS if method is not NetworkStep]


def _can_ride(variable: Variable) -> bool:
    return variable.dtype.startswith("float") and not made_by(variable, WEIGHT_RVS)


def _cover_all_weights(ours: Collection[Variable], free: Collection[Variable]) -> bool:
    """Say whether no network is left to NUTS, which should then keep the other variables too."""
    return all(rv in ours for rv in free if made_by(rv, WEIGHT_RVS))
