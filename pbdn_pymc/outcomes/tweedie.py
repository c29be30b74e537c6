"""Amounts with zeros: a Poisson number of claims, each of a gamma size.

With claims of a given shape, the variance grows as the mean to the power (shape + 2) / (shape + 1),
which lies between 1 and 2. Both the shape and the dispersion are learned. The dispersion is that of
an outcome in units of the typical mean.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.log_linked import Amount
from pbdn_pymc.outcomes.parameters import Own, Positive
from pbdn_pymc.tables.training import Extras

TERMS = np.arange(21.0)[:, None]
"""A sum over the number of claims takes this many, evenly spaced round the likeliest."""


class Tweedie(Amount):
    name = "tweedie"
    parameters = {
        "dispersion": Positive("log_dispersion", 0.5, 0.05),
        "claim_shape": Positive("log_claim_shape", 2.0, 1.0, least=0.05),
    }

    def _claims(self, mean: Any, own: Own, extras: Extras) -> Any:
        """Return the expected number of claims."""
        size, excess = self.size(extras), own["claim_shape"] / (own["claim_shape"] + 1)
        relative = mean / (size * self.usual_exposure * self.spread)
        return size * relative**excess / (own["dispersion"] * excess)

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        mean, one = self.declared_mean(f, extras), pm.math.ones_like(f[0])
        given = mean, self._claims(mean, own, extras), self._claims(one, own, extras)
        return pm.CustomDist.dist(*given, own["claim_shape"], dist=_drawn, logp=_logp)

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        mean, shape, paid = self.expected(f, extras), own["claim_shape"], y > 0
        claims, base = self._claims(mean, own, extras), self._claims(np.ones(len(y)), own, extras)
        density = -claims * (1 + shape * y / mean)
        series = partial(_log_series, y[paid], maths=np, special=scipy.special)
        density[:, paid] += [series(each[paid], one) for each, one in zip(base, shape, strict=True)]
        return density

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        mean, shape = self.expected(f, extras), own["claim_shape"]
        claims = self._claims(mean, own, extras)
        return rng.gamma(rng.poisson(claims) * shape, mean / (claims * shape))

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        mean = self.expected(f, extras)
        return mean**2 * (1 + 1 / own["claim_shape"]) / self._claims(mean, own, extras)

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Use one such distribution with the mean and variance of the mixture over the draws."""
        from scipy.optimize.elementwise import find_root

        mean, variance = (each[:, None] for each in self.moments(f, own, extras))
        shape = own["claim_shape"].mean()
        claims, level = np.broadcast_arrays(mean**2 * (1 + 1 / shape) / variance, levels)
        paid, found = level > np.exp(-claims), np.zeros(level.shape)

        def excess(total: np.ndarray, claims: np.ndarray, level: np.ndarray) -> np.ndarray:
            counts, stride = _counts_near(claims, np.sqrt(claims), np)
            above = scipy.stats.poisson.pmf(counts, claims) * scipy.special.gammaincc(
                counts * shape, total
            )
            return 1 - level - stride * above.sum(axis=0)

        highest = shape * claims + np.sqrt(claims * shape * (shape + 1) / (1 - level))  # Cantelli
        given = {"args": (claims[paid], level[paid]), "tolerances": {"xrtol": 1e-6}}
        found[paid] = find_root(excess, (0.0, highest[paid]), **given).x
        return found * mean / (claims * shape)


def _counts_near(peak: Any, spread: Any, maths: Any) -> tuple[Any, Any]:
    """Return numbers of claims (terms, rows) from 1 up that cover a peak, and their spacing."""
    stride = maths.maximum(maths.ceil(spread / 2), 1)
    return maths.maximum(maths.floor(peak) - stride * (len(TERMS) // 2), 1) + stride * TERMS, stride


def _log_series(y: Any, base: Any, shape: Any, maths: Any, special: Any) -> Any:
    """Return the part of the log-density of y > 0 that does not depend on the mean.

    `base` is the expected number of claims where the mean is 1.
    """
    peak = base * y ** (shape / (shape + 1))
    counts, stride = _counts_near(peak, maths.sqrt(peak / (shape + 1)), maths)
    each = (shape + 1) * maths.log(peak) + shape * maths.log(shape)
    terms = counts * each - special.gammaln(counts + 1) - special.gammaln(counts * shape)
    return special.logsumexp(terms, axis=0) + maths.log(stride / y)


def _drawn(mean: Any, claims: Any, base: Any, shape: Any, size: Any) -> Any:
    import pymc as pm

    count = pm.Poisson.dist(claims, size=size)
    return (count > 0) * pm.Gamma.dist(pm.math.maximum(count, 1) * shape, claims * shape / mean)


def _logp(y: Any, mean: Any, claims: Any, base: Any, shape: Any) -> Any:
    import pytensor.tensor as pt

    paid = pt.nonzero(y > 0)  # most rows have no claim, and need no series
    series = _log_series(y[paid], base[paid], shape.ravel()[0], pt, pt)
    return (-claims * (1 + shape * y / mean))[paid].inc(series)
