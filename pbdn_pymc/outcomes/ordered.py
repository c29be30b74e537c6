"""Ordered classes: a latent quantity with logistic noise, cut into one stretch for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np

from pbdn_pymc.numerics.links import softplus
from pbdn_pymc.outcomes.classes import Classes
from pbdn_pymc.outcomes.parameters import Own, Parameter, Positive
from pbdn_pymc.outcomes.quantity import noise_factor
from pbdn_pymc.tables.training import Extras

FAR = 1e6
"""The outer ends of the lowest and the highest stretch."""


@dataclass(frozen=True)
class Ordered(Classes):
    """The first output is the latent quantity, and the second scales its noise.

    The middle cutpoint is 0, since the network has an intercept. An outcome is the position of its
    class among the sorted labels, and `ranks` gives each class's place in the true order.
    """

    name = "ordered"

    outputs: int = 2
    ranks: tuple[int, ...] = (0, 1)

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        return cls(ranks=tuple(range(max(int(y.max()) + 1, 2))))

    @property
    def parameters(self) -> Mapping[str, Parameter]:  # type: ignore[override]
        """The width of each stretch but the two outer ones."""
        inner = range(1, len(self.ranks) - 1)
        return {f"width_{k}": Positive(f"log_width_{k}", 1.0, 0.3, least=1e-3) for k in inner}

    @property
    def noise_outputs(self) -> tuple[int, ...]:
        return (1,)

    def _ends(self, own: Own) -> tuple[list, list]:
        """Return the lower and the upper end of each class's stretch."""
        cuts = list(accumulate((own[name] for name in self.parameters), initial=0.0))
        ends = [-FAR, *(cut - cuts[len(cuts) // 2] for cut in cuts), FAR]
        return [ends[rank] for rank in self.ranks], [ends[rank + 1] for rank in self.ranks]

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        ends = (pt.stack([pt.cast(end, "float64") for end in side]) for side in self._ends(own))
        form = {"signature": "(),(),(k),(k)->()", "dtype": "int64"}
        return pm.CustomDist.dist(
            f[0], noise_factor(f[1], pt), *ends, dist=_drawn, logp=_logp, **form
        )

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return np.exp(self.log_probabilities(f, own))

    def log_probabilities(self, f: np.ndarray, own: Own) -> np.ndarray:
        location, scale = f[0].astype(float), noise_factor(f[1], np)
        stretches = zip(*self._ends(own), strict=True)
        return np.stack([_log_between(location, scale, *ends, np, softplus) for ends in stretches])


def _log_between(location: Any, scale: Any, low: Any, high: Any, maths: Any, softplus: Any) -> Any:
    """Return the logarithm of the logistic distribution's mass between two ends."""
    inside = maths.log(-maths.expm1((low - high) / scale))
    return inside - softplus((low - location) / scale) - softplus((location - high) / scale)


def _drawn(location: Any, scale: Any, low: Any, high: Any, size: Any) -> Any:
    import pymc as pm

    latent = pm.Logistic.dist(location, scale, size=size)[..., None]
    return ((low <= latent) & (latent < high)).argmax(axis=-1)


def _logp(y: Any, location: Any, scale: Any, low: Any, high: Any) -> Any:
    import pytensor.tensor as pt

    return _log_between(location, scale, low.ravel()[y], high.ravel()[y], pt, pt.softplus)
