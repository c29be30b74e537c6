"""The likelihoods that Gibbs supports, each in PyMC and again in NumPy from its formula."""

from dataclasses import dataclass, field

import numpy as np
import pymc as pm
from ishm.exact import tiny
from scipy import stats

import pbdn_pymc as pb

EXPOSURE = np.array([0.3, 2.0, 1.0, 0.5, 3.0, 0.2, 1.5, 0.8])
COUNTS = np.array([2, 4, 0, 0, 1, 1, 0, 3])
SITE = np.arange(8) % 2
ALPHA = 1.5


@dataclass(frozen=True)
class Case:
    family: str = "binary"
    exposure: np.ndarray | None = None
    weights: np.ndarray | None = None
    grouped: bool = False
    periods: bool = False  # survival: each row is seen in two periods
    prior: pb.Prior = field(default=tiny.PRIOR)

    @property
    def y(self):
        y = tiny.Y if self.family == "binary" else COUNTS
        return np.column_stack([y * (y < 2), y * (y > 2) // 3]) if self.periods else y

    def scaled(self, rate, effect, exp):
        if self.exposure is not None:
            rate = rate * self.exposure
        if self.grouped:
            rate = rate * exp(effect[..., SITE])
        return rate[..., None] * np.array([0.7, 0.4]) if self.periods else rate

    def model(self):
        with pm.Model() as model:
            rate, effect = pb.ishm("", tiny.X, max_hyperplanes=tiny.K, prior=self.prior), None
            if self.grouped:
                effect = pm.Normal("effect", pm.Normal("centre", 0, 0.5), 0.5, shape=2)
            mean, y = self.scaled(rate, effect, pm.math.exp), pm.Data("labels", self.y)
            if self.family == "binary":
                pb.BernoulliPoisson("y", mean, weights=self.weights, observed=y)
            elif self.family == "poisson":
                pm.Poisson("y", mean, observed=y)
            else:
                pm.NegativeBinomial("y", mu=mean, alpha=ALPHA, observed=y)
        return model

    def prior_draws(self, rng, count):
        draws = tiny.prior_draws(rng, count, self.prior)
        return {n: v for n, v in draws.items() if self.grouped or n not in ("centre", "effect")}

    def simulate(self, draws, rng):
        mean = self.scaled(tiny.rates(draws), draws.get("effect"), np.exp)
        if self.family == "negative_binomial":
            mean = mean * rng.gamma(ALPHA, 1 / ALPHA, mean.shape)
        counts = rng.poisson(mean)
        return np.minimum(counts, 1) if self.family == "binary" else counts

    def log_likelihood(self, draws):
        mean = self.scaled(tiny.rates(draws), draws.get("effect"), np.exp) + 1e-300
        if self.family == "binary":
            each = np.where(self.y, np.log(-np.expm1(-mean)), -mean)
            each = each if self.weights is None else each * self.weights
        elif self.family == "poisson":
            each = stats.poisson.logpmf(self.y, mean)
        else:
            each = stats.nbinom.logpmf(self.y, ALPHA, ALPHA / (ALPHA + mean))
        return each.sum(axis=(-2, -1) if self.periods else -1)

    def statistics(self, draws, y):
        return tiny.statistics(draws, y.sum(axis=-1) if self.periods else y)


CASES = {
    "plain": Case(),
    "exposure": Case(exposure=EXPOSURE),
    "poisson": Case("poisson", EXPOSURE),
    "negative_binomial": Case("negative_binomial", EXPOSURE),
    "survival": Case("poisson", EXPOSURE, periods=True),
    "repeated_trials": Case(exposure=EXPOSURE, periods=True),
    "groups": Case("poisson", EXPOSURE, grouped=True),
    "large_counts": Case("poisson", 1000 * EXPOSURE),
    "large_spread_counts": Case("negative_binomial", 1000 * EXPOSURE),
    "whole_weights": Case(weights=np.array([3.0, 1, 0, 2, 1, 2, 1, 0])),
    "fractional_weights": Case(weights=np.array([0.1, 2.2, 0.5, 1.5, 1, 0.3, 0.7, 1.1])),
    # Here r is about 400, so that a Metropolis move often stands in for the Pólya-gamma draws.
    "heavy_weights": Case(prior=pb.Prior((6.0, 2.0), (4.0, 1200.0), (3.0, 0.1), 2.0)),
}
