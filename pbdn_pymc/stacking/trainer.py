"""What the stacking needs from a method of inference."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pbdn_pymc.network.layers import LayerInputs, Side


class Trained(NamedTuple):
    """A fitted iSHM and, if it has a posterior, each training row's leave-one-out probability."""

    side: Side
    held_out: np.ndarray | None = None


class Trainer(Protocol):
    """Fits one iSHM to boolean y, as `runs` independent jobs and one that merges them."""

    @property
    def runs(self) -> int: ...

    def run(self, inputs: LayerInputs, y: np.ndarray, rng: np.random.Generator) -> Any: ...

    def merge(self, runs: Sequence[Any], inputs: LayerInputs, y: np.ndarray) -> Trained: ...
