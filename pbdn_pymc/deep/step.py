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
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.graphs import evaluate, made_by, sources
from pbdn_pymc.backend.pymc_internals import (
    Point,
    ShowsProgress,
    acceptance_target,
    being_assigned,
    merge_divergences,
)
from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.backend.variables import OwnRV
from pbdn_pymc.deep.chain import NetworkChain
from pbdn_pymc.deep.density import model_density
from pbdn_pymc.deep.move import Tuning
from pbdn_pymc.deep.ridge import Line, Ridge, directions_in
from pbdn_pymc.deep.sites import NETWORK_RVS, DeepSite, find_networks
from pbdn_pymc.deep.warm_start import starting_point
from pbdn_pymc.ishm.conjugacy import conjugate_variables
from pbdn_pymc.numerics.pace import Pace, watched
from pbdn_pymc.options import check_count
from pbdn_pymc.tables.matrices import checked_rows

TARGET_ACCEPT = 0.8
TRAJECTORIES, DRAWS_APART = (1, 12), 5.0
"""Four default chains have 400 effective draws if those are 10 apart. Warm-up is too short to
show the slowest movements, so it aims at half of that."""

MOST_FITTED = 16
"""The warm start also fits the user's variables up to this size, whichever step owns them."""

RIDGES_EVERY = 20
"""Warm-up looks for ridges once in so many draws."""


@dataclass_state
class _State(StepMethodState):
    tune: bool
    tunings: list[Tuning]
    pace: Pace
    lines: dict[int, list[Line]]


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

    Warm-up starts a `pbdn` from a fit by Adam, unless you gave it `initvals`. Where your own
    variables trade off with its intercept or its linear part, the step moves both together.

    Parameters
    ----------
    vars : list of variables, optional
        By default, the weights and scales of every network in the model. Any continuous scalar
        that you add, such as a noise scale, is updated by slice sampling. That is far cheaper than
        NUTS, which would compute the network again at each of its steps.
    leapfrogs : int, default 48
        Steps in a trajectory.
    trajectories : int, optional
        Trajectories for each recorded draw. By default warm-up chooses from 1 to 12, by how slowly
        the outputs move.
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
        networks = find_networks(model)
        if vars is None:
            vars = [variable for found in networks for variable in found.variables]
        wanted = {model.values_to_rvs[each] for each in get_value_vars_from_user_vars(vars, model)}
        self.networks = [found for found in networks if wanted >= set(found.variables)]
        others = wanted.difference(*(found.variables for found in self.networks))
        # The density leaves out the networks' priors, so it cannot move what those read.
        given = sources(each for found in self.networks for each in found.given)
        movable = [rv for rv in model.free_RVs if rv.dtype.startswith("float") and rv not in given]
        refused = sorted(rv.name for rv in others if rv.ndim or rv not in movable)
        if refused or not self.networks:
            raise ValueError(
                f"NetworkStep cannot update {', '.join(refused) or 'anything here'}. It updates "
                "all the weights and scales of a pbdn or an iSHM together, if its inputs are fixed "
                "and the model reads only its output. A bare pm.sample() finds another sampler."
            )
        self.vars = [model.rvs_to_values[rv] for rv in model.free_RVs if rv in wanted]
        self._scalars = [model.rvs_to_values[rv].name for rv in model.free_RVs if rv in others]
        self._users = [model.rvs_to_values[rv].name for rv in movable if not made_by(rv, OwnRV)]
        # The warm start leaves priors' parameters alone: beside effects that start at 0, a spread
        # would shrink without end.
        priors = set(ancestors([each for rv in model.free_RVs for each in rv.owner.inputs]))
        self._priors = {model.rvs_to_values[rv].name for rv in model.free_RVs if rv in priors}
        self._model, self._density = model, model_density(model, self.networks)
        merge_divergences("network_accept")
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, so that the next one reads the data and tunes afresh."""
        super().setup_chain(np.random.default_rng(rng), tune, draws)
        self.tune, self._draws_left = True, draws
        self.tunings = [Tuning() for _ in self.networks]
        least, most = (self.trajectories,) * 2 if self.trajectories else TRAJECTORIES
        self.pace = Pace(least, most, DRAWS_APART, tune)
        self.lines: dict[int, list[Line]] = {}
        self.chain: NetworkChain | None = None

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Return the next point, and its statistics."""
        point = {name: np.asarray(value) for name, value in point.items()}
        chain = self.chain = self.chain or self._new_chain(point)
        chain.tunings, chain.rng = self.tunings, self.rng  # PyMC may restore them from a state
        if chain.learns and not self.tune:
            chain.stop_learning()
        self._draws_left -= not self.tune
        return point, [on_one_thread(self._advance, chain, point)]

    def _advance(self, chain: NetworkChain, point: Point) -> dict[str, Any]:
        trajectories = self.pace.next_draw()
        if self.tune and self.pace.tune and self.pace.drawn == 1:
            self._warm_start(chain, point)

        def after_each(point: Point) -> None:
            for index, lines in self.lines.items():
                for line in lines:
                    self._ridges[index].follow(line, point, self.rng)
            if self.tune and self.pace.is_watching:
                outputs = [move.outputs[watched(len(move.outputs))] for move in chain.moves]
                self.pace.series.append(np.concatenate(outputs, axis=None).tolist())

        is_last = not self.tune and not self._draws_left
        stats = chain.advance(point, self.leapfrogs, trajectories, is_last, after_each)
        if self.tune and self._directions and self.pace.drawn % RIDGES_EVERY == 1:
            with np.errstate(all="ignore"):
                self.lines = {at: r.find(point, self._directions) for at, r in self._ridges.items()}
        return stats

    def _warm_start(self, chain: NetworkChain, point: Point) -> None:
        """Fit each deep network that stands at its default start. A fit that fails is dropped."""
        free = (name for name in self._users if name not in self._priors)
        small = [name for name in free if point[name].size <= MOST_FITTED]
        for index, ridge in self._ridges.items():
            default = starting_point(ridge.site.architecture, np.random.default_rng(0)).values()
            if all(map(np.allclose, (point[key] for key in ridge.site.keys), default)):
                chain.warm_start(index, fitted := dict(point), small)
                values = [fitted[name] for name in (*ridge.site.keys, *small)]
                if np.isfinite(np.concatenate([*values, chain.log_density(fitted)], None)).all():
                    point |= fitted

    def _new_chain(self, point: Point) -> NetworkChain:
        sites = [found.site for found in self.networks]
        inputs = (checked_rows(evaluate(found.output.owner.inputs[0])) for found in self.networks)
        moves = [site.move(X, point) for site, X in zip(sites, inputs, strict=True)]
        self._directions = directions_in(self._model, self._users, point)
        self._ridges = {
            index: Ridge(site, index, moves, self._density)
            for index, site in enumerate(sites)
            if isinstance(site, DeepSite)
        }
        return NetworkChain(
            sites, moves, self._density, self._scalars, self.target_accept, self.rng, backs_off=True
        )

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the variables of whole networks, except those that `Gibbs` will update."""
        if not (has_grad and made_by(var, NETWORK_RVS) and (choice := being_assigned())):
            return Competence.INCOMPATIBLE
        model, unassigned = choice
        free = unassigned - conjugate_variables(model, unassigned)
        ours = any(var in s.variables and free >= set(s.variables) for s in find_networks(model))
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE
