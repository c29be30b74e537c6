"""Finding the draws of an `ishm` or a `pbdn` in a result of `pm.sample`, without importing PyMC."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.ishm.relabelling import MachineDraws
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, dense
from pbdn_pymc.outcomes.linked import Link, Linked
from pbdn_pymc.outcomes.monotone import Monotone
from pbdn_pymc.outcomes.terms import Terms
from pbdn_pymc.results.convergence import check_truncation
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.frames import Table, some
from pbdn_pymc.tables.inputs import DESCRIPTION, Inputs, description_in


def group(idata: xr.DataTree, name: str) -> dict[str, xr.DataArray]:
    """Return the variables of one group of a result, or none if it lacks the group."""
    variables = idata[name].to_dataset().data_vars if name in idata.children else {}
    return {str(label): values for label, values in variables.items()}


class _SubmodelInputs(Inputs):
    """Refuses a frame that would be read one way by its names and another by position."""

    def table(self, X: Any) -> Table | Matrix:
        table = None if self.by_name else Table.of(X)
        if table and table.names != self.names and set(table.names) == set(self.names):
            raise ValueError(
                f"X has the columns {some(table.names)}, and idata does not say whether to read "
                f"them by name or by position. Put them in the order {some(self.names)}, or pass "
                "an array."
            )
        return super().table(X)


@dataclass(frozen=True)
class Submodel:
    """One `ishm` or `pbdn` in a result, with the description that it left in the result's data."""

    idata: xr.DataTree
    name: str
    description: dict[str, Any]

    weights_name: ClassVar[str]
    quantity: ClassVar[str]
    variables: ClassVar[Collection[str]]  # all that it adds to a posterior

    @property
    def prefix(self) -> str:
        return f"{self.name}::" if self.name else ""

    @property
    def is_plain(self) -> bool:
        """Whether the output itself is known to feed a `BernoulliPoisson` without weights."""
        return False

    @cached_property
    def inputs(self) -> Inputs:
        return _SubmodelInputs.from_document(self.description["inputs"])

    @cached_property
    def terms(self) -> Terms:
        arrays: Any = {
            name: np.array(each) for name, each in self.description.get("monotone", {}).items()
        }
        return Monotone(**arrays) if arrays else Terms()

    @cached_property
    def weights(self) -> Any:
        """The draws, as `Weights`."""
        raise NotImplementedError

    def check_width(self, traces: dict[str, np.ndarray]) -> None:
        """Warn if nearly all the units are active."""
        raise NotImplementedError

    def values(self, name: str, *dims: str) -> np.ndarray:
        """Return the draws (chains, draws, *dims, ...) of one of the submodel's variables."""
        draws = self.idata["posterior"][self.prefix + name]
        return draws.transpose("chain", "draw", *(self.prefix + dim for dim in dims), ...).values

    def fit(self, link: Link | None = None) -> Fit:
        """Return the submodel as a fit, whose response is its output or what `link` makes of it."""
        quantity = "prediction" if link else self.quantity
        if link is None and self.is_plain:
            link, quantity = probability, "probability"
        outputs, rows = self.description.get("architecture", {}).get("outputs", 1), self.training()
        inputs = replace(self.inputs, average=None if rows is None else rows.mean(axis=0))
        family = Linked(outputs=outputs - self.terms.form.count, link=link, quantity=quantity)
        return Fit(inputs, family, self.weights, terms=self.terms)

    def training(self, model: Any = None) -> np.ndarray | None:
        """Return the features (rows, features) of the training rows, or else None.

        Without its own container of them, the submodel's inputs are computed from the model, by
        default the enclosing one. It may have scaled, reordered or ignored any other container.
        """
        data = group(self.idata, "constant_data")
        if self.description["container"] in data:
            return dense(data[self.description["container"]].values)
        if "pymc" not in sys.modules or self.inputs.basis or self.terms.form.count:
            return None  # there is no model, or its network does not read the features as they are
        from pbdn_pymc.results.declared import inputs_in, model_with

        model = model_with(self.prefix + self.weights_name, model)
        rows = model and inputs_in(model, self.prefix + self.weights_name, data)
        return None if rows is None else rows[: len(rows) - self.description.get("level_rows", 0)]

    def rows(self, X: Any, model: Any = None) -> np.ndarray:
        """Return the features of X, or by default those of the training rows."""
        rows = self.training(model) if X is None else self.inputs.read(X)
        if rows is None:
            raise ValueError(
                "idata does not hold X, so pass the training rows, scaled as the submodel read "
                "them. Or call this inside `with model:`."
            )
        return dense(rows)


class SampledNetwork(Submodel):
    """A `pbdn`."""

    weights_name, quantity = "raw", "value"
    variables = ("raw", "log_scale", "relevance", "unit_weight", "level")

    @cached_property
    def weights(self) -> NetworkDraws:
        architecture = Architecture.from_document(self.description["architecture"])
        weights = self.values("raw") * architecture.spreads(self.values("log_scale"))
        if self.description.get("level_rows"):
            level, direct = self.values("level"), architecture.blocks[-1]
            weights[..., direct.start :: direct.inputs][..., : level.shape[-1]] -= level
        stats = {name: each.values for name, each in group(self.idata, "sample_stats").items()}
        return NetworkDraws(
            architecture, weights, {}, {n: v for n, v in stats.items() if v.ndim == 2}
        )

    def check_width(self, traces: dict[str, np.ndarray]) -> None:
        if "active_units" in traces:  # it counts the units of all the networks
            sizes = {str(dim): n for dim, n in self.idata["posterior"].sizes.items()}
            size = sum(
                n for dim, n in sizes.items() if dim.split("::")[-1] in ("unit", "hyperplane")
            )
            check_truncation(traces["active_units"].mean(), size, "the network", "widths")


class SampledMachine(Submodel):
    """An `ishm`."""

    weights_name, quantity = "beta", "rate"
    variables = {"r", "beta", "log_r", "beta_raw", "b", "gamma0", "c0"}

    @cached_property
    def weights(self) -> MachineDraws:
        return MachineDraws(dense(self.values("r")), dense(self.values("beta", "hyperplane")))

    def check_width(self, traces: dict[str, np.ndarray]) -> None:
        check_truncation(traces["active_hyperplanes"].mean(), self.weights.r.shape[-1], "the iSHM")

    @property
    def is_plain(self) -> bool:
        """Whether the rate itself is known to feed a `BernoulliPoisson` without weights."""
        stats = group(self.idata, "sample_stats")
        if "observed_logp" in stats:
            return False
        if "active_hyperplanes" in stats and "active_units" not in stats:
            return True  # our Gibbs steps record "observed_logp" under every other likelihood
        # Other samplers record nothing, so only the form that `ishm_model` gives is trusted.
        variables = {label.split("::")[-1] for label in group(self.idata, "posterior")}
        data = set(group(self.idata, "constant_data"))
        observed = group(self.idata, "observed_data").values()
        binary = all(np.isin(each, (0, 1)).all() for each in observed)
        return (
            binary
            and variables <= set(self.variables)
            and data <= {"X", DESCRIPTION}
            and not (self.name and stats)
        )


def submodels(idata: xr.DataTree) -> dict[str, Submodel]:
    """Return every `ishm` and `pbdn` whose draws a result holds, by name."""
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be the result of pm.sample; got {type(idata).__name__}. An estimator has "
            "its own diagnostics() and posterior()."
        )
    found = []
    for label, values in group(idata, "constant_data").items():
        if description := description_in(label, values.values):
            kind = SampledNetwork if "architecture" in description else SampledMachine
            found.append(kind(idata, label.rpartition("::")[0], description))
    posterior = group(idata, "posterior")
    return {each.name: each for each in found if each.prefix + each.weights_name in posterior}


def is_an_estimators(idata: Any) -> bool:
    """Say whether this is the result of an estimator's `posterior`."""
    has_draws = isinstance(idata, xr.DataTree) and "posterior" in idata.children
    return has_draws and idata["posterior"].attrs.get("network") == "joint"


def find_submodel(idata: xr.DataTree, name: str | None = None) -> Submodel:
    """Return the named `ishm` or `pbdn` of a result. The name is needed only if it has several."""
    found = submodels(idata)
    if is_an_estimators(idata):
        raise ValueError(
            "This is an estimator's posterior(), whose network reads the rows as the estimator "
            "prepares them. Pass the estimator itself, or use its own methods."
        )
    if not found:
        raise ValueError(
            "idata has no posterior group with the weights of an ishm or a pbdn, or it has lost "
            "the constant_data that describe them."
        )
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(
            f"name must say which submodel to read, among {list(found)}; got {name!r}."
        )
    return found[name]


def find_machine(idata: xr.DataTree, name: str | None, wanted: str) -> SampledMachine:
    """Return the named `ishm`, and refuse a `pbdn`, which has nothing that is `wanted`."""
    found = find_submodel(idata, name)
    if not isinstance(found, SampledMachine):
        raise ValueError(
            f"Only an ishm has {wanted}, but {found.name!r} is a pbdn. See importance and effects."
        )
    return found
