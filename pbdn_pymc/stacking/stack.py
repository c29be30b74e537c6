"""A network of one set of weights, and the stack of layers that the search for a depth builds."""

from dataclasses import dataclass, replace

import numpy as np

from pbdn_pymc.ishm.machine import Posterior
from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.stacking.heads import Head, Mimic, NoisyOr
from pbdn_pymc.stacking.layers import Layer, forward, row_chunks


@dataclass(frozen=True)
class Network[H: Head](Weights):
    """Hidden layers, and a head for each. The top head predicts; the others explain a layer."""

    layers: tuple[Layer, ...]
    heads: tuple[H, ...]

    @property
    def multiplications(self) -> int:
        """The number of coefficients that one row's prediction multiplies."""
        return sum(layer.beta.size for layer in self.layers)

    @property
    def gives_response(self) -> bool:
        return not isinstance(self.heads[-1], Mimic)

    def evaluate(self, inputs: np.ndarray, most: int | None = None) -> np.ndarray:
        return self.mean(inputs).T[:, None]

    def own(self, most: int | None = None) -> dict[str, np.ndarray]:
        free = getattr(self.heads[-1], "free", {})
        return {name: np.reshape(value, (1, -1)) for name, value in free.items()}

    def mean(self, X: Matrix) -> np.ndarray:
        """Return what the top head gives, such as class probabilities, as (rows, outputs)."""
        parts = row_chunks(self.layers, X)
        return np.concatenate([self.heads[-1](forward(self.layers, X[p])[-1]) for p in parts])

    def response_draws(self, X: Matrix, most: int | None = None) -> np.ndarray:
        """Return the prediction as a single draw, (1, rows, outputs)."""
        return self.mean(X)[None]


@dataclass(frozen=True)
class Stack:
    """The layers of iSHMs fitted so far, of which the first `depth` predict.

    `layers`, `heads` and `posteriors` have an entry for each layer. An entry of `posteriors`
    holds the draws of each side, or is empty for a point estimate. `scores` has an entry for
    each depth tried, even after `trimmed` has dropped its layer.
    """

    layers: tuple[Layer, ...] = ()
    heads: tuple[NoisyOr, ...] = ()
    posteriors: tuple[tuple[Posterior, ...], ...] = ()
    scores: tuple[dict[str, float], ...] = ()
    depth: int = 0

    @property
    def network(self) -> Network[NoisyOr]:
        """The layers that predict, with the one set of weights that feeds each next layer."""
        return Network(self.layers[: self.depth], self.heads[: self.depth])

    def trimmed(self) -> "Stack":
        """Return the stack without the layers above `depth`."""
        used, posteriors = self.network, self.posteriors[: self.depth]
        return replace(self, layers=used.layers, heads=used.heads, posteriors=posteriors)

    def without_draws(self) -> "Stack":
        """Return the stack with one set of weights in each layer."""
        return replace(self, posteriors=((),) * len(self.layers))
