"""Finding the iSHMs in a model's graph, and which of their variables are still conjugate.

PyMC does not check that a step suits a model. Without this analysis, Gibbs would silently ignore
a Potential, a second likelihood or a changed rate.
"""

from dataclasses import dataclass

import pymc as pm
from pymc.logprob.transforms import LogTransform
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.graphs import is_fixed, made_by, plain, sources
from pbdn_pymc.ishm.distributions import HyperGammaRV, LogWeightRV, RawCoefficientRV
from pbdn_pymc.ishm.kernels.likelihood import BINARY
from pbdn_pymc.ishm.linearity import KnownLikelihood, Product, as_product, likelihood_of
from pbdn_pymc.ishm.operators import Rate, parts_of

KINDS = {
    "beta_raw": RawCoefficientRV,
    "b": HyperGammaRV,
    "log_r": LogWeightRV,
    "gamma0": HyperGammaRV,
    "c0": HyperGammaRV,
}
"""The role of each of an iSHM's variables, and the class of its distribution."""

NEEDS = {"b": "beta_raw", "gamma0": "log_r", "c0": "log_r"}
"""A hyperparameter's conditional holds only if the same sampler also updates this variable."""


@dataclass(frozen=True)
class Site:
    """An iSHM whose rate, times a factor, is the mean of one observed variable."""

    observed: Variable
    likelihood: KnownLikelihood
    product: Product
    X: Variable
    parts: dict[str, Variable]  # by role: a random variable, or whatever fixes it
    conjugate: frozenset[str]  # the roles that Gibbs can update

    def roles_among(self, variables: set[Variable]) -> set[str]:
        """Return the roles that a sampler given these random variables can update."""
        roles = {role for role in self.conjugate if self.parts[role] in variables}
        return {role for role in roles if NEEDS.get(role, role) in roles}

    @property
    def is_plain(self) -> bool:
        """Whether the rate itself feeds a `BernoulliPoisson` without weights."""
        weights = plain(self.likelihood.weights)
        unweighted = isinstance(weights, Constant) and (weights.data == 1).all()
        return self.likelihood.family == BINARY and self.product.rows is None and unweighted

    @property
    def varies(self) -> bool:
        """Whether the factor or the dispersion depends on other random variables."""
        return not (is_fixed(self.product.factor) and is_fixed(self.likelihood.dispersion))


def readers_of(model: pm.Model) -> dict[Variable, set[Variable]]:
    """Map each random variable to the variables and potentials whose log-density reads it."""
    terms = {rv: rv.owner.inputs for rv in model.basic_RVs}
    terms |= {each: [each] for each in model.potentials}
    readers: dict[Variable, set[Variable]] = {rv: set() for rv in model.basic_RVs}
    for term, inputs in terms.items():
        for parent in set(ancestors(inputs, blockers=model.basic_RVs)) & readers.keys():
            readers[parent].add(term)
    return readers


def _is_readable(model: pm.Model, variable: Variable) -> bool:
    """Say whether a step can get the value, either from the point or from the data."""
    if variable in model.free_RVs:
        return isinstance(model.rvs_to_transforms[variable], LogTransform | None)
    return is_fixed(model.rvs_to_values.get(variable, variable))


def _site(
    model: pm.Model,
    y: Variable,
    likelihood: KnownLikelihood,
    rate: Variable,
    readers: dict[Variable, set[Variable]],
) -> Site | None:
    if (parts := parts_of(rate)) is None:
        return None
    X, log_r = plain(rate.owner.inputs[0]), parts["log_r"]
    product = as_product(likelihood.mean, rate, X.shape[0])
    if product is None or not all(_is_readable(model, each) for each in [y, *parts.values()]):
        return None
    read_beside_rate = sources([product.factor, likelihood.dispersion])
    conjugate = frozenset(
        role
        for role, part in parts.items()
        if part in model.free_RVs
        and made_by(part, KINDS[role])
        and list(parts.values()).count(part) == 1
        and readers[part] == {log_r if role in ("gamma0", "c0") else y}
        and part not in read_beside_rate
    )
    return Site(y, likelihood, product, X, parts, conjugate)


def find_sites(model: pm.Model) -> list[Site]:
    """Return the model's iSHMs that have the conjugate form."""
    readers = readers_of(model)
    sites = [
        _site(model, y, likelihood, rate, readers)
        for y in model.observed_RVs
        if (likelihood := likelihood_of(y))
        for rate in sources([likelihood.mean])
        if made_by(rate, Rate)
    ]
    return [site for site in sites if site]


def conjugate_variables(model: pm.Model, among: set[Variable]) -> set[Variable]:
    """Return those of these random variables that `Gibbs` would update if it were given them."""
    return {site.parts[role] for site in find_sites(model) for role in site.roles_among(among)}
