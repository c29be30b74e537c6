"""Reading a `pbdn` in a result of `pm.sample`, without PyMC."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbdn_pymc.network.architecture import Architecture
from pbdn_pymc.network.joint import BULK, outputs_of


@dataclass(frozen=True)
class NetworkDraws:
    """The draws of one `pbdn`.

    Attributes
    ----------
    architecture : Architecture
    weights : ndarray of shape (chains, draws, weights)
    features : list of str
    """

    architecture: Architecture
    weights: np.ndarray
    features: list[str]

    def outputs(self, X: np.ndarray, most: int | None = None) -> np.ndarray:
        """Return the outputs (draws, rows, outputs), chain by chain, of at `most` so many draws."""
        weights = self.weights.reshape(-1, self.weights.shape[-1])
        count = min(most or len(weights), len(weights))
        weights = weights[np.linspace(0, len(weights) - 1, count).round().astype(int)]
        outputs = outputs_of(self.architecture, weights, X, bulk=len(X) * count >= BULK)
        return np.moveaxis(outputs, 0, -1).astype(float)


def network_names(idata: Any) -> list[str]:
    """Return the names given to `pbdn` in a result. That of a `pbdn_model` is ""."""
    labels = set(idata["posterior"].data_vars) if "posterior" in idata.children else set()
    prefixes = [each[:-3] for each in sorted(labels) if each.split("::")[-1] == "raw"]
    wanted = ("log_scale", "relevance", "unit_weight")
    return [p.removesuffix("::") for p in prefixes if labels >= {p + each for each in wanted}]


def network_draws(idata: Any, name: str) -> NetworkDraws:
    """Return the draws of the named `pbdn`. Its shape is worked out from the coordinates."""
    posterior, prefix = idata["posterior"], f"{name}::" if name else ""
    raw, log_scale = (
        posterior[prefix + each].transpose("chain", "draw", ...).values
        for each in ("raw", "log_scale")
    )
    features = [str(each) for each in posterior[prefix + "feature"].values]
    layers = Counter(str(unit).split(".")[0] for unit in posterior[prefix + "unit"].values)
    single = Architecture(len(features), tuple(layers.values()), 1)
    start = single.blocks[-2].start
    outputs = (raw.shape[-1] - start) // (single.n_weights - start)
    architecture = Architecture(len(features), single.widths, outputs)
    if len(architecture.scales) != log_scale.shape[-1]:
        raise ValueError("This is an estimator's network. Use the estimator's own methods.")
    return NetworkDraws(architecture, raw * architecture.spreads(log_scale), features)
