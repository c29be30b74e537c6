"""Counts, by the Poisson and the negative binomial.

Their densities are written out, because SciPy gives none to an outcome that is not whole.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.log_linked import LogLinked
from pbdn_pymc.outcomes.parameters import Own, Positive
from pbdn_pymc.tables.training import Extras, Training


class Count(LogLinked):
    is_discrete = True

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Use one negative binomial with the mean and variance of the mixture over the draws."""
        mean, variance = (each[:, None] for each in self.moments(f, own, extras))
        alpha = mean**2 / np.maximum(variance - mean, 1e-8 * mean)
        return scipy.stats.nbinom.ppf(levels, alpha, alpha / (alpha + mean))

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        mean = self.expected(f, extras)
        return mean + mean**2 / own.get("alpha", np.inf)

    def as_sampled(self, rows: Training) -> Training:
        """Share a count that is not whole between its two neighbours, which has the same slope."""
        if not (above := rows.y % 1).any():
            return rows
        weights = np.ravel([1 - above, above] * rows.weights)
        twice = rows.at(np.tile(np.arange(len(above)), 2))
        return replace(twice, y=np.append(rows.y - above, rows.y - above + 1), weights=weights)


class Poisson(Count):
    name = "poisson"

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.Poisson.dist(self.declared_mean(f, extras))

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        mean = self.expected(f, extras)
        return scipy.special.xlogy(y, mean) - scipy.special.gammaln(y + 1) - mean

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.expected(f, extras))


class NegativeBinomial(Count):
    name = "negative_binomial"
    parameters = {"alpha": Positive("log_dispersion", 1.0, 1.0, power=-2.0)}

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.NegativeBinomial.dist(self.declared_mean(f, extras), own["alpha"])

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        mean, alpha, gammaln = self.expected(f, extras), own["alpha"], scipy.special.gammaln
        ways = gammaln(y + alpha) - gammaln(alpha) - gammaln(y + 1)
        return ways + scipy.special.xlogy(y, mean / (alpha + mean)) - alpha * np.log1p(mean / alpha)

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        alpha = own["alpha"]
        return rng.negative_binomial(alpha, alpha / (alpha + self.expected(f, extras)))
