"""Finding the iSHMs in a model's graph, and which of their variables are still conjugate.

PyMC does not check that a step suits a model, so a Potential, a second likelihood or a changed
rate would otherwise be ignored in silence.
"""

from dataclasses import dataclass

import pymc as pm
from pymc.logprob.transforms import LogTransform
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Exp, Identity
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape

from pbdn_pymc.model.distributions import (
    BernoulliPoissonRV,
    HyperGammaRV,
    LogWeightRV,
    RawCoefficientRV,
)
from pbdn_pymc.model.ishm import Coefficients, Rate

KINDS = {
    "beta_raw": RawCoefficientRV,
    "b": HyperGammaRV,
    "log_r": LogWeightRV,
    "gamma0": HyperGammaRV,
    "c0": HyperGammaRV,
}
NEEDS = {"b": "beta_raw", "gamma0": "log_r", "c0": "log_r"}
"""A hyperparameter's conditional holds only if the same sampler also updates this variable."""


@dataclass(frozen=True)
class Site:
    """An iSHM whose rate feeds one observed `BernoulliPoisson`, unchanged."""

    likelihood: Variable
    X: Variable
    parts: dict[str, Variable]  # by role; a random variable, or whatever fixes it
    conjugate: frozenset[str]  # the roles that Gibbs can update

    def roles_among(self, variables: set[Variable]) -> set[str]:
        """Return the roles that a sampler given these random variables can update."""
        roles = {role for role in self.conjugate if self.parts[role] in variables}
        return {role for role in roles if NEEDS.get(role, role) in roles}


def _made_by(variable: Variable, kind: type | tuple[type, ...]) -> bool:
    op = variable.owner.op if variable.owner else None
    return isinstance(op, kind) or isinstance(getattr(op, "scalar_op", None), kind)


def _plain(variable: Variable) -> Variable:
    """Look through the copies that name a Deterministic or state a shape."""
    while _made_by(variable, (Identity, TypeCastingOp, SpecifyShape)):
        variable = variable.owner.inputs[0]
    return variable


def _is_fixed(variable: Variable) -> bool:
    return not any(isinstance(each.type, RandomType) for each in ancestors([variable]))


def _is_readable(model: pm.Model, variable: Variable) -> bool:
    """Say whether a step can get the value from the point or, once a chain, from the data."""
    if variable in model.free_RVs:
        return isinstance(model.rvs_to_transforms[variable], LogTransform | None)
    return _is_fixed(model.rvs_to_values.get(variable, variable))


def _dependants(model: pm.Model) -> dict[Variable, set[Variable]]:
    """Map each random variable to the terms of the log-density that read it."""
    blockers = model.basic_RVs
    terms = {rv: rv.owner.inputs for rv in blockers} | {each: [each] for each in model.potentials}
    readers: dict[Variable, set[Variable]] = {rv: set() for rv in blockers}
    for term, inputs in terms.items():
        for parent in set(ancestors(inputs, blockers=blockers)) & readers.keys():
            readers[parent].add(term)
    return readers


def _site(model: pm.Model, y: Variable, readers: dict[Variable, set[Variable]]) -> Site | None:
    rate = _plain(y.owner.inputs[2])
    if not _made_by(rate, Rate) or y.ndim != 1:
        return None
    X, r, beta = map(_plain, rate.owner.inputs)
    if not (_made_by(r, Exp) and _made_by(beta, Coefficients) and _is_fixed(X)):
        return None
    log_r, beta_raw, b = map(_plain, [*r.owner.inputs, *beta.owner.inputs])
    parts = {"beta_raw": beta_raw, "b": b, "log_r": log_r}
    if _made_by(log_r, LogWeightRV):
        parts["gamma0"], parts["c0"] = map(_plain, log_r.owner.inputs[2:4])
    if not all(_is_readable(model, each) for each in [y, *parts.values()]):
        return None
    conjugate = frozenset(
        role
        for role, part in parts.items()
        if part in model.free_RVs
        and _made_by(part, KINDS[role])
        and list(parts.values()).count(part) == 1
        and readers[part] == {log_r if role in ("gamma0", "c0") else y}
    )
    return Site(y, X, parts, conjugate)


def find_sites(model: pm.Model) -> list[Site]:
    """Return the model's iSHMs that have the conjugate form."""
    readers = _dependants(model)
    likelihoods = [y for y in model.observed_RVs if _made_by(y, BernoulliPoissonRV)]
    return [site for y in likelihoods if (site := _site(model, y, readers))]
