"""The regressor that learns its own widths and depth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.preparing import Prepared, quantity_family
from pbdn_pymc.numerics.draws import tails
from pbdn_pymc.options import check_choice, check_number
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.registry import FAMILIES
from pbdn_pymc.tables.targets import required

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
        "flexible" learns a transformation of y, with a point mass at each common value. "auto"
        uses it, or "normal" where held-out rows favour that. "student_t" resists outliers, and
        "skewed" learns the shape of the noise. With "censored_" before one of the last three, all
        that falls below 0 is observed as 0. "poisson" and "negative_binomial" are for counts,
        "gamma" for positive amounts and "tweedie" for amounts with zeros. Those four take an
        exposure, and given one "auto" chooses among them.
    monotonic_cst : dict or sequence, optional
        1 for each column that can only raise the prediction, and -1 for one that can only lower it.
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
            For counts and amounts: the time or size by which each row's mean is multiplied.

        Returns
        -------
        self
        """

        def family_of(prepared: Prepared) -> Family:
            return quantity_family(self.likelihood, y, prepared.rows, Flexible)

        return self._fit(family_of, X, y, sample_weight, groups, {"exposure": exposure})

    def predict(self, X: Any, exposure: Any = None, *, return_std: bool = False) -> Any:
        """Return the posterior mean of the outcome.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exposure : array of shape (rows,), optional
            For counts and amounts. Without it, the prediction is for an exposure of 1.
        return_std : bool, default=False
            Also return the standard deviation of a new outcome, which includes its noise.

        Returns
        -------
        ndarray of shape (rows,), or a pair of them
        """
        matrix = self._read(X)
        _, extras = self.fit_.observed(matrix.shape[0], None, exposure=exposure)
        mean = self.fit_.mean(matrix)[:, 0] * extras.get("exposure", 1.0)
        return (mean, self._joint("return_std").spread(matrix, extras)) if return_std else mean

    def predict_quantiles(self, X: Any, quantiles: Any, exposure: Any = None) -> np.ndarray:
        """Return quantiles of a new outcome.

        Parameters
        ----------
        X, exposure
            As in `predict`.
        quantiles : sequence of float
            Each between 0 and 1.

        Returns
        -------
        ndarray of shape (rows, quantiles)
        """
        matrix, levels = self._read(X), np.ravel(quantiles).tolist()
        for level in levels or [None]:
            check_number("Each of quantiles", level, above=0, below=1)
        _, extras = self.fit_.observed(matrix.shape[0], None, exposure=exposure)
        return self._joint("predict_quantiles").quantiles(matrix, extras, np.array(levels))

    def log_density(self, X: Any, y: Any, exposure: Any = None) -> np.ndarray:
        """Return the logarithm of each outcome's density, averaged over the posterior.

        Parameters
        ----------
        X, exposure
            As in `predict`.
        y : array of shape (rows,)

        Returns
        -------
        ndarray of shape (rows,)
            A value with a point mass has its probability, which cannot be compared with a density.
        """
        matrix, fit = self._read(X), self._joint("log_density")
        return fit.log_density(
            matrix, *fit.observed(matrix.shape[0], required(y), exposure=exposure)
        )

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

        predicted = self.predict(X, exposure)
        self.fit_.check_exposure(exposure)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def _factors(self, exposure: Any, n_rows: int) -> Any:
        return self.fit_.observed(n_rows, None, exposure=exposure)[1].get("exposure", 1.0)
