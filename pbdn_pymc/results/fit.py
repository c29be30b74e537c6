"""A fitted model: what predicting, explaining, diagnosing, saving and exporting all take."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from pbdn_pymc.numerics.draws import quantiles_of, tails
from pbdn_pymc.numerics.rows import Matrix, chunks, dense
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.terms import Terms
from pbdn_pymc.stacking.ensemble import Ensemble
from pbdn_pymc.stacking.projection import Goal
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.targets import codes_among, complete_column, extras_of, numeric_targets
from pbdn_pymc.tables.training import Extras

BULK = 100_000
"""From this many rows x draws, a float32 kernel predicts. It agrees with float64 to about 1e-6."""

FORGOTTEN_EXPOSURE = (
    "The model was fitted with an exposure, so y needs its own. Pass exposure=, or --exposure on "
    "the command line. In cross-validation, call sklearn.set_config(enable_metadata_routing="
    "True) and model.set_fit_request(exposure=True).set_score_request(exposure=True), and pass "
    'params={"exposure": ...}.'
)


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
    has_exposure : bool
        Whether y came with an exposure, which any other y must then have too.
    """

    labels: np.ndarray | None = None
    names: dict[str, str] = field(default_factory=dict)
    rows: int | None = None
    has_exposure: bool = False


@dataclass(frozen=True)
class Portfolio:
    """Features (rows, features) that an explanation compares with, and shares that sum to 1."""

    rows: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Fit:
    """Inputs, a family and weights, whether an estimator or `pm.sample` made them.

    The methods take rows of features, which ``inputs.read`` makes from the user's table. A
    *response* is each class's probability, the mean outcome at an exposure of 1, or the effect of
    a treatment on that.
    """

    inputs: Inputs
    family: Family
    weights: Weights
    target: Target = field(default_factory=Target)
    terms: Terms = field(default_factory=Terms)
    portfolio: Portfolio | None = None

    @property
    def quantity(self) -> str:
        """What a response is, in a word."""
        return self.terms.quantity or self.family.quantity

    @property
    def axis(self) -> pd.Index | None:
        """The labels of the responses: the classes, or the treatments that are compared."""
        if self.target.labels is None:
            return self.terms.axis
        return pd.Index(self.target.labels, name="class", tupleize_cols=False)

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
        parts = list(self._responses(X, most))
        return np.moveaxis(np.concatenate(parts, axis=-1, dtype=float), 0, -1)

    def mean(self, X: Matrix) -> np.ndarray:
        """Return the average of `response_draws`, of shape (rows, responses)."""
        if self._direct:
            return self._direct.mean(X)
        parts = self._responses(X)
        mean = np.concatenate([each.mean(axis=1, dtype=float).T for each in parts])
        return mean if self.target.labels is None else mean / mean.sum(axis=1, keepdims=True)

    def mean_interval(self, X: Matrix, prob: float) -> np.ndarray:
        """Return equal-tailed intervals (rows, responses, 2) of `response_draws`."""
        if isinstance(self.weights, Ensemble):
            return self.weights.mean_interval(X, prob)
        parts = (each.transpose(2, 0, 1) for each in self._responses(X))
        return np.concatenate([quantiles_of(each, tails(prob)) for each in parts])

    def outcome_mean(self, X: Matrix, extras: Extras) -> np.ndarray:
        """Return the mean (rows,) of new outcomes, given all the extra columns."""
        parts = self.outputs(X, extras)
        means = [self.family.mean(f, own)[-1].mean(axis=0) for _, (f, own, _) in parts]
        return np.hstack(means) * extras.get("exposure", 1.0)

    def quantiles(self, X: Matrix, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Return quantiles (rows, levels) of new outcomes."""
        return np.vstack(
            [self.family.quantiles(*given, levels) for _, given in self.outputs(X, extras)]
        )

    def spread(self, X: Matrix, extras: Extras) -> np.ndarray:
        """Return the standard deviation (rows,) of new outcomes."""
        return np.sqrt(
            np.hstack([self.family.moments(*given)[1] for _, given in self.outputs(X, extras)])
        )

    def log_density(self, X: Matrix, y: np.ndarray, extras: Extras) -> np.ndarray:
        """Return each outcome's log-density (rows,), averaged over the draws."""
        parts = self._log_likelihoods(X, y, extras)
        return np.hstack(
            [scipy.special.logsumexp(each, axis=0) - np.log(len(each)) for each in parts]
        )

    def log_likelihood(self, X: Matrix, y: np.ndarray, extras: Extras) -> np.ndarray:
        """Return each outcome's log-density under each draw (draws, rows)."""
        return np.hstack(list(self._log_likelihoods(X, y, extras)))

    def outcome_draws(self, X: Matrix, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """Return a new outcome for each draw and row (draws, rows)."""
        return np.hstack([self.family.draw(*given, rng) for _, given in self.outputs(X, extras)])

    def observed(self, n_rows: int, y: Any, **extras: Any) -> tuple[Any, Extras]:
        """Return a user's y, which may be None, and extra columns, as the family reads them."""
        y, extras = (None, extras) if y is None else self.family.unpacked(y, extras)
        extras, labels = extras_of(n_rows, **extras), self.target.labels
        if y is not None:
            self.check_exposure(extras.get("exposure"))
            y = complete_column(y, "y", n_rows)
            y = numeric_targets(y) if labels is None else codes_among(labels, y)
        self.family.check(y, extras)
        return y, extras

    def check_exposure(self, exposure: Any) -> None:
        """Refuse to compare outcomes with a model that needs their exposure, if they have none."""
        if self.target.has_exposure and exposure is None:
            raise ValueError(FORGOTTEN_EXPOSURE)

    def typical_outputs(self, X: np.ndarray) -> Goal:
        """Describe the posterior by one network's outputs, which a small network can learn."""
        free = {name: each.mean(axis=0, keepdims=True) for name, each in self.weights.own().items()}
        g = np.concatenate([self.terms.form.typical(each) for *_, each in self._evaluated(X)], -1)
        visible, steps = self.terms.visible(X), 0.01 * np.eye(len(g))[..., None, None]
        at, *moved = (
            self.terms.response(self.family, g + step, X, visible, free) for step in (0, *steps)
        )
        sensitivity = np.square((moved - at) / 0.01).sum(axis=(1, 2)).T
        return Goal(visible, g[:, 0].T, sensitivity, {name: each[0] for name, each in free.items()})

    def by_chain(self, draws: np.ndarray) -> np.ndarray:
        """Turn the first axis of draws into (chains, draws). Uneven chains become one."""
        chains = self.weights.chains if len(draws) % self.weights.chains == 0 else 1
        return draws.reshape(chains, -1, *draws.shape[1:])

    def _evaluated(self, X: Matrix, most: int | None = None) -> Iterator[tuple]:
        """Yield chunks of rows, each with its features, what the network reads, and its outputs."""
        draws = min(most or self.weights.count, self.weights.count)
        dtype = "float32" if draws > 1 and X.shape[0] * draws >= BULK else "float64"
        outputs = self.terms.form.outputs(self.family)
        for part in chunks(X.shape[0], 2 * (draws * outputs + X.shape[1] + 100)):
            visible = self.terms.visible(features := dense(X[part]))
            yield (
                part,
                features,
                visible,
                self.weights.evaluate(self.inputs.expand(visible, dtype), most),
            )

    def _responses(self, X: Matrix, most: int | None = None) -> Iterator[np.ndarray]:
        free = self.weights.own(most)
        for _, features, visible, g in self._evaluated(X, most):
            yield self.terms.response(self.family, g, features, visible, free)

    def outputs(self, X: Matrix, extras: Extras) -> Iterator[tuple[slice, tuple[Any, Any, Any]]]:
        """Yield chunks of rows, each with the family's outputs, own variables and extra columns."""
        free = self.weights.own()
        for part, features, visible, g in self._evaluated(X):
            beside = {name: values[part] for name, values in extras.items()}
            f = self.terms.form.combined(g, self.terms.functions(features, visible, beside), free)
            yield part, (f, self.family.values(free), beside)

    def _log_likelihoods(self, X: Matrix, y: np.ndarray, extras: Extras) -> Iterator[np.ndarray]:
        for part, (f, own, beside) in self.outputs(X, extras):
            yield self.family.log_density(f, own, y[part], beside)
