"""Classes without an order. An outcome is the position of its class."""

from typing import Any, Self

import numpy as np
import scipy

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own
from pbdn_pymc.tables.training import Extras, Training


class Classes(Family):
    least = 0.0
    is_discrete = True
    quantity = "probability"

    def log_probabilities(self, f: np.ndarray, own: Own) -> np.ndarray:
        """Return the logarithm of `mean`, of shape (classes, draws, rows)."""
        raise NotImplementedError

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        return self.log_probabilities(f.astype(float), own)[y, :, np.arange(len(y))].T

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        return (self.mean(f, own)[:-1].cumsum(axis=0) < rng.random(f.shape[1:])).sum(axis=0)

    def strata(self, rows: Training) -> np.ndarray:
        return rows.y


class Bernoulli(Classes):
    """The output is the log odds of the second class."""

    name = "bernoulli"

    @classmethod
    def check(cls, y: np.ndarray | None, extras: Extras) -> None:
        if y is not None and (wrong := y[(y != 0) & (y != 1)]).size:
            raise ValueError(f"y must hold only 0 and 1, but it holds {wrong[0]:g}.")
        super().check(y, extras)

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=f[0])

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.concatenate([f, -f])))

    def log_probabilities(self, f: np.ndarray, own: Own) -> np.ndarray:
        return -np.logaddexp(0, np.concatenate([f, -f]))


class Categorical(Classes):
    """Each class has an output, which is its logit."""

    name = "categorical"

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        return cls(max(int(y.max()) + 1, 2))

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.Categorical.dist(logit_p=f.T)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        odds = np.exp(f - f.max(axis=0, keepdims=True))
        return odds / odds.sum(axis=0, keepdims=True)

    def log_probabilities(self, f: np.ndarray, own: Own) -> np.ndarray:
        return scipy.special.log_softmax(f, axis=0)
