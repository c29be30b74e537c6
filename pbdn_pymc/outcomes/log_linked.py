"""What the likelihoods with a positive mean share: a log link, and an exposure."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pbdn_pymc.numerics.links import straightened_exp
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.outcomes.family import Family, Own
from pbdn_pymc.tables.quantiles import quantiles
from pbdn_pymc.tables.training import Extras

KNEE = 2.0
"""The link turns straight at this many times the largest rates that were seen."""

NO_KNEE = 80.0


@dataclass(frozen=True)
class LogLinked(Family):
    """The output is ``log(rate / spread)`` up to `knee`, and the mean is rate times exposure.

    Only a model that was saved in format 2 has a `ceiling` on its rate.
    """

    extras = ("exposure",)
    least = 0.0

    spread: float = 1.0
    knee: float = NO_KNEE
    ceiling: float = np.inf

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        exposure = extras.get("exposure", 1.0)
        spread = float((Scaling.of(y[:, None]).mean.item() + 0.5 / len(y)) / np.mean(exposure))
        largest = max(quantiles(y / exposure, 1.0).item() / spread, 1.0)
        return cls(spread=spread, knee=float(np.log(KNEE * largest)))

    def plain(self) -> Self:
        return replace(self, knee=NO_KNEE)

    def declared_mean(self, f: Any, extras: Extras) -> Any:
        """Return the mean (rows,) as a PyTensor expression."""
        import pytensor.tensor as pt

        return self.spread * straightened_exp(f[0], self.knee, pt) * extras.get("exposure", 1)

    def expected(self, f: np.ndarray, extras: Extras) -> np.ndarray:
        """Return the mean (draws, rows)."""
        rate = self.spread * straightened_exp(np.maximum(f[0], -NO_KNEE, dtype=float), self.knee)
        return np.minimum(rate, self.ceiling) * extras.get("exposure", 1)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return self.expected(f, {})[None]
