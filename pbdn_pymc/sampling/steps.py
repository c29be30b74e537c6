"""PyMC step methods for the iSHM."""

import logging
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods import BlockedStep, CompoundStep
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable
from rich.progress import TextColumn
from rich.table import Column

from pbdn_pymc.model.ishm import ishm as ishm
from pbdn_pymc.model.ishm import ishm_model as ishm_model
from pbdn_pymc.sampling.binding import Binding, Point
from pbdn_pymc.sampling.conjugacy import KINDS, NEEDS, Site, find_sites
from pbdn_pymc.sampling.sweeps import CountsSweep, FirstEventSweep

_log = logging.getLogger("pymc")

LEAPFROGS = 6

type Claims = list[tuple[Site, set[str]]]


@dataclass_state
class _State(StepMethodState):
    tune: bool


def _claim(
    model: pm.Model, variables: Sequence[Variable] | None, roles: Sequence[str]
) -> tuple[Claims, list[Variable]]:
    """Split the variables (by default, all that play these roles) into ours and the refused."""
    if variables is None:
        wanted = [
            rv
            for rv in model.free_RVs
            if any(
                isinstance(rv.owner.op, KINDS[role]) and rv.name.split("::")[-1] == role
                for role in roles
            )
        ]
    else:
        values = get_value_vars_from_user_vars(variables, model)
        wanted = [model.values_to_rvs[value] for value in values]
    claims = [(site, site.roles_among(set(wanted)) & set(roles)) for site in find_sites(model)]
    ours = {site.parts[role] for site, claimed in claims for role in claimed}
    return [claim for claim in claims if claim[1]], [rv for rv in wanted if rv not in ours]


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}; got {value!r}.")


class _IshmStep(BlockedStep):
    """Updates the given roles of every iSHM in a model."""

    roles: tuple[str, ...]
    stats_dtypes_shapes: dict[str, tuple] = {"active_hyperplanes": (np.int64, [])}
    default_tune_steps = 500
    _state_class = _State
    sweeps = 1

    def __init__(
        self, vars: Sequence[Variable] | None = None, *, model: Any = None, rng: Any = None
    ) -> None:
        self.model = pm.modelcontext(model).root
        self.claims, refused = _claim(self.model, vars, self.roles)
        if refused:
            raise ValueError(
                f"{type(self).__name__} cannot update {', '.join(rv.name for rv in refused)}. "
                f"It updates {', '.join(self.roles)} of an iSHM on fixed inputs whose rate feeds "
                "exactly one observed BernoulliPoisson, unchanged; b only with beta_raw, and "
                "gamma0 and c0 only with log_r. A bare pm.sample() gives the rest to NUTS."
            )
        if not self.claims:
            raise ValueError(f"The model has no iSHM variable for {type(self).__name__} to update.")
        ours = {site.parts[role] for site, roles in self.claims for role in roles}
        self.vars = [self.model.rvs_to_values[rv] for rv in self.model.free_RVs if rv in ours]
        self.tune = True
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, so that the next step reads the data afresh."""
        super().setup_chain(np.random.default_rng(rng), tune, draws)
        self._running: list[FirstEventSweep | CountsSweep] = []

    def _start(self, binding: Binding) -> FirstEventSweep | CountsSweep:
        return FirstEventSweep(binding, self.rng, leapfrogs=0)

    def step(self, point: Point) -> tuple[Point, list[dict[str, int]]]:
        """Return the next point, and the number of hyperplanes that had events."""
        point, active = dict(point), 0
        for index, (site, roles) in enumerate(self.claims):
            if index < len(self._running):
                self._running[index].binding.read(point)
            else:
                binding = Binding(self.model, site, roles)
                binding.read(point)
                self._running.append(self._start(binding))
            sweep = self._running[index]
            active += [sweep.run(self.rng, self.tune) for _ in range(self.sweeps)][-1]
            sweep.binding.write(point)
        return point, [{"active_hyperplanes": active}]

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[TextColumn], dict[str, list[int]]]:
        header = Column("Active hyperplanes", ratio=1)
        column = TextColumn("{task.fields[active_hyperplanes]}", table_column=header)
        return [column], {"active_hyperplanes": [0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Callable[[dict], dict]]:
        return (dict,)


class PolyaGammaStep(_IshmStep):
    """Update the hyperplanes, `beta_raw` and `b`, beside any sampler for the rest.

    ::

        with pb.ishm_model(X, y) as model:
            pm.sample(step=[pb.PolyaGammaStep(), pm.NUTS([model.log_r, model.gamma0, model.c0])])
    """

    name = "polya_gamma"
    roles = ("beta_raw", "b")


class CRTStep(_IshmStep):
    """Update the gamma process, `log_r`, `gamma0` and `c0`, beside any sampler for the rest.

    ::

        with pb.ishm_model(X, y) as model:
            pm.sample(step=[pb.CRTStep(), pm.NUTS([model.beta_raw, model.b])])
    """

    name = "crt"
    roles = ("log_r", "gamma0", "c0")


class Gibbs(_IshmStep):
    """The whole sweep, which a bare `pm.sample()` picks.

    ::

        with pb.ishm_model(X, y):
            pm.sample(step=pb.Gibbs(pb.PolyaGammaStep(), pb.CRTStep()))

    Parameters
    ----------
    *steps : step methods
        A `PolyaGammaStep` then a `CRTStep`, the default, are fused and share their latents. Any
        other steps run in the order given, and take none of the options below.
    augmentation : {"first_event", "counts"}
        "counts" is the paper's sweep. It must own every free variable of its iSHMs.
    sweeps : int
        Sweeps for each recorded draw.
    leapfrogs : int
        Length of the Hamiltonian move in the first-event sweep; 0 turns the move off.
    prune_every : int, optional
        With "counts": drop idle hyperplanes this often and floor the precisions, as the paper
        does. Both change the model, so the draws are no longer from its posterior.
    """

    name = "gibbs"
    roles = PolyaGammaStep.roles + CRTStep.roles

    def __new__(cls, *steps: Any, **options: Any) -> Any:
        model = options.pop("model", None)
        if steps and not isinstance(steps[0], BlockedStep | CompoundStep):
            options["vars"], steps = steps[0], ()  # PyMC's own order, used when unpickling
        if steps and tuple(map(type, steps)) != (PolyaGammaStep, CRTStep):
            if options:
                raise ValueError(f"{', '.join(options)} needs a PolyaGammaStep then a CRTStep.")
            return CompoundStep(steps)
        model = pm.modelcontext(steps[0].model if steps else model)
        if "initial_point" in options:  # only PyMC's automatic assignment passes this
            _, refused = _claim(model, options["vars"], cls.roles)
            if refused:
                return cls._beside_nuts(model, refused, **options)
        return super().__new__(cls, model=model)

    @classmethod
    def _beside_nuts(
        cls,
        model: pm.Model,
        refused: list[Variable],
        vars: list[Variable],
        initial_point: Point,
        compile_kwargs: Any = None,
        **options: Any,
    ) -> CompoundStep:
        names = ", ".join(rv.name for rv in refused)
        if any("Minibatch" in type(y.owner.op).__name__ for y in model.observed_RVs):
            raise ValueError(f"No step can sample {names} from mini-batches; use pm.fit.")
        _log.info(f"Not conjugate in this model, so left to NUTS: {names}")
        nuts = pm.NUTS(
            refused, model=model, initial_point=initial_point, compile_kwargs=compile_kwargs
        )
        ours = [value for value in vars if value not in nuts.vars]
        return CompoundStep([cls(vars=ours, model=model, **options), nuts] if ours else [nuts])

    def __init__(
        self,
        *steps: Any,
        augmentation: str = "first_event",
        sweeps: int = 2,
        leapfrogs: int = LEAPFROGS,
        prune_every: int | None = None,
        vars: Sequence[Variable] | None = None,
        model: Any = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: Any = None,
    ) -> None:
        if augmentation not in ("first_event", "counts"):
            raise ValueError(f"augmentation is 'first_event' or 'counts'; got {augmentation!r}.")
        _check_count("sweeps", sweeps, 1)
        _check_count("leapfrogs", leapfrogs, 0)
        if prune_every is not None:
            _check_count("prune_every", prune_every, 1)
            if augmentation != "counts":
                raise ValueError("prune_every needs augmentation='counts'.")
        self.augmentation, self.sweeps = augmentation, sweeps
        self.leapfrogs, self.prune_every = int(leapfrogs), prune_every
        if steps and isinstance(steps[0], BlockedStep):
            vars, model = [value for step in steps for value in step.vars], steps[0].model
        super().__init__(steps[0] if steps and vars is None else vars, model=model, rng=rng)
        if augmentation == "counts":
            self._check_sole_owner()

    def _check_sole_owner(self) -> None:
        for site, roles in self.claims:
            for role in ("log_r", "beta_raw", *site.parts):
                part = site.parts[role]
                if role not in roles and (part in self.model.free_RVs or role in NEEDS.values()):
                    raise ValueError(
                        f"The counts sweep must update {part.name or role} itself, because its "
                        "counts depend on it. Use augmentation='first_event'."
                    )

    def _start(self, binding: Binding) -> FirstEventSweep | CountsSweep:
        if self.augmentation == "counts":
            return CountsSweep(binding, self.rng, self.prune_every)
        return FirstEventSweep(binding, self.rng, self.leapfrogs)

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        ours = isinstance(var.owner.op, tuple(KINDS.values()))
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE
