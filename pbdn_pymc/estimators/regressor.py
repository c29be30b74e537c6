"""The regressor that learns its own widths and depth."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.posterior import PosteriorViews
from pbdn_pymc.explain.summary import Summary
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.joint_heads import COUNTS
from pbdn_pymc.network.rows import dense
from pbdn_pymc.network.stack import Network
from pbdn_pymc.options import check_choice, check_number
from pbdn_pymc.tables.targets import amounts, complete_column, numeric_targets
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    from xarray import DataArray

CENSORED = ("censored_normal", "censored_student_t")
LIKELIHOODS = ("auto", "normal", "student_t", *CENSORED, *COUNTS)

ZEROS = 0.05
"""The default censors at 0 if that is the least value of y, and that of this share of the rows.

A density would gain without limit by fitting those rows exactly, and neglect the others.
"""


class PBDNRegressor(RegressorMixin, PosteriorViews):
    """A parsimonious Bayesian deep network for a quantity or a count, with intervals.

    ::

        reg = pb.PBDNRegressor(random_state=0).fit(X, y)
        reg.predict(X_new), reg.predict_interval(X_new, prob=0.9)

    It builds a small network that tells high y from low, samples a joint network
    under the likelihood, and refits the small one to that posterior's mean.

    Parameters
    ----------
    likelihood : str, default="auto"
        "normal", or "student_t", which resists outliers in y. "censored_normal" and
        "censored_student_t" are the same with all that falls below 0 observed as 0. "poisson" and
        "negative_binomial" are for counts, and take an exposure. "auto" chooses one from y.
    criterion, depth, max_depth, max_hyperplanes, prior
        How the small network is built, as in `PBDNClassifier`.
    chains, draws, tune, sweeps, warm_start, n_jobs, progressbar, random_state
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

    def __init__(
        self,
        likelihood: str = "auto",
        *,
        criterion: str = "aic_eps",
        depth: int | None = None,
        max_depth: int = 10,
        max_hyperplanes: int = 20,
        prior: Prior | None = None,
        chains: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        sweeps: int = 2,
        warm_start: bool = False,
        n_jobs: int | None = None,
        progressbar: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.likelihood = likelihood
        self.criterion = criterion
        self.depth = depth
        self.max_depth = max_depth
        self.max_hyperplanes = max_hyperplanes
        self.prior = prior
        self.chains = chains
        self.draws = draws
        self.tune = tune
        self.sweeps = sweeps
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.progressbar = progressbar
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.likelihood in COUNTS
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
        check_choice("likelihood", self.likelihood, LIKELIHOODS)
        if y is not None:
            counts = self.likelihood == "auto" and exposure is not None
            _checked("negative_binomial" if counts else self.likelihood, numeric_targets(y))
        if self.likelihood != "auto":
            _check_exposure(self.likelihood, exposure)
        return self._fit(X, y, sample_weight=sample_weight, groups=groups, exposure=exposure)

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
        return self._predictor().mean(matrix)[:, 0] * self._factors(exposure, matrix.shape[0])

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
        check_number("prob", prob, above=0, below=1)
        check_choice("kind", kind, ("outcome", "mean"))
        matrix, joint = self._read(X), self._joint("predict_interval")
        if kind == "outcome":
            return joint.outcome_interval(matrix, prob, self._exposure(exposure, matrix.shape[0]))
        return (
            joint.mean_interval(matrix, prob)[:, 0]
            * self._factors(exposure, matrix.shape[0])[:, None]
        )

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
        draws = super().predict_draws(X)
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

    def _likelihood(self, rows: Training) -> str:
        return self.likelihood_

    def _exposure(self, exposure: Any, n_rows: int) -> np.ndarray | None:
        _check_exposure(self.likelihood_, exposure)
        return None if exposure is None else amounts(exposure, "exposure", n_rows, zero=False)

    def _factors(self, exposure: Any, n_rows: int) -> np.ndarray:
        checked = self._exposure(exposure, n_rows)
        return np.ones(n_rows) if checked is None else checked

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        return _checked(self.likelihood_, numeric_targets(complete_column(y, "y", n_rows)))

    def _sides(self, rows: Training) -> np.ndarray:
        from pbdn_pymc.stacking.quantities import halves

        if len(rows.y) < 2:
            raise ValueError("X has 1 sample, or copies of one; a regressor needs at least two.")
        self.likelihood_ = _chosen(rows) if self.likelihood == "auto" else self.likelihood
        return halves(_rates(rows))

    def _with_heads(self, rows: Training, X: np.ndarray, target: np.ndarray) -> Network:
        from pbdn_pymc.stacking.quantities import with_linear_heads

        layers = self.networks_[self.representative_].network.layers
        return with_linear_heads(layers, X, target, self.likelihood_ in COUNTS + CENSORED)

    def _describe(self, rows: Training, sample: Training) -> np.ndarray | None:
        from pbdn_pymc.diagnosis.fit_warnings import joint_statistics, probe_rows

        if self.joint_ is not None:
            self.diagnostics_, draws = joint_statistics(self.joint_, rows, "mean")
            return draws
        # The fit was interrupted. Until it is finished, a head fitted to the rows predicts.
        probes, self.diagnostics_ = probe_rows(len(rows.y)), None
        self.projected_ = self._with_heads(
            rows, dense(rows.matrix[probes]), _rates(rows)[probes, None]
        )
        return None

    def _warn(self, rows: Training, draws: np.ndarray) -> None:
        from pbdn_pymc.diagnosis import convergence, fit_warnings

        fit_warnings.check_truncation(self.networks_, ["low", "high"], self.max_hyperplanes)
        span = 4 * _rates(rows).std() or np.inf
        convergence.check_chains(draws, fit_warnings.REMEDY, "predicted means", span)

    def _has_draws(self) -> bool:
        return self.joint_ is not None


def _chosen(rows: Training) -> str:
    from pbdn_pymc.stacking.quantities import is_skewed

    if rows.exposure is not None:
        return "negative_binomial"
    zeros = rows.y.min() == 0 < rows.y.max() and np.mean(rows.y == 0) >= ZEROS
    return "censored_normal" if zeros or is_skewed(rows.y) else "normal"


def _checked(likelihood: str, y: np.ndarray) -> np.ndarray:
    if likelihood in COUNTS + CENSORED and y.min() < 0:
        raise ValueError(
            f'likelihood="{likelihood}" is for values from 0, but y is {y.min():g} at position '
            f'{y.argmin()}. Use likelihood="normal".'
        )
    return y


def _check_exposure(likelihood: str, exposure: Any) -> None:
    if exposure is not None and likelihood not in COUNTS:
        raise ValueError(
            f'An exposure is for counts, but likelihood is "{likelihood}". Use "poisson" or '
            '"negative_binomial".'
        )


def _rates(rows: Training) -> np.ndarray:
    return rows.y if rows.exposure is None else rows.y / rows.exposure
