"""What a fit needs from the weights of any kind of network."""

from typing import Any

import numpy as np


class Weights:
    """One set of a network's weights, or draws of them laid chain by chain.

    Attributes
    ----------
    chains, count : int
        The number of chains, and that of the draws in all of them.
    has_draws : bool
        Whether these are posterior draws, from which intervals can be read.
    gives_response : bool
        Whether `mean` and `response_draws` take the place of `evaluate` and a family.
    multiplications : int
        Those of one row's prediction, over all the draws.
    """

    @property
    def chains(self) -> int:
        return 1

    @property
    def count(self) -> int:
        return 1

    @property
    def has_draws(self) -> bool:
        return self.count > 1

    @property
    def gives_response(self) -> bool:
        return False

    @property
    def multiplications(self) -> int:
        raise NotImplementedError

    def evaluate(self, inputs: np.ndarray, most: int | None = None) -> np.ndarray:
        """Return the outputs (outputs, draws, rows) in all the draws, or in `most` of them."""
        raise NotImplementedError

    def own(self, most: int | None = None) -> dict[str, np.ndarray]:
        """Return the likelihood's free variables (draws, 1) in the same draws."""
        return {}

    def unit_traces(self, rows: Any, events: np.ndarray) -> dict[str, np.ndarray]:
        """Return traces (chains, draws) about the units that their order cannot affect."""
        return {}
