"""The PyMC step method for softplus networks under any differentiable likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods import BlockedStep
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from pbdn_pymc.model.hyperplanes import checked_rows
from pbdn_pymc.options import check_count
from pbdn_pymc.sampling.binding import evaluate
from pbdn_pymc.sampling.conjugacy import conjugate_variables
from pbdn_pymc.sampling.linearity import made_by
from pbdn_pymc.sampling.network_density import Density
from pbdn_pymc.sampling.network_move import Attempt, NetworkMove, Tuning
from pbdn_pymc.sampling.network_sites import NETWORK_RVS, find_networks
from pbdn_pymc.sampling.pymc_internals import (
    Point,
    ShowsProgress,
    acceptance_target,
    being_assigned,
    merge_divergences,
)
from pbdn_pymc.sampling.slicing import slice_sample
from pbdn_pymc.sampling.stuck import Watch
from pbdn_pymc.threads import on_one_thread

TARGET_ACCEPT = 0.8
UNITS_PER_TRAJECTORY, TRAJECTORIES = 7, (2, 6)


@dataclass_state
class _State(StepMethodState):
    tune: bool
    tunings: list[Tuning]


class NetworkStep(ShowsProgress, BlockedStep):
    """Update whole networks by Hamiltonian moves, under the likelihood that the model declares.

    ::

        with pm.Model():
            f = pb.pbdn("f", X)
            sigma = pm.HalfNormal("sigma")
            pm.Normal("y", f, sigma, observed=y)
            pm.sample(step=[pb.NetworkStep(leapfrogs=32), pm.NUTS([sigma])])

    A bare `pm.sample()` picks it for a `pbdn`, and for an iSHM that `Gibbs` cannot update. Each
    draw has the statistics "active_units", "network_accept", "network_step_size" and "diverging".
    A chain that accepts no move of a network raises `pymc.exceptions.SamplingError`.

    Parameters
    ----------
    vars : list of variables, optional
        By default, the weights and scales of every network in the model. Any continuous scalar
        that you add, such as a noise scale, is updated by slice sampling. That is far cheaper than
        NUTS, which would compute the network again at each of its steps.
    leapfrogs : int, default 48
        Steps in a trajectory.
    trajectories : int, optional
        Trajectories for each recorded draw. By default warm-up chooses from 2 to 6: a network with
        more active units mixes more slowly, and gets more.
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
        leapfrogs: int = 48,
        trajectories: int | None = None,
        target_accept: float | None = None,
        model: Any = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.target_accept = acceptance_target(target_accept, TARGET_ACCEPT)
        if trajectories is not None:
            trajectories = check_count("trajectories", trajectories)
        self.leapfrogs, self.trajectories = check_count("leapfrogs", leapfrogs), trajectories
        model = pm.modelcontext(model).root
        self.sites = find_networks(model)
        if vars is None:
            vars = [variable for site in self.sites for variable in site.variables]
        wanted = {model.values_to_rvs[each] for each in get_value_vars_from_user_vars(vars, model)}
        self.sites = [site for site in self.sites if wanted >= set(site.variables)]
        others = wanted.difference(*(site.variables for site in self.sites))
        refused = sorted(rv.name for rv in others if rv.ndim or not rv.dtype.startswith("float"))
        if refused or not self.sites:
            raise ValueError(
                f"NetworkStep cannot update {', '.join(refused) or 'anything here'}. It updates "
                "all the weights and scales of a pbdn or an iSHM together, if its inputs are fixed "
                "and the model reads only its output. A bare pm.sample() finds another sampler."
            )
        self.vars = [model.rvs_to_values[rv] for rv in model.free_RVs if rv in wanted]
        self._scalars = [model.rvs_to_values[rv].name for rv in model.free_RVs if rv in others]
        self._density = Density(model, self.sites)
        merge_divergences("network_accept")
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, so that the next one reads the data and tunes afresh."""
        super().setup_chain(np.random.default_rng(rng), tune, draws)
        self.tune = True
        self.tunings = [Tuning() for _ in self.sites]
        self._moves: list[NetworkMove] = []
        self._written: list[bytes] = []
        self._watches = [Watch(site.variables[1].name) for site in self.sites]
        self._draws_left = draws

    def stop_tuning(self) -> None:
        """End the warm-up. The moves that it accepted do not show that the draws will move."""
        super().stop_tuning()
        self._watches = [Watch(watch.name) for watch in self._watches]

    def step(self, point: Point) -> tuple[Point, list[dict[str, float]]]:
        """Return the next point, and its statistics."""
        point = {name: np.asarray(value) for name, value in point.items()}
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            attempts = on_one_thread(self._update, point)
        stats = {
            "active_units": sum(move.active for move in self._moves),
            "network_accept": float(np.mean([each.acceptance for each in attempts])),
            "network_step_size": min(tuning.step for tuning in self.tunings),
            "diverging": any(each.diverged for each in attempts),
        }
        return point, [stats]

    def _update(self, point: Point) -> list[Attempt]:
        if not self._moves:
            inputs = (checked_rows(evaluate(site.output.owner.inputs[0])) for site in self.sites)
            self._moves = [site.move(X, point) for site, X in zip(self.sites, inputs, strict=True)]
        if self._fingerprint(point) != self._written:
            for index, (site, move) in enumerate(zip(self.sites, self._moves, strict=True)):
                # The outputs do not depend on what `read` draws.
                given = self._density.given(index, point)
                move.evaluate(site.read(point, given, np.random.default_rng(0)))
        attempts = []
        self._draws_left -= not self.tune
        wanted = max(tuning.active for tuning in self.tunings) / UNITS_PER_TRAJECTORY
        for _ in range(self.trajectories or round(np.clip(wanted, *TRAJECTORIES))):
            attempts += [self._move(index, point) for index in range(len(self.sites))]
            for name in self._scalars:
                self._slice(name, point)
        self._written = self._fingerprint(point)
        outputs, ending = (
            [move.outputs for move in self._moves],
            not self.tune and not self._draws_left,
        )
        for index, watch in enumerate(self._watches):
            if not watch.moved:
                watch.check(self._density.of(index, point, outputs), outputs[index], ending)
        return attempts

    def _fingerprint(self, point: Point) -> list[bytes]:
        return [point[key].tobytes() for site in self.sites for key in site.keys]

    def _move(self, index: int, point: Point) -> Attempt:
        site, move, tuning = self.sites[index], self._moves[index], self.tunings[index]
        likelihood = self._density.of(index, point, [each.outputs for each in self._moves])
        state = site.read(point, self._density.given(index, point), self.rng)
        if not self.tune:
            tuning.step = min(tuning.step, tuning.smoothed_step)
        leapfrogs = self.leapfrogs
        if self.tune:  # the metric knows little until the fit is fair, so the first ones are short
            leapfrogs = min(leapfrogs, 4 + 2 * tuning.age)
        state, attempt = move.run(state, likelihood, tuning, leapfrogs, self.rng)
        self._watches[index].note(attempt)
        if self.tune:
            move.learn(tuning, likelihood, attempt.acceptance - self.target_accept)
        for key, value in zip(site.keys, site.values(state), strict=True):
            point[key] = value.astype(point[key].dtype)
        return attempt

    def _slice(self, name: str, point: Point) -> None:
        outputs, dtype = [move.outputs for move in self._moves], point[name].dtype

        def density(value: float) -> float:
            return self._density.value(point | {name: np.array(value, dtype)}, outputs)

        point[name] = np.array(slice_sample(density, point[name].item(), self.rng), dtype)

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the variables of whole networks, except those that `Gibbs` will update."""
        if not (has_grad and made_by(var, NETWORK_RVS) and (choice := being_assigned())):
            return Competence.INCOMPATIBLE
        model, unassigned = choice
        free = unassigned - conjugate_variables(model, unassigned)
        ours = any(var in s.variables and free >= set(s.variables) for s in find_networks(model))
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE
