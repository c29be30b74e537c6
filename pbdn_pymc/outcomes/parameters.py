"""A likelihood's own variables. Each is a function of one free variable, which a sampler moves."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

type Own = Mapping[str, Any]
"""Variables by name: draws of shape (draws, 1) or (draws, size), or symbolic values."""


class Positive(NamedTuple):
    """The variable ``least + exp(free) ** power``, where exp(free) is Gamma(shape, rate)."""

    free: str
    shape: float
    rate: float
    least: float = 0.0
    power: float = 1.0

    @property
    def start(self) -> float:
        """A typical value of the free variable."""
        return float(np.log(self.shape / self.rate))

    def value(self, free: Own, maths: Any) -> Any:
        return self.least + maths.exp(free[self.free]) ** self.power

    def prior(self, start: float, dtype: str) -> Any:
        """Return the PyMC distribution of the free variable."""
        from pbdn_pymc.backend.variables import LogScale

        return LogScale.dist(*np.array([self.shape, self.rate, start], dtype))


class Signed(NamedTuple):
    """The variable ``sigma * free``, where the free one is a standard normal."""

    free: str
    sigma: float
    start: float = 0.0

    def value(self, free: Own, maths: Any) -> Any:
        return self.sigma * free[self.free]

    def prior(self, start: float, dtype: str) -> Any:
        """Return the PyMC distribution of the free variable."""
        from pbdn_pymc.backend.variables import Location

        return Location.dist(np.array(start, dtype))


class Vector(NamedTuple):
    """Several standard normals."""

    free: str
    size: int

    @property
    def start(self) -> np.ndarray:
        return np.zeros(self.size)

    def value(self, free: Own, maths: Any) -> Any:
        return free[self.free]

    def prior(self, start: Any, dtype: str) -> Any:
        """Return the PyMC distribution of the free variable."""
        return Signed(self.free, 1.0).prior(start, dtype)


type Parameter = Positive | Signed | Vector
