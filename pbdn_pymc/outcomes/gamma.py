"""Positive amounts, whose noise is in proportion to their mean."""

from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.log_linked import Amount
from pbdn_pymc.outcomes.parameters import Own, Positive
from pbdn_pymc.tables.training import Extras


class Gamma(Amount):
    name = "gamma"
    parameters = {"shape": Positive("log_variation", 1.0, 1.0, power=-2.0)}

    @classmethod
    def check(cls, y: np.ndarray | None, extras: Extras) -> None:
        if y is not None and y.min() <= 0:
            raise ValueError(
                f'likelihood="gamma" is for values above 0, but y is {y.min():g} at position '
                f'{y.argmin()}. Use "tweedie" for amounts with zeros.'
            )
        super().check(y, extras)

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        shape = own["shape"] * self.size(extras)
        return pm.Gamma.dist(shape, shape / self.declared_mean(f, extras))

    def _frozen(self, f: np.ndarray, own: Own, extras: Extras) -> Any:
        shape = own["shape"] * self.size(extras)
        return scipy.stats.gamma(shape, scale=self.expected(f, extras) / shape)

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        return self._frozen(f, own, extras).logpdf(y)

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        return self._frozen(f, own, extras).rvs(f.shape[1:], rng)

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        return self.expected(f, extras) ** 2 / (own["shape"] * self.size(extras))

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Use one gamma with the mean and variance of the mixture over the draws."""
        mean, variance = (each[:, None] for each in self.moments(f, own, extras))
        return scipy.stats.gamma.ppf(levels, mean**2 / variance, scale=variance / mean)
