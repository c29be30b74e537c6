"""The regressor that learns its own widths and depth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.numerics.draws import tails
from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.registry import FAMILIES, family_for, family_named
from pbdn_pymc.results.summary import Summary
from pbdn_pymc.tables.targets import numeric_targets
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    from xarray import DataArray


@dataclass(repr=False, eq=False)
class PBDNRegressor(RegressorMixin, PBDN):
    """A parsimonious Bayesian deep network for a quantity or a count, with intervals.

    ::

        reg = pb.PBDNRegressor(random_state=0).fit(X, y)
        reg.predict(X_new), reg.predict_interval(X_new, prob=0.9)

    It builds a small network that tells high y from low, samples a joint network
    under the likelihood, and refits the small one to that posterior's mean.

    Parameters
    ----------
    likelihood : str, default="auto"
        "normal"; "student_t", which resists outliers; or "skewed", whose noise has a learned shape.
        With "censored_" before one of these, all that falls below 0 is observed as 0. "poisson"
        and "negative_binomial" are for counts, and take an exposure. "auto" chooses one from y.
    criterion, depth, max_depth, max_hyperplanes, prior
        How the small network is built, as in `PBDNClassifier`.
    chains, draws, tune, ess, sweeps, warm_start, n_jobs, progressbar, random_state
        As in `PBDNClassifier`.

    Attributes
    ----------
    likelihood_ : str
        The likelihood that was fitted.
    depth_ : int
    widths_ : tuple of int
        The layers of the small network, which `compact` keeps.
    selection_ : pandas.DataFrame
        A row for each depth tried. Its scores are those of telling high y from low.
    fidelity_ : float
        The share of the variance of `predict`, over the training rows, that `compact` reproduces.
    prediction_cost_ : float
        The multiplications of one prediction, divided by those of linear regression.
    """

    likelihood: str = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = FAMILIES.get(str(self.likelihood), Family).least == 0
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the model. An interrupt keeps the finished layers, for `warm_start`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
        y : array of shape (rows,)
            In its own units, however skewed.
        sample_weight, groups : arrays of shape (rows,), optional
            As in `PBDNClassifier.fit`.
        exposure : array of shape (rows,), optional
            For counts: the time or size by which each row's mean is multiplied.

        Returns
        -------
        self
        """
        named = None if self.likelihood == "auto" else family_named(self.likelihood, "prediction")

        def family_of(rows: Training) -> type[Family]:
            if len(rows.y) < 2:
                raise ValueError(
                    "X has 1 sample, or copies of one; a regressor needs at least two."
                )
            family = named or family_for(rows)
            family.check(numeric_targets(y), rows.extras)  # an error names the user's own row
            return family

        return self._fit(family_of, X, y, sample_weight, groups, {"exposure": exposure})

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """Return the posterior mean of the outcome.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exposure : array of shape (rows,), optional
            For counts. Without it, the prediction is for an exposure of 1.

        Returns
        -------
        ndarray of shape (rows,)
        """
        matrix = self._read(X)
        return self.fit_.mean(matrix)[:, 0] * self._factors(exposure, matrix.shape[0])

    def predict_interval(
        self, X: Any, prob: float = 0.9, *, kind: str = "outcome", exposure: Any = None
    ) -> np.ndarray:
        """Return equal-tailed intervals.

        Parameters
        ----------
        X : table of shape (rows, columns)
        prob : float, default=0.9
        kind : {"outcome", "mean"}, default="outcome"
            The interval is for a new outcome, or for its mean, which is far narrower.
        exposure : array of shape (rows,), optional
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper end.
        """
        check_choice("kind", kind, ("outcome", "mean"))
        matrix, fit = self._read(X), self._joint("predict_interval")
        if kind == "mean":
            factors = self._factors(exposure, matrix.shape[0])
            return fit.mean_interval(matrix, prob)[:, 0] * np.reshape(factors, (-1, 1))
        _, extras = fit.observed(matrix.shape[0], None, exposure=exposure)
        return fit.quantiles(matrix, extras, tails(prob))

    def predict_draws(self, X: Any, exposure: Any = None) -> "DataArray":
        """Return posterior draws of the mean outcome. Their mean is the prediction.

        Parameters
        ----------
        X, exposure
            As in `predict`.

        Returns
        -------
        xarray.DataArray of shape (chain, draw, row)
        """
        from pbdn_pymc.results.idata import labelled_draws

        draws = labelled_draws(self._with_draws("predict_draws"), X)
        return draws.copy(data=draws.values * self._factors(exposure, draws.sizes["row"]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Return R², the share of the variance of y (rows,) that `predict` explains."""
        from sklearn.metrics import r2_score  # slow to import, and predicting does not need it

        return r2_score(y, self.predict(X, exposure), sample_weight=sample_weight)

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, and how closely `compact` follows.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        check_is_fitted(self)
        shape = (
            f"A {self.likelihood_} outcome from {len(self.encoder_.names):,} features: depth "
            f"{self.depth_}, widths {list(self.widths_)}."
        )
        return Summary(repr(self), (shape, *self._facts()), {"Depth": self.selection_})

    def _factors(self, exposure: Any, n_rows: int) -> Any:
        return self.fit_.observed(n_rows, None, exposure=exposure)[1].get("exposure", 1.0)
