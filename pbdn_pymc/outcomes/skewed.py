"""A quantity whose noise has a learned lean and tail: Johnson's SU distribution.

The noise is sinh(tail z + lean) for a standard normal z, less its value at z = 0 and divided by
its slope there. It is normal as the tail goes to 0, and lognormal as the lean grows. The network
gives the median, which the data fix better than the mean, and the noise's mean is added to that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.parameters import Own, Positive, Signed
from pbdn_pymc.outcomes.quantity import Censored, Quantity
from pbdn_pymc.tables.training import Extras


@dataclass(frozen=True)
class Noise:
    """The noise at a size of 1, with SciPy's names for its methods."""

    tail: Any
    lean: Any
    maths: Any = np

    @property
    def slope(self) -> Any:
        return self.tail * self.maths.cosh(self.lean)

    @property
    def centre(self) -> Any:
        return self.maths.sinh(self.lean)

    def mean(self) -> Any:
        return (self.maths.exp(self.tail**2 / 2) - 1) * self.centre / self.slope

    def from_normal(self, z: Any) -> Any:
        return (self.maths.sinh(self.tail * z + self.lean) - self.centre) / self.slope

    def to_normal(self, noise: Any) -> Any:
        return (self.maths.arcsinh(noise * self.slope + self.centre) - self.lean) / self.tail

    def logpdf(self, noise: Any) -> Any:
        squeeze = (1 + (noise * self.slope + self.centre) ** 2) / self.maths.cosh(self.lean) ** 2
        return -(self.to_normal(noise) ** 2 + self.maths.log(2 * np.pi * squeeze)) / 2

    def logcdf(self, noise: np.ndarray) -> np.ndarray:
        return scipy.special.log_ndtr(self.to_normal(noise))

    def ppf(self, levels: np.ndarray) -> np.ndarray:
        return self.from_normal(scipy.special.ndtri(levels))

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return self.from_normal(random_state.standard_normal(size))


class Skewed(Quantity):
    name = "skewed"
    parameters = {
        **Quantity.parameters,
        "tail": Positive("log_tail", 1.5, 2.0, least=0.01),
        "lean": Signed("raw_lean", 1.5),
    }

    def noise(self, own: Own) -> Noise:
        return Noise(own["tail"], own["lean"])

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return (self.location(f) + self.sigma(f, own) * self.noise(own).mean())[None]

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        given = self.location(f), self.sigma(f, own, pm.math), own["tail"], own["lean"]
        return pm.CustomDist.dist(*given, dist=_drawn, logp=_logp, logcdf=_logcdf)


def _drawn(median: Any, sigma: Any, tail: Any, lean: Any, size: Any) -> Any:
    import pymc as pm

    return median + sigma * Noise(tail, lean, pm.math).from_normal(
        pm.Normal.dist(0 * median, size=size)
    )


def _logp(y: Any, median: Any, sigma: Any, tail: Any, lean: Any) -> Any:
    import pymc as pm

    return Noise(tail, lean, pm.math).logpdf((y - median) / sigma) - pm.math.log(sigma)


def _logcdf(y: Any, median: Any, sigma: Any, tail: Any, lean: Any) -> Any:
    import pymc as pm

    return pm.logcdf(pm.Normal.dist(), Noise(tail, lean, pm.math).to_normal((y - median) / sigma))


class CensoredSkewed(Censored, Skewed):
    name = "censored_skewed"

    def positive_part(self, z: np.ndarray, own: Own) -> np.ndarray:
        noise, below = self.noise(own), scipy.special.ndtr
        least, tail, lean = noise.to_normal(-z), noise.tail, noise.lean
        halves = np.exp(lean) * below(tail - least) - np.exp(-lean) * below(-tail - least)
        return (z - noise.centre / noise.slope) * below(-least) + halves * np.exp(tail**2 / 2) / (
            2 * noise.slope
        )
