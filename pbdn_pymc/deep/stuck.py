"""Stopping a chain that never moves a network, and saying why."""

from dataclasses import dataclass

import numpy as np
from pymc.exceptions import SamplingError

from pbdn_pymc.deep.move import Attempt, Likelihood

MOST_REJECTIONS = 100
"""A chain is stuck once the first so many trajectories of its warm-up or its draws all fail."""

MOST_AT_THE_END = 20
"""At the last draw this many are enough, and any number is if the likelihood is not finite."""


@dataclass
class Watch:
    """Whether one network has moved, during the warm-up or during the draws."""

    name: str  # of its weights
    tried: int = 0
    moved: bool = False

    def note(self, attempt: Attempt) -> None:
        """Count a trajectory."""
        self.tried += 1
        self.moved |= attempt.accepted

    def check(self, likelihood: Likelihood, outputs: np.ndarray, ending: bool) -> None:
        """Given that the network has not moved, raise SamplingError if it has had enough tries."""
        if not ending and self.tried < MOST_REJECTIONS:
            return
        rows = np.flatnonzero(~np.isfinite(likelihood.slope(outputs)).all(axis=1))
        if not np.isfinite(value := likelihood.value(outputs, likelihood.vector)):
            cause = f"The log-density is {value} where the chain stands. Try model.debug()."
        elif rows.size:
            cause = (
                f"The likelihood's gradient is not finite for {rows.size} of {len(outputs)} rows, "
                f"first at row {rows[0]}. Look for a square root, power or logarithm of 0, also "
                "in the unused branch of a switch."
            )
        elif self.tried >= MOST_AT_THE_END:
            cause = (
                "The steps are probably too long, or the likelihood has a jump or a hard limit. "
                "Raise tune or target_accept, or make the likelihood smooth."
            )
        else:
            return
        raise SamplingError(
            f"The chain is stuck: it rejected all {self.tried} moves of {self.name}. {cause}"
        )
