"""Posterior draws of a deep network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pbdn_pymc.deep.architecture import SHIFT, Architecture
from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.links import softplus
from pbdn_pymc.numerics.rows import chunks
from pbdn_pymc.numerics.weights import Weights


@dataclass(frozen=True)
class NetworkDraws(Weights):
    """Draws of a network whose layers were all sampled together.

    Attributes
    ----------
    architecture : Architecture
    weights : ndarray of shape (chains, draws, weights)
        In the order of `Architecture.blocks`.
    hyperparameters : dict of ndarray of shape (chains, draws, ...)
        "log_scale", and the likelihood's free variables.
    stats : dict of ndarray of shape (chains, draws)
        The sampler's.
    """

    architecture: Architecture
    weights: np.ndarray
    hyperparameters: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]

    @property
    def chains(self) -> int:
        return self.weights.shape[0]

    @property
    def draws(self) -> int:
        """The number in each chain."""
        return self.weights.shape[1]

    @property
    def count(self) -> int:
        return self.chains * self.draws

    @property
    def has_draws(self) -> bool:
        return True

    @property
    def multiplications(self) -> int:
        return self.weights.size

    @property
    def variables(self) -> dict[str, np.ndarray]:
        """The network's variables in the PyMC model, and the likelihood's free ones."""
        spreads = self.architecture.spreads(self.hyperparameters["log_scale"].astype(float))
        relevance, unit_weight = self.architecture.summaries(spreads)
        derived = {"relevance": relevance, "unit_weight": unit_weight}
        return derived | self.hyperparameters | {"raw": self.weights / (spreads + 1e-300)}

    def _thinned(self, values: np.ndarray, most: int | None) -> np.ndarray:
        flat = values.reshape(self.count, -1)
        return flat[evenly(len(flat), most)] if most and most < len(flat) else flat

    def own(self, most: int | None = None) -> dict[str, np.ndarray]:
        free = self.hyperparameters.keys() - {"log_scale"}
        return {name: self._thinned(self.hyperparameters[name], most) for name in free}

    def evaluate(self, inputs: np.ndarray, most: int | None = None) -> np.ndarray:
        """Return the outputs (outputs, draws, rows), by the kernel if the inputs are float32."""
        weights, architecture = self._thinned(self.weights, most), self.architecture
        if inputs.dtype != np.float32:
            parts = [
                architecture.forward(weights.astype(float), inputs[part], softplus, np.concatenate)
                for part in chunks(len(inputs), 8 * len(weights) * sum(architecture.widths))
            ]
            return np.concatenate(parts, axis=-1).swapaxes(0, 1)
        from pbdn_pymc.deep.kernels.passes import make_tiles, outputs_of_draws  # imports numba

        tiles = make_tiles(inputs, architecture.n_nodes)
        out = np.empty((architecture.outputs, len(weights), tiles[:, 0].size), np.float32)
        weights = np.require(weights, np.float32, ["C", "W"])
        outputs_of_draws(weights, np.array(architecture.blocks), SHIFT, tiles, out)
        return out[..., : len(inputs)]

    def unit_traces(self, rows: Any, events: np.ndarray) -> dict[str, np.ndarray]:
        return {name: draws for name, draws in self.stats.items() if name == "active_units"}
