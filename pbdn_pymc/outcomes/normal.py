"""A quantity with normal noise."""

from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.parameters import Own
from pbdn_pymc.outcomes.quantity import Censored, Quantity
from pbdn_pymc.tables.training import Extras


class Normal(Quantity):
    name = "normal"
    noise_moves_mean = False

    def noise(self, own: Own) -> Any:
        return scipy.stats.norm

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.Normal.dist(self.location(f), self.sigma(f, own, pm.math))


class CensoredNormal(Censored, Normal):
    name = "censored_normal"

    def positive_part(self, z: np.ndarray, own: Own) -> np.ndarray:
        return z * scipy.special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
