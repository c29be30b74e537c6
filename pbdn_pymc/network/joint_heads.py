"""From the joint network's outputs to outcomes, under each built-in likelihood.

`model/outcomes.py` declares the same distributions in PyMC, and a test holds the two together.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from pbdn_pymc.network.heads import straightened_exp
from pbdn_pymc.network.rows import chunks

LIKELIHOODS = ("normal", "student_t", "poisson", "negative_binomial", "bernoulli", "categorical")
COUNTS = ("poisson", "negative_binomial")
CLASSES = ("bernoulli", "categorical")

NOISE_REACH = 1.5
"""A second output moves the logarithm of a quantity's noise by at most this much either way.

Without a limit the network calls a whole region noise, and leaves its mean too low.
"""


def noise_factor(output: Any, maths: Any = np) -> Any:
    """Return what the second output multiplies the noise by. `maths` is NumPy or PyTensor."""
    return maths.exp(NOISE_REACH * maths.tanh(output / (2 * NOISE_REACH)))


class Parameter(NamedTuple):
    """A likelihood's own variable, ``least + exp(free) ** power``, with exp(free) ~ Gamma."""

    free: str
    shape: float
    rate: float
    least: float = 0.0
    power: float = 1.0


# sigma is relative to the spread of y. Its floor serves outcomes that have no noise.
_SIGMA = {"sigma": Parameter("log_noise", 0.5, 1.0, least=1e-4)}
_PARAMETERS = {
    "normal": _SIGMA,
    "student_t": _SIGMA | {"nu": Parameter("log_excess_nu", 1.5, 0.1, least=2.0)},
    "negative_binomial": {"alpha": Parameter("log_dispersion", 1.0, 1.0, power=-2.0)},
}

_NOISE_COPIES = 6  # of each draw, in the sample from which an outcome's interval is read

type Parameters = Mapping[str, np.ndarray]
"""Draws (draws, 1) of a likelihood's own variables."""


@dataclass(frozen=True)
class JointHead:
    """A likelihood, and the units in which the network's outputs are read.

    The outputs are class logits, or ``(mean - centre) / spread``, or for a count
    ``log(mean / spread)``. A quantity may have a second output, for the size of its noise.
    Methods take them as (outputs, draws, rows).
    """

    likelihood: str
    outputs: int = 1
    centre: float = 0.0
    spread: float = 1.0
    ceiling: float = np.inf  # of a count's mean, in a model that was saved in format 2
    floor: float = -np.inf  # of a quantity's mean and of its intervals
    censored: bool = False  # whatever the noise takes below the floor is observed at the floor
    knee: float = 80.0  # the output beyond which a count's mean grows in a straight line

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The likelihood's own variables, by name."""
        return _PARAMETERS.get(self.likelihood, {})

    def value_of(self, name: str, drawn: Any) -> Any:
        """Return one of `parameters` in the units of y, given its gamma variable."""
        parameter = self.parameters[name]
        return (parameter.least + drawn**parameter.power) * (self.spread if name == "sigma" else 1)

    def response(self, f: np.ndarray, own: Parameters) -> np.ndarray:
        """Return class probabilities (classes, draws, rows), or the mean (1, draws, rows)."""
        if self.likelihood == "bernoulli":
            with np.errstate(over="ignore"):
                return 1 / (1 + np.exp(np.concatenate([f, -f])))
        if self.likelihood == "categorical":
            return scipy.special.softmax(f, axis=0)
        location = self._location(f)
        if not self.censored:
            return location[None]
        # The mean of max(floor, location + sigma * noise).
        sigma, noise = self._sigma(f, own), self._noise(own)
        z = (location - self.floor) / sigma
        tail = (own["nu"] + z**2) / (own["nu"] - 1) if "nu" in own else 1.0
        return self.floor + (sigma * (z * noise.cdf(z) + tail * noise.pdf(z)).clip(0))[None]

    def _location(self, f: np.ndarray) -> np.ndarray:
        """Return a count's mean, or the centre of a quantity's noise (draws, rows)."""
        if self.likelihood in COUNTS:
            rate = straightened_exp(np.maximum(f[0], -80.0, dtype=float), self.knee)
            return np.minimum(self.spread * rate, self.ceiling)
        location = self.centre + self.spread * f[0].astype(float)
        return location if self.censored else np.maximum(location, self.floor)

    def _sigma(self, f: np.ndarray, own: Parameters) -> np.ndarray:
        return own["sigma"] * (noise_factor(f[1]) if len(f) > 1 else 1.0)

    def _noise(self, own: Parameters) -> Any:
        """Return the distribution of a quantity's noise, at a scale of 1."""
        return scipy.stats.t(own["nu"]) if "nu" in own else scipy.stats.norm

    def log_likelihood(
        self, f: np.ndarray, own: Parameters, y: np.ndarray, exposure: np.ndarray | float
    ) -> np.ndarray:
        """Return the log-density (draws, rows) of outcomes y (rows,)."""
        if self.likelihood in CLASSES:
            logits = f if len(f) > 1 else np.concatenate([0 * f, f])
            return scipy.special.log_softmax(logits.astype(float), axis=0)[
                y, :, np.arange(len(y))
            ].T
        if self.likelihood not in COUNTS:
            sigma, noise = self._sigma(f, own), self._noise(own)
            z = (y - self._location(f)) / sigma
            density = noise.logpdf(z) - np.log(sigma)
            return np.where(y == self.floor, noise.logcdf(z), density) if self.censored else density
        mean = self._location(f) * exposure
        # Written out, because SciPy gives no density to an outcome that is not whole.
        common = scipy.special.xlogy(y, mean) - scipy.special.gammaln(y + 1)
        if self.likelihood == "poisson":
            return common - mean
        alpha = own["alpha"]
        common += (
            scipy.special.gammaln(y + alpha) - scipy.special.gammaln(alpha) + alpha * np.log(alpha)
        )
        return common - (y + alpha) * np.log(alpha + mean)

    def draw(
        self, f: np.ndarray, own: Parameters, exposure: np.ndarray | float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a new outcome for each draw and row (draws, rows)."""
        if self.likelihood in CLASSES:
            return (self.response(f, own)[:-1].cumsum(axis=0) < rng.random(f.shape[1:])).sum(axis=0)
        location = self._location(f) * exposure
        if self.likelihood == "poisson":
            return rng.poisson(location)
        if self.likelihood == "negative_binomial":
            return rng.negative_binomial(own["alpha"], own["alpha"] / (own["alpha"] + location))
        noise = self._noise(own).rvs(size=f.shape[1:], random_state=rng)
        return np.maximum(location + self._sigma(f, own) * noise, self.floor)

    def interval(
        self, f: np.ndarray, own: Parameters, exposure: np.ndarray | float, prob: float
    ) -> np.ndarray:
        """Return an equal-tailed interval (rows, 2) for a new outcome."""
        mean = self._location(f) * exposure
        if self.likelihood in COUNTS:
            # One negative binomial with the mean and variance of the mixture over the draws.
            average = mean.mean(axis=0)[:, None]
            excess = mean.var(axis=0) + (mean**2 / own.get("alpha", np.inf)).mean(axis=0)
            alpha = average**2 / np.maximum(excess[:, None], 1e-8 * average)
            return scipy.stats.nbinom.ppf(
                [(1 - prob) / 2, (1 + prob) / 2], alpha, alpha / (alpha + average)
            )
        # The noise takes evenly spaced quantiles in a fixed shuffled order, the same for all rows.
        size = len(mean) * max(_NOISE_COPIES, int(np.ceil(20 / (1 - prob) / len(mean))))
        levels = (np.random.default_rng(0).permutation(size).reshape(len(mean), -1) + 0.5) / size
        noise = self._noise(own).ppf(levels)
        sigma = np.broadcast_to(self._sigma(f, own), mean.shape)
        ends = [
            central((mean.T[at, :, None] + sigma.T[at, :, None] * noise).reshape(-1, size), prob)
            for at in chunks(mean.shape[1], size)
        ]
        return np.maximum(np.concatenate(ends), self.floor)


def central(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the interval (..., 2) that a further draw falls in with this probability.

    The draws lie along the last axis. n of them cut the line into n + 1 equally likely parts.
    """
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1]
    places = (np.array([1 - prob, 1 + prob]) / 2 * (count + 1) - 1).clip(0, count - 1)
    low, high = (
        ordered[..., np.floor(places).astype(int)],
        ordered[..., np.ceil(places).astype(int)],
    )
    return low + (high - low) * (places % 1)
