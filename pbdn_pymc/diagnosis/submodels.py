"""Finding the draws of an `ishm` or a `pbdn` in a result of `pm.sample`, without importing PyMC."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pbdn_pymc.diagnosis.network_draws import network_draws
from pbdn_pymc.diagnosis.relabelling import end_to_end
from pbdn_pymc.network.machine import Draws
from pbdn_pymc.network.rows import Matrix, chunks, dense
from pbdn_pymc.tables.frames import Table, some

_SIGNS = {"ishm": ("r", "beta", "hyperplane"), "pbdn": ("log_scale", "raw", "scale")}
"""For each kind of submodel: its two variables, and the dimension of the first."""

_OF_AN_ISHM = {"r", "beta", "log_r", "beta_raw", "b", "gamma0", "c0"}


def group(idata: xr.DataTree, name: str) -> dict[str, xr.DataArray]:
    """Return the variables of one group of a result, or none if it lacks the group."""
    variables = idata[name].to_dataset().data_vars if name in idata.children else {}
    return {str(label): values for label, values in variables.items()}


@dataclass(frozen=True)
class Submodel:
    """One `ishm` or `pbdn` in a result.

    Attributes
    ----------
    idata : xarray.DataTree
    name : str
    kind : {"ishm", "pbdn"}
    """

    idata: xr.DataTree
    name: str
    kind: str

    @property
    def prefix(self) -> str:
        return f"{self.name}::" if self.name else ""

    @property
    def weights(self) -> tuple[xr.DataArray, xr.DataArray]:
        """An iSHM's r and beta, or a network's log_scale and raw. Both start with chain, draw."""
        posterior = group(self.idata, "posterior")
        first, second = (posterior[self.prefix + each] for each in _SIGNS[self.kind][:2])
        first = first.transpose("chain", "draw", ...)
        return first, second.transpose(*(dim for dim in first.dims if dim in second.dims), ...)

    def _labels(self, dim: str) -> list[str]:
        return [str(each) for each in self.idata["posterior"].dataset[self.prefix + dim].values]

    @property
    def features(self) -> list[str]:
        """The names of the inputs."""
        return self._labels("coefficient")[1:] if self.kind == "ishm" else self._labels("feature")

    @property
    def has_names(self) -> bool:
        """Whether the names of the inputs differ from those that we make up for an array."""
        return self.features != [f"x{v}" for v in range(len(self.features))]

    @property
    def size(self) -> int:
        """The number of hyperplanes or hidden units that it may use."""
        return len(self._labels("hyperplane" if self.kind == "ishm" else "unit"))

    def inputs(self, model: Any = None) -> np.ndarray | None:
        """Return the training rows (rows, features) as the submodel read them, or else None.

        The model, by default the enclosing one, can compute them. Without it only the submodel's
        own container will do, since the model may have scaled, reordered or ignored any other.
        """
        data = group(self.idata, "constant_data")
        if "pymc" in sys.modules:  # otherwise there can be no model
            from pbdn_pymc.diagnosis.declared import inputs_in, model_with

            label = str(self.weights[1].name)
            model = model_with(label, model)
            if model is not None and (rows := inputs_in(model, label, data)) is not None:
                return rows
        own = data.get(self.prefix + "X")
        return None if own is None else own.values

    @property
    def is_plain(self) -> bool:
        """Whether the rate itself is known to feed a `BernoulliPoisson` without weights."""
        stats = group(self.idata, "sample_stats")
        if self.kind != "ishm" or "observed_logp" in stats:
            return False
        if "active_hyperplanes" in stats and "active_units" not in stats:
            return True  # our Gibbs steps record "observed_logp" under every other likelihood
        # Other samplers record nothing, so only the form that `ishm_model` gives is trusted.
        variables = {label.split("::")[-1] for label in group(self.idata, "posterior")}
        data = set(group(self.idata, "constant_data"))
        observed = group(self.idata, "observed_data").values()
        binary = all(np.isin(each, (0, 1)).all() for each in observed)
        return binary and variables <= _OF_AN_ISHM and data <= {"X"} and not (self.name and stats)

    def checked(self, X: Any) -> np.ndarray:
        """Return X, by default the training inputs, as a finite matrix (rows, features)."""
        X, count = self.inputs() if X is None else X, len(self.features)
        if X is None:
            who = "iSHM" if self.kind == "ishm" else "network"
            raise ValueError(
                f"idata does not hold X, so pass the {who}'s inputs as X, scaled as it read them. "
                "Or call this inside `with model:`."
            )
        rows = dense(self._in_order(table) if (table := Table.of(X)) else X)
        if rows.ndim != 2 or rows.shape[1] != count or not len(rows):
            raise ValueError(f"X must have shape (rows, {count}), but its shape is {rows.shape}.")
        if np.ma.is_masked(X) or not np.isfinite(rows).all():
            raise ValueError("X must be finite, but it holds gaps or infinity.")
        return rows

    def _in_order(self, table: Table) -> Any:
        """Return a frame of the features, found by name if they have names."""
        names, frame = tuple(name.strip() for name in self.features), table.to_pandas()
        if self.has_names:
            if missing := [name for name in names if name not in table.names]:
                raise ValueError(f"X lacks the submodel's features {some(missing)}.")
            return frame.iloc[:, table.positions(names)]
        if table.names != names and set(table.names) == set(names):
            raise ValueError(
                f"X has the columns {some(table.names)}, and idata does not say whether to read "
                f"them by name or by position. Put them in the order {some(names)}, or pass an "
                "array."
            )
        return frame

    def outputs(self, rows: np.ndarray, every: int = 1) -> np.ndarray:
        """Return the rate, or a network's outputs, of shape (chains, draws, rows, outputs).

        `rows` has shape (rows, features). Only one draw in `every` is used.
        """
        if self.kind == "pbdn":
            network = network_draws(self.idata, self.name)
            network = replace(network, weights=network.weights[:, ::every])
            return network.outputs(rows).reshape(*network.weights.shape[:2], len(rows), -1)
        r, beta = (each.values[:, ::every].astype(np.float64) for each in self.weights)
        return rates(end_to_end(r, beta), rows).reshape(*r.shape[:2], -1, 1)


def rates(draws: Draws, rows: Matrix) -> np.ndarray:
    """Return an iSHM's rate (draws, rows)."""
    parts = chunks(rows.shape[0], 8 * len(draws.hyperplanes.r))
    return np.concatenate([draws.rates(dense(rows[part])) for part in parts]).T


def submodels(idata: xr.DataTree) -> dict[str, Submodel]:
    """Return every `ishm` and `pbdn` whose draws a result holds, by name."""
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be the result of pm.sample; got {type(idata).__name__}. An estimator has "
            "its own diagnostics() and posterior()."
        )
    posterior, found = group(idata, "posterior"), {}
    for label, values in posterior.items():
        name, _, own = label.rpartition("::")
        prefix = label.removesuffix(own)
        for kind, (first, second, dim) in _SIGNS.items():
            if own == first and prefix + dim in values.dims and prefix + second in posterior:
                found[name] = Submodel(idata, name, kind)
    return found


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
        raise ValueError("idata has no posterior group with the weights of an ishm or a pbdn.")
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(
            f"name must say which submodel to read, among {list(found)}; got {name!r}."
        )
    return found[name]
