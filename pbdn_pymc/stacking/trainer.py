"""What the stacking needs from a method of inference."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pbdn_pymc.ishm.machine import Machine, Posterior
from pbdn_pymc.stacking.layers import LayerInputs


class Task(NamedTuple):
    """The rows of one iSHM: a class against the rest, at one layer."""

    inputs: LayerInputs  # standardised
    y: np.ndarray  # (rows,), boolean
    weights: np.ndarray  # (rows,): how much each row counts
    groups: np.ndarray  # (rows,): rows with the same code are held out together


class Trained(NamedTuple):
    """A fitted iSHM. The hyperplanes of `machine` feed the next layer."""

    machine: Machine
    posterior: Posterior | None = None
    held_out: np.ndarray | None = None  # (rows,): P(y), had the fit not seen the row


class Trainer(Protocol):
    """Fits one iSHM, as `runs` independent jobs and one more that merges their results."""

    @property
    def runs(self) -> int: ...

    def run(self, task: Task, rng: np.random.Generator) -> Any: ...

    def merge(self, runs: Sequence[Any], task: Task) -> Trained: ...
