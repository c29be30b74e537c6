"""PyMC step methods for the iSHM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods import BlockedStep, CompoundStep
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable

from pbdn_pymc.backend.graphs import made_by
from pbdn_pymc.backend.pymc_internals import Point, ShowsProgress, acceptance_target, being_assigned
from pbdn_pymc.ishm.binding import Binding
from pbdn_pymc.ishm.conjugacy import KINDS, NEEDS, Site, conjugate_variables, find_sites
from pbdn_pymc.ishm.kernels.likelihood import BINARY
from pbdn_pymc.ishm.ridge import FIRST_STEP, Ridge
from pbdn_pymc.ishm.sweeps import CountsSweep, FirstEventSweep, Sweep
from pbdn_pymc.numerics.pace import Pace, watched
from pbdn_pymc.options import check_choice, check_count

TARGET_ACCEPT = 0.7

SWEEPS, DRAWS_APART = (2, 24), 0.5
"""Hyperplanes are born and die too seldom for warm-up to measure, so it aims well beyond need."""

CHEAP_SWEEPS, ROWS_A_DRAW = 10, 4000
"""Another sampler's draw of the factor costs about as much as sweeping ROWS_A_DRAW rows. Beside
one, a small table gets at least that many rows' worth of sweeps, up to CHEAP_SWEEPS."""


@dataclass_state
class _GibbsState(StepMethodState):
    tune: bool
    running: list[Sweep]
    paces: list[Pace]


def _claim(
    model: pm.Model, variables: Sequence[Variable] | None, roles: Sequence[str]
) -> tuple[list[tuple[Site, set[str]]], list[Variable]]:
    """Split the variables (by default, all that play these roles) into ours and the refused."""
    if variables is None:
        wanted = [
            rv
            for rv in model.free_RVs
            if any(made_by(rv, KINDS[role]) and rv.name.split("::")[-1] == role for role in roles)
        ]
    else:
        values = get_value_vars_from_user_vars(variables, model)
        wanted = [model.values_to_rvs[value] for value in values]
    claims = [(site, site.roles_among(set(wanted)) & set(roles)) for site in find_sites(model)]
    ours = {site.parts[role] for site, claimed in claims for role in claimed}
    return [claim for claim in claims if claim[1]], [rv for rv in wanted if rv not in ours]


class _IshmStep(ShowsProgress, BlockedStep):
    """Updates the given roles of every iSHM in a model."""

    roles: tuple[str, ...]
    stats_dtypes_shapes: dict[str, tuple] = {"active_hyperplanes": (np.int64, [])}
    shown_stats = {"active_hyperplanes": "Active hyperplanes"}
    default_tune_steps = 500
    _state_class = _GibbsState
    augmentation, leapfrogs, target_accept = "first_event", 0, TARGET_ACCEPT
    sweeps: int | None = 1
    prune_every: int | None = None

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        model: Any = None,
        rng: Any = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.model = pm.modelcontext(model).root
        self.claims, refused = _claim(self.model, vars, self.roles)
        if refused:
            raise ValueError(
                f"{type(self).__name__} cannot update {', '.join(rv.name for rv in refused)}. "
                f"It updates {', '.join(self.roles)} of an iSHM on fixed inputs whose rate, times "
                "a positive factor, feeds exactly one observed BernoulliPoisson, Poisson or "
                "NegativeBinomial. It updates b only with beta_raw, and gamma0 and c0 only with "
                "log_r. A bare pm.sample() finds another sampler for the rest."
            )
        if not self.claims:
            raise ValueError(f"The model has no iSHM variable for {type(self).__name__} to update.")
        ours = {site.parts[role] for site, roles in self.claims for role in roles}
        self.vars = [self.model.rvs_to_values[rv] for rv in self.model.free_RVs if rv in ours]
        self._ridges = [
            Ridge(self.model, site, roles, **compile_kwargs or {}) if site.varies else None
            for site, roles in self.claims
        ]
        if not all(site.is_plain for site, _ in self.claims):
            self.stats_dtypes_shapes = self.stats_dtypes_shapes | {"observed_logp": (float, [])}
            self.stats_dtypes: list[dict] = [self.stats_dtypes[0] | {"observed_logp": float}]
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, so that the next one reads the data and tunes afresh."""
        super().setup_chain(np.random.default_rng(rng), tune, draws)
        self.tune = True
        self.running: list[Sweep] = []
        self.paces = [Pace(*SWEEPS, DRAWS_APART, tune) for _ in self.claims]
        self._bindings: list[Binding] = []

    def _start(self, on: Binding, ridge: Ridge | None, point: Point) -> Sweep:
        if self.augmentation == "counts":
            return CountsSweep.start(on, point, self.prune_every)
        sweep = FirstEventSweep.start(on, point, self.rng, self.leapfrogs, self.target_accept)
        sweep.ridge_steps = np.full(len(ridge.directions) if ridge else 0, FIRST_STEP)
        return sweep

    def _sweep(self, sweep: Sweep, on: Binding, pace: Pace, is_shared: bool) -> int:
        """Make one draw's sweeps, and return the number of active hyperplanes."""
        n_rows = on.design.columns.shape[1]
        cheap = min(ROWS_A_DRAW // max(n_rows, 1), CHEAP_SWEEPS) if is_shared else 0
        for _ in range(self.sweeps or max(pace.next_draw(), cheap)):
            active = sweep.run(on, self.rng, self.tune)
            if self.tune and pace.is_watching:
                rates = np.exp(sweep.chain.log_r) @ sweep.chain.soft[:, watched(n_rows)]
                pace.series.append(np.sqrt(rates).tolist())
        return active

    def step(self, point: Point) -> tuple[Point, list[dict[str, float]]]:
        """Return the next point, and its statistics."""
        point, active, fits = {name: np.asarray(value) for name, value in point.items()}, 0, {}
        if not self._bindings:
            copies = self.augmentation == "counts"
            self._bindings = [Binding(self.model, *claim, point, copies) for claim in self.claims]
        for index, (on, ridge) in enumerate(zip(self._bindings, self._ridges, strict=True)):
            if index == len(self.running):
                self.running.append(self._start(on, ridge, point))
                self.running[index].write(on, point)
            sweep = self.running[index]
            if ridge:
                on.set_factor(*ridge.run(point, sweep.ridge_steps, self.rng, self.tune))
            sweep.read(on, point)
            active += self._sweep(sweep, on, self.paces[index], ridge is not None)
            sweep.write(on, point)
            if "observed_logp" in self.stats_dtypes_shapes:
                fits[on.name] = on.log_likelihood(sweep.chain)
        fit = {"observed_logp": sum(fits.values())} if fits else {}
        return point, [{"active_hyperplanes": active} | fit]


class PolyaGammaStep(_IshmStep):
    """Update the hyperplanes, `beta_raw` and `b`, beside any sampler for the rest.

    ::

        with pb.ishm_model(X, y) as model:
            pm.sample(step=[pb.PolyaGammaStep(), pm.NUTS([model.log_r, model.gamma0, model.c0])])

    Parameters
    ----------
    vars : list of variables, optional
        By default, `beta_raw` and `b` of every iSHM in the model.
    model, rng, compile_kwargs
        As for any PyMC step method.
    """

    name = "polya_gamma"
    roles = ("beta_raw", "b")


class CRTStep(_IshmStep):
    """Update the gamma process, `log_r`, `gamma0` and `c0`, beside any sampler for the rest.

    ::

        with pb.ishm_model(X, y) as model:
            pm.sample(step=[pb.CRTStep(), pm.NUTS([model.beta_raw, model.b])])

    Parameters
    ----------
    vars : list of variables, optional
        By default, `log_r`, `gamma0` and `c0` of every iSHM in the model.
    model, rng, compile_kwargs
        As for any PyMC step method.
    """

    name = "crt"
    roles = ("log_r", "gamma0", "c0")


class Gibbs(_IshmStep):
    """The whole sweep, which a bare `pm.sample()` picks.

    ::

        with pb.ishm_model(X, y):
            pm.sample(step=pb.Gibbs(pb.PolyaGammaStep(), pb.CRTStep()))

    Each draw has the statistic "active_hyperplanes". Unless the likelihood is a plain
    `BernoulliPoisson` of the rate, it also has "observed_logp", the log-likelihood after the sweep.

    Parameters
    ----------
    *steps : step methods
        A `PolyaGammaStep` then a `CRTStep`, the default, are fused and share their latents. Any
        other steps run in the order given, and take none of the options below.
    augmentation : {"first_event", "counts"}, default "first_event"
        "counts" is the paper's sweep. It needs a `BernoulliPoisson` with a fixed factor, and must
        own every free variable of its iSHMs.
    sweeps : int, optional
        Sweeps for each recorded draw. By default warm-up chooses from 2 to 24, by how slowly the
        rates move.
    leapfrogs : int, default 6
        Length of the Hamiltonian move in the first-event sweep. 0 turns the move off.
    target_accept : float, optional
        The acceptance rate that the Hamiltonian move is tuned to. The default is 0.7, or the
        `target_accept` of `pm.sample` if no variable goes to NUTS.
    prune_every : int, optional
        With "counts": drop idle hyperplanes this often and floor the precisions, as the paper
        does. Both change the model, so the draws are no longer from its posterior.
    vars : list of variables, optional
        By default, the variables of every iSHM in the model.
    model, rng, initial_point, compile_kwargs
        As for any PyMC step method.
    """

    name = "gibbs"
    roles = PolyaGammaStep.roles + CRTStep.roles

    def __new__(cls, *steps: Any, **options: Any) -> Any:
        model = options.pop("model", None)
        if steps and not isinstance(steps[0], BlockedStep | CompoundStep):
            steps = ()  # a list of variables, which is how PyMC calls and unpickles a step
        if steps and tuple(map(type, steps)) != (PolyaGammaStep, CRTStep):
            if options:
                raise ValueError(f"{', '.join(options)} needs a PolyaGammaStep then a CRTStep.")
            return CompoundStep(steps)
        return super().__new__(cls, model=steps[0].model if steps else model)

    def __init__(
        self,
        *steps: Any,
        augmentation: str = "first_event",
        sweeps: int | None = None,
        leapfrogs: int = 6,
        target_accept: float | None = None,
        prune_every: int | None = None,
        vars: Sequence[Variable] | None = None,
        model: Any = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.target_accept = acceptance_target(target_accept, TARGET_ACCEPT)
        check_choice("augmentation", augmentation, ("first_event", "counts"))
        if sweeps is not None:
            sweeps = check_count("sweeps", sweeps)
        leapfrogs = check_count("leapfrogs", leapfrogs, 0)
        if prune_every is not None:
            prune_every = check_count("prune_every", prune_every)
            if augmentation != "counts":
                raise ValueError("prune_every needs augmentation='counts'.")
        self.augmentation, self.sweeps = augmentation, sweeps
        self.leapfrogs, self.prune_every = leapfrogs, prune_every
        if steps and isinstance(steps[0], BlockedStep):
            vars, model = [value for step in steps for value in step.vars], steps[0].model
        vars = steps[0] if steps and vars is None else vars
        super().__init__(vars, model=model, rng=rng, compile_kwargs=compile_kwargs)
        if augmentation == "counts":
            self._check_counts_apply()

    def _check_counts_apply(self) -> None:
        for site, roles in self.claims:
            if site.varies or site.likelihood.family != BINARY:
                raise ValueError(
                    "The counts sweep needs a BernoulliPoisson whose factor is data. "
                    "Use augmentation='first_event'."
                )
            for role in ("log_r", "beta_raw", *site.parts):
                part = site.parts[role]
                if role not in roles and (part in self.model.free_RVs or role in NEEDS.values()):
                    raise ValueError(
                        f"The counts sweep must update {part.name or role} itself, because its "
                        "counts depend on it. Use augmentation='first_event'."
                    )

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim a variable only if it is conjugate, so that PyMC sets up a sampler for others."""
        if not made_by(var, tuple(KINDS.values())) or not (choice := being_assigned()):
            return Competence.INCOMPATIBLE
        model, unassigned = choice
        if any(made_by(y, MinibatchRandomVariable) for y in model.observed_RVs):
            raise ValueError(f"No step can sample {var.name} from mini-batches; use pm.fit.")
        ours = var in conjugate_variables(model, unassigned)
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE
