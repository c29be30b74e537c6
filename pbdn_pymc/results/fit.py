"""A fitted model: what predicting, explaining, diagnosing, saving and exporting all take."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy

from pbdn_pymc.numerics.draws import quantiles_of, tails
from pbdn_pymc.numerics.rows import Matrix, chunks
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own
from pbdn_pymc.stacking.ensemble import Ensemble
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.targets import codes_among, complete_column, extras_of, numeric_targets
from pbdn_pymc.tables.training import Extras

BULK = 100_000
"""From this many rows x draws, a float32 kernel predicts. It agrees with float64 to about 1e-6."""


@dataclass(frozen=True)
class Target:
    """How the user named the outcome.

    Attributes
    ----------
    labels : ndarray or None
        The classes.
    names : dict
        The names of the series that were given as "y", "exposure" and so on.
    rows : int or None
        The number of training rows. Older files do not say.
    """

    labels: np.ndarray | None = None
    names: dict[str, str] = field(default_factory=dict)
    rows: int | None = None


@dataclass(frozen=True)
class Fit:
    """Inputs, a family and weights, whether an estimator or `pm.sample` made them.

    The methods take rows of features, which ``inputs.read`` makes from the user's table. A
    *response* is each class's probability, or the mean outcome at an exposure of 1.
    """

    inputs: Inputs
    family: Family
    weights: Weights
    target: Target = field(default_factory=Target)

    @cached_property
    def _direct(self) -> Any:
        """The weights, if they have heads of their own that give the response."""
        return self.weights if self.weights.gives_response else None

    @property
    def order(self) -> np.ndarray:
        """The positions of the classes from the lowest, or as they are if they have no order."""
        return np.argsort(
            getattr(self.family, "ranks", range(len(cast(np.ndarray, self.target.labels))))
        )

    def response_draws(self, X: Matrix, most: int | None = None) -> np.ndarray:
        """Return the responses (draws, rows, responses) in all the draws, or in `most` of them."""
        if self._direct:
            return self._direct.response_draws(X, most)
        parts = [self.family.mean(f, own) for _, f, own in self._outputs(X, most)]
        return np.moveaxis(np.concatenate(parts, axis=-1, dtype=float), 0, -1)

    def mean(self, X: Matrix) -> np.ndarray:
        """Return the average of `response_draws`, of shape (rows, responses)."""
        if self._direct:
            return self._direct.mean(X)
        parts = (self.family.mean(f, own) for _, f, own in self._outputs(X))
        mean = np.concatenate([each.mean(axis=1, dtype=float).T for each in parts])
        return mean if self.target.labels is None else mean / mean.sum(axis=1, keepdims=True)

    def mean_interval(self, X: Matrix, prob: float) -> np.ndarray:
        """Return equal-tailed intervals (rows, responses, 2) of `response_draws`."""
        if isinstance(self.weights, Ensemble):
            return self.weights.mean_interval(X, prob)
        parts = (self.family.mean(f, own).transpose(2, 0, 1) for _, f, own in self._outputs(X))
        return np.concatenate([quantiles_of(each, tails(prob)) for each in parts])

    def quantiles(self, X: Matrix, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Return quantiles (rows, levels) of new outcomes."""
        parts = self._outputs(X)
        return np.vstack(
            [self.family.quantiles(f, o, _at(extras, at), levels) for at, f, o in parts]
        )

    def spread(self, X: Matrix, extras: Extras) -> np.ndarray:
        """Return the standard deviation (rows,) of new outcomes."""
        parts, moments = self._outputs(X), self.family.moments
        return np.sqrt(np.hstack([moments(f, own, _at(extras, at))[1] for at, f, own in parts]))

    def log_density(self, X: Matrix, y: np.ndarray, extras: Extras) -> np.ndarray:
        """Return each outcome's log-density (rows,), averaged over the draws."""
        parts, density = self._outputs(X), self.family.log_density
        each = (density(f, own, y[at], _at(extras, at)) for at, f, own in parts)
        return np.hstack([scipy.special.logsumexp(one, axis=0) - np.log(len(one)) for one in each])

    def log_likelihood(self, X: Matrix, y: np.ndarray, extras: Extras) -> np.ndarray:
        """Return each outcome's log-density under each draw (draws, rows)."""
        parts, density = self._outputs(X), self.family.log_density
        return np.hstack([density(f, own, y[at], _at(extras, at)) for at, f, own in parts])

    def outcome_draws(self, X: Matrix, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """Return a new outcome for each draw and row (draws, rows)."""
        parts = self._outputs(X)
        return np.hstack([self.family.draw(f, own, _at(extras, at), rng) for at, f, own in parts])

    def observed(self, n_rows: int, y: Any, **extras: Any) -> tuple[Any, Extras]:
        """Return a user's y, which may be None, and extra columns, as the family reads them."""
        y, inside = (None, {}) if y is None else self.family.unpacked(y)
        extras, labels = extras_of(n_rows, **extras | inside), self.target.labels
        if y is not None:
            y = complete_column(y, "y", n_rows)
            y = numeric_targets(y) if labels is None else codes_among(labels, y)
        self.family.check(y, extras)
        return y, extras

    def typical_outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """Describe the posterior by one network's outputs, which a small network can learn.

        Returns
        -------
        outputs, sensitivity : ndarray of shape (rows, outputs)
            The mean outputs, and the square of the response's slope in each.
        free : dict
            The means of the likelihood's free variables.
        """
        free = {name: each.mean(keepdims=True) for name, each in self.weights.own().items()}
        f = np.concatenate(
            [f.mean(axis=1, keepdims=True, dtype=float) for _, f, _ in self._outputs(X)], -1
        )
        own, steps = self.family.values(free), 0.01 * np.eye(len(f))[..., None, None]
        slopes = [
            (self.family.mean(f + step, own) - self.family.mean(f, own)) / 0.01 for step in steps
        ]
        return (
            f[:, 0].T,
            np.square(slopes).sum(axis=(1, 2)).T,
            {n: v.item() for n, v in free.items()},
        )

    def by_chain(self, draws: np.ndarray) -> np.ndarray:
        """Turn the first axis of draws into (chains, draws). Uneven chains become one."""
        chains = self.weights.chains if len(draws) % self.weights.chains == 0 else 1
        return draws.reshape(chains, -1, *draws.shape[1:])

    def _outputs(self, X: Matrix, most: int | None = None) -> Iterator[tuple[slice, Any, Own]]:
        """Yield chunks of rows, each with its outputs and the likelihood's own variables."""
        own = (free := self.weights.own(most)) and self.family.values(free)
        draws = min(most or self.weights.count, self.weights.count)
        dtype = "float32" if draws > 1 and X.shape[0] * draws >= BULK else "float64"
        for part in chunks(X.shape[0], 2 * (draws * self.family.outputs + X.shape[1] + 100)):
            yield part, self.weights.evaluate(self.inputs.expand(X[part], dtype), most), own


def _at(extras: Extras, rows: slice) -> Extras:
    return {name: values[rows] for name, values in extras.items()}
