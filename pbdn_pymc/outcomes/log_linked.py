"""What the likelihoods with a positive mean share: a log link, and an exposure."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse_size
from pbdn_pymc.numerics.links import straightened_exp
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own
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
        spread = float(coarse_size((y.sum() + 0.5) / len(y) / np.mean(exposure)))
        largest = max(quantiles(y / exposure, 1.0).item() / spread, 1.0)
        return cls(spread=spread, knee=float(np.log(KNEE * largest)))

    def plain(self) -> Self:
        return replace(self, knee=NO_KNEE)

    def declared_mean(self, f: Any, extras: Extras) -> Any:
        """Return the mean (rows,) as a PyTensor expression."""
        import pytensor.tensor as pt

        return (
            self.spread
            * straightened_exp(pt.maximum(f[0], -NO_KNEE), self.knee, pt)
            * extras.get("exposure", 1)
        )

    def expected(self, f: np.ndarray, extras: Extras) -> np.ndarray:
        """Return the mean (draws, rows)."""
        rate = self.spread * straightened_exp(np.maximum(f[0], -NO_KNEE, dtype=float), self.knee)
        return np.minimum(rate, self.ceiling) * extras.get("exposure", 1)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return self.expected(f, {})[None]


@dataclass(frozen=True)
class Amount(LogLinked):
    """A total that adds up over its exposure, so that a longer one is relatively less noisy.

    The likelihood's own variables are those of a row with the `usual_exposure`.
    """

    usual_exposure: float = 1.0

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        usual = float(coarse_size(np.mean(extras.get("exposure", 1.0))))
        # The half count that keeps a rate above 0 must follow the units.
        unit = coarse_size(np.mean(y)) or 1.0
        family = super().of(y / unit, extras)
        return replace(family, spread=float(family.spread * unit), usual_exposure=usual)

    def size(self, extras: Extras) -> Any:
        """Return each row's exposure as a multiple of the usual one."""
        return extras.get("exposure", 1.0) / self.usual_exposure
