"""Posterior draws of the joint network, and everything that is predicted from them."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pbdn_pymc.network.architecture import SHIFT, Architecture
from pbdn_pymc.network.joint_heads import JointHead, central
from pbdn_pymc.network.joint_inputs import JointInputs
from pbdn_pymc.network.machine import softplus
from pbdn_pymc.network.rows import Matrix, chunks

BULK = 100_000
"""From this many rows x draws, a float32 kernel predicts. It agrees with float64 to about 1e-6."""


def outputs_of(
    architecture: Architecture, weights: np.ndarray, inputs: np.ndarray, bulk: bool
) -> np.ndarray:
    """Return the outputs (outputs, draws, rows) of weights (draws, weights) on some inputs."""
    if not bulk:
        cells = 8 * len(weights) * sum(architecture.widths)
        parts = [
            architecture.forward(weights.astype(float), inputs[part], softplus, np.concatenate)
            for part in chunks(len(inputs), cells)
        ]
        return np.concatenate(parts, axis=-1).swapaxes(0, 1)
    from pbdn_pymc.kernels.deep import make_tiles, outputs_of_draws  # numba is slow to import

    tiles = make_tiles(inputs, architecture.n_nodes)
    out = np.empty((architecture.outputs, len(weights), tiles[:, 0].size), np.float32)
    weights = np.array(weights, np.float32, order="C")
    outputs_of_draws(weights, np.array(architecture.blocks), SHIFT, tiles, out)
    return out[..., : len(inputs)]


@dataclass(frozen=True)
class JointPosterior:
    """Draws of a network whose layers were all sampled together. X is in the user's units.

    Attributes
    ----------
    widths : tuple of int
    inputs : JointInputs
    head : JointHead
    weights : ndarray of shape (chains, draws, weights)
        In the order of `Architecture.blocks`.
    hyperparameters : dict of ndarray of shape (chains, draws, ...)
        "log_scale", and the likelihood's free variables.
    stats : dict of ndarray of shape (chains, draws)
        The sampler's.
    """

    widths: tuple[int, ...]
    inputs: JointInputs
    head: JointHead
    weights: np.ndarray
    hyperparameters: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]

    @cached_property
    def architecture(self) -> Architecture:
        ramps = tuple(self.inputs.ramp_feature.tolist())
        return Architecture(len(self.inputs.centre), self.widths, self.head.outputs, ramps)

    @property
    def chains(self) -> int:
        return self.weights.shape[0]

    @property
    def draws(self) -> int:
        return self.weights.shape[1]

    @property
    def multiplications(self) -> int:
        """Those of one row's prediction."""
        return self.weights.size

    @property
    def variables(self) -> dict[str, np.ndarray]:
        """The variables of the PyMC model, each (chains, draws, ...)."""
        spreads = self.architecture.spreads(self.hyperparameters["log_scale"].astype(float))
        relevance, unit_weight = self.architecture.summaries(spreads)
        own = {name: each.reshape(self.chains, -1) for name, each in self._own().items()}
        derived = {"relevance": relevance, "unit_weight": unit_weight}
        return own | derived | self.hyperparameters | {"raw": self.weights / (spreads + 1e-300)}

    def _own(self) -> dict[str, np.ndarray]:
        return {
            name: self.head.value_of(name, np.exp(self.hyperparameters[each.free]).reshape(-1, 1))
            for name, each in self.head.parameters.items()
        }

    def _outputs(self, X: Matrix, kept: Any = ...) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield chunks of rows, each with its outputs (outputs, draws, rows) in the kept draws."""
        weights = self.weights.reshape(-1, self.weights.shape[-1])[kept]
        bulk = X.shape[0] * len(weights) >= BULK
        cells = 2 * len(weights) * self.head.outputs + 2 * self.architecture.n_nodes
        for part in chunks(X.shape[0], cells):
            inputs = self.inputs.apply(X[part], np.float32 if bulk else np.float64)
            yield part, outputs_of(self.architecture, weights, inputs, bulk)

    def _responses(self, X: Matrix, most: int | None = None) -> Iterator[np.ndarray]:
        """Yield the head's response for each chunk of rows, in at `most` evenly spaced draws."""
        count = self.chains * self.draws
        kept: Any = ...  # all of them, without a copy
        if most is not None and most < count:
            kept = np.linspace(0, count - 1, most).round().astype(int)
        own = {name: each[kept] for name, each in self._own().items()}
        return (self.head.response(f, own) for _, f in self._outputs(X, kept))

    def _by_row(self, X: Matrix, exposure: Any, compute: Callable, axis: int) -> np.ndarray:
        """Join `compute(rows, outputs, exposure of those rows)` over the chunks."""
        exposure = np.broadcast_to(1.0 if exposure is None else exposure, X.shape[0])
        return np.concatenate([compute(at, f, exposure[at]) for at, f in self._outputs(X)], axis)

    def response_draws(self, X: Matrix, most: int | None = None) -> np.ndarray:
        """Return class probabilities or means (draws, rows, outputs), from at `most` draws."""
        parts = list(self._responses(X, most))
        return np.moveaxis(np.concatenate(parts, axis=-1, dtype=float), 0, -1)

    def mean(self, X: Matrix) -> np.ndarray:
        """Return the average of `response_draws`, of shape (rows, outputs)."""
        parts = [each.mean(axis=1, dtype=float).T for each in self._responses(X)]
        mean = np.concatenate(parts)
        return mean / mean.sum(axis=1, keepdims=True) if mean.shape[1] > 1 else mean

    def mean_interval(self, X: Matrix, prob: float) -> np.ndarray:
        """Return equal-tailed intervals (rows, outputs, 2) of `response_draws`."""
        parts = [central(each.T.swapaxes(1, 2), prob) for each in self._responses(X)]
        return np.concatenate(parts)

    def outcome_interval(self, X: Matrix, prob: float, exposure: Any = None) -> np.ndarray:
        """Return equal-tailed intervals (rows, 2) for new outcomes."""
        own = self._own()
        return self._by_row(X, exposure, lambda _, f, e: self.head.interval(f, own, e, prob), 0)

    def log_likelihood(self, X: Matrix, y: np.ndarray, exposure: Any = None) -> np.ndarray:
        """Return each outcome's log-density under each draw (draws, rows)."""
        own, density = self._own(), self.head.log_likelihood
        return self._by_row(X, exposure, lambda at, f, e: density(f, own, y[at], e), 1)

    def outcome_draws(
        self, X: Matrix, rng: np.random.Generator, exposure: Any = None
    ) -> np.ndarray:
        """Return a new outcome for each draw and row (draws, rows)."""
        own = self._own()
        return self._by_row(X, exposure, lambda _, f, e: self.head.draw(f, own, e, rng), 1)

    def to_arrays(self) -> dict[str, Any]:
        """Return the part of a saved file that holds this posterior."""
        head = self.head
        return {
            "widths": list(self.widths),
            "likelihood": head.likelihood,
            "outputs": head.outputs,
            "units": np.array([head.centre, head.spread, head.ceiling, head.floor]),
            "censored": head.censored,
            "knee": head.knee,
            "inputs": asdict(self.inputs),
            "weights": self.weights,
            "hyperparameters": self.hyperparameters,
            "stats": self.stats,
        }

    @classmethod
    def from_arrays(cls, saved: dict[str, Any]) -> "JointPosterior":
        """Undo `to_arrays`."""
        units = (*saved["units"].tolist(), saved["censored"], saved.get("knee", JointHead.knee))
        head = JointHead(saved["likelihood"], saved["outputs"], *units)
        draws = (saved[key] for key in ("weights", "hyperparameters", "stats"))
        return cls(tuple(saved["widths"]), JointInputs(**saved["inputs"]), head, *draws)
