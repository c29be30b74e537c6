"""Finding the draws of an `ishm` or a `pbdn` in a result of `pm.sample`, without importing PyMC."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pbdn_pymc.diagnosis.network_draws import network_draws
from pbdn_pymc.diagnosis.relabelling import end_to_end
from pbdn_pymc.network.machine import Draws
from pbdn_pymc.network.rows import Matrix, chunks, dense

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
    def size(self) -> int:
        """The number of hyperplanes or hidden units that it may use."""
        return len(self._labels("hyperplane" if self.kind == "ishm" else "unit"))

    @property
    def X(self) -> np.ndarray | None:
        """The training inputs (rows, features), or None if the result does not hold them.

        They are the submodel's own data container, or else the only one of their shape.
        """
        data, count = group(self.idata, "constant_data"), len(self.features)
        fitting = [each for each in data.values() if each.shape[1:] == (count,)]
        found = data.get(self.prefix + "X", fitting[0] if len(fitting) == 1 else data.get("X"))
        return None if found is None else found.values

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
        X, count = self.X if X is None else X, len(self.features)
        if X is None:
            who = "iSHM" if self.kind == "ishm" else "network"
            raise ValueError(f"idata does not hold X, so pass the {who}'s inputs as X.")
        rows = dense(X)
        if rows.ndim != 2 or rows.shape[1] != count or not len(rows):
            raise ValueError(f"X must have shape (rows, {count}), but its shape is {rows.shape}.")
        if np.ma.is_masked(X) or not np.isfinite(rows).all():
            raise ValueError("X must be finite, but it holds gaps or infinity.")
        return rows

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


def find_submodel(idata: xr.DataTree, name: str | None = None) -> Submodel:
    """Return the named `ishm` or `pbdn` of a result. The name is needed only if it has several."""
    found = submodels(idata)
    if not found:
        raise ValueError("idata has no posterior group with the weights of an ishm or a pbdn.")
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(
            f"name must say which submodel to read, among {list(found)}; got {name!r}."
        )
    return found[name]
