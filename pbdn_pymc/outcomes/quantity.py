"""What the likelihoods of a quantity share: a location, plus noise of some size and shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from pbdn_pymc.numerics.draws import quantiles_of
from pbdn_pymc.numerics.rows import Scaling, chunks
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Parameter, Positive
from pbdn_pymc.tables.training import Extras

NOISE_REACH = 1.5
"""The second output moves the logarithm of the noise by at most this much either way.

Without a limit the network calls a whole region noise, and leaves its mean too low.
"""

NOISE_COPIES, TAIL_SAMPLES = 6, 10
"""Quantiles come from a sample with so many copies of each draw, and so many beyond each level."""

LEAST_TAIL = 1e-6


@dataclass(frozen=True)
class Quantity(Family):
    """The first output is ``(location - centre) / spread``, and a second scales the noise.

    Only a model that was saved in format 2 has a `floor` on its location.
    """

    # The floor of sigma serves outcomes that have no noise.
    parameters: ClassVar[Mapping[str, Parameter]] = {
        "sigma": Positive("log_noise", 0.5, 1.0, least=1e-4)
    }
    is_precise = True

    centre: float = 0.0
    spread: float = 1.0
    floor: float = -np.inf

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        # Outputs vary by about 1 away from the data, which must not show if y never varies.
        scaling = Scaling.of(y[:, None], 1e-3 if np.ptp(y) == 0 and cls.least < 0 else 1.0)
        return cls(2, scaling.mean.item(), scaling.scale.item())

    def plain(self) -> Self:
        return replace(self, outputs=1)

    @property
    def noise_outputs(self) -> tuple[int, ...]:
        return (self.outputs - 1,) if self.outputs > 1 else ()

    def values(self, free: Own, maths: Any = np) -> Own:
        own = super().values(free, maths)
        return {**own, "sigma": own["sigma"] * self.spread}

    def noise(self, own: Own) -> Any:
        """Return the distribution of the noise at a size of 1, as SciPy has them."""
        raise NotImplementedError

    def location(self, f: Any) -> Any:
        """Return the centre of the noise, in the units of y."""
        return self.centre + self.spread * f[0].astype("float64")

    def sigma(self, f: Any, own: Own, maths: Any = np) -> Any:
        """Return the size of the noise, in the units of y."""
        return own["sigma"] * (noise_factor(f[1], maths) if self.outputs > 1 else 1)

    def _floored(self, f: np.ndarray) -> np.ndarray:
        return np.maximum(self.location(f), self.floor)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return self._floored(f)[None]

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        sigma = self.sigma(f, own)
        return self.noise(own).logpdf((y - self._floored(f)) / sigma) - np.log(sigma)

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        noise = self.noise(own).rvs(size=f.shape[1:], random_state=rng)
        outcomes = self._floored(f) + self.sigma(f, own) * noise
        return np.maximum(outcomes, max(self.floor, self.least))

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        found = mixture_quantiles(self._floored(f), self.sigma(f, own), self.noise(own), levels)
        return np.maximum(found, max(self.floor, self.least))

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        """Integrate over the noise by Gauss-Hermite quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(20)
        noise = np.reshape(self.noise(own).ppf(scipy.special.ndtr(nodes)), (-1, len(nodes)))
        location, sigma, mean = self._floored(f), self.sigma(f, own), self.mean(f, own)[0]
        outcomes = (np.maximum(location + sigma * each[:, None], self.least) for each in noise.T)
        return (
            np.sum([w * (each - mean) ** 2 for w, each in zip(weights, outcomes, strict=True)], 0)
            / weights.sum()
        )


def noise_factor(output: Any, maths: Any) -> Any:
    """Return what an output multiplies the noise by."""
    return maths.exp(NOISE_REACH * maths.tanh(output / (2 * NOISE_REACH)))


def mixture_quantiles(
    location: Any, scale: Any, noise: Any, levels: np.ndarray, transform: Callable = lambda z: z
) -> np.ndarray:
    """Return quantiles (rows, levels) of location + scale * noise, pooled over (draws, rows).

    The noise takes evenly spaced quantiles in a fixed shuffled order, the same for all rows.
    `transform` is applied to the values (rows, draws, copies) before they are pooled.
    """
    scale = scale + 0 * location
    draws, tail = len(location), min(levels.min(), 1 - levels.max())
    if tail < LEAST_TAIL:
        raise ValueError(
            f"A quantile must leave at least {LEAST_TAIL:g} on each side; got {tail:.2g}."
        )
    size = draws * max(NOISE_COPIES, int(np.ceil(TAIL_SAMPLES / tail / draws)))
    sample = noise.ppf((np.random.default_rng(0).permutation(size).reshape(draws, -1) + 0.5) / size)
    outcomes = (
        transform(location.T[part, :, None] + scale.T[part, :, None] * sample).reshape((-1, size))
        for part in chunks(location.shape[1], size)
    )
    return np.concatenate([quantiles_of(each, levels) for each in outcomes])


@dataclass(frozen=True)
class Censored(Quantity):
    """A quantity of which all that falls below 0 is observed as 0.

    A density would gain without limit by fitting a pile of zeros exactly, and neglect the rest.
    """

    least = 0.0
    noise_moves_mean = True

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        return replace(super().of(y, extras), centre=0.0)

    def positive_part(self, z: np.ndarray, own: Own) -> np.ndarray:
        """Return the mean of max(0, z + noise)."""
        raise NotImplementedError

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.Censored.dist(super().distribution(f, own, extras), 0.0, None)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        sigma = self.sigma(f, own)
        return (sigma * self.positive_part(self.location(f) / sigma, own).clip(0))[None]

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        below = self.noise(own).logcdf(-self.location(f) / self.sigma(f, own))
        return np.where(y == 0, below, super().log_density(f, own, y, extras))
