"""The estimator of times to an event."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.preparing import Prepared
from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.linked import Linked
from pbdn_pymc.outcomes.survival import Survival
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.response import fit_of
from pbdn_pymc.results.scores import concordance
from pbdn_pymc.tables.targets import extras_of, numeric_targets, required

if TYPE_CHECKING:
    from xarray import DataArray

KINDS = ("survival", "median", "restricted_mean")


@dataclass(repr=False, eq=False)
class PBDNSurvival(PBDN):
    """A deep network for times to an event, whose hazards need not be proportional.

    ::

        life = pb.PBDNSurvival(random_state=0).fit(X, frame[["time", "event"]])
        life.predict_survival(X_new, times=[1, 2, 5])

    The options and attributes are those of `PBDNRegressor`, without `likelihood`. Effects,
    importance and reasons explain the risk that `predict` gives.

    Attributes
    ----------
    horizon_ : float
        About the last time that was followed. Beyond it, the last period's hazard goes on.
    """

    horizon_ = part_of("fit_", "family.horizon")

    def fit(
        self, X: Any, y: Any, entry: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model. An interrupt keeps the finished layers, for `warm_start`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
        y : frame with the columns "time" and "event", or scikit-survival's structured array
            The event is 1 if it happened at that time, and 0 if follow-up ended without it.
        entry : array of shape (rows,), optional
            The time at which each subject came under observation, if that was not 0.
        sample_weight, groups : arrays of shape (rows,), optional
            As in `PBDNClassifier.fit`.

        Returns
        -------
        self
        """
        time, extras = Survival.unpacked(required(y))

        def family_of(prepared: Prepared) -> Family:
            Survival.check(numeric_targets(time), extras_of(len(time), entry=entry))
            return Survival.of(prepared.rows.y, prepared.rows.extras)

        return self._fit(family_of, X, time, sample_weight, groups, extras | {"entry": entry})

    def predict(self, X: Any) -> np.ndarray:
        """Return a risk (rows,) from 0 to 1, which is higher for a shorter life.

        It is the share of the time up to `horizon_` that the subject is expected to lose.
        """
        return fit_of(self).mean(self._read(X))[:, 0]

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Return the chance of no event until each of the times, of shape (rows, times)."""
        return self._view("survival", () if times is None else times).mean(self._read(X))

    def predict_survival_function(self, X: Any) -> np.ndarray:
        """Return a function of time for each row, as scikit-survival's scorers ask for."""
        matrix = self._read(X)

        def curve(row: int, times: Any) -> np.ndarray:
            return (
                self._view("survival", times).mean(matrix[row : row + 1]).reshape(np.shape(times))
            )

        return np.array([partial(curve, row) for row in range(matrix.shape[0])], dtype=object)

    def predict_median(self, X: Any) -> np.ndarray:
        """Return the time (rows,) at which `predict_survival` falls to a half.

        It is infinite where the curve is still above a half at `horizon_`.
        """
        times = np.unique(
            [*np.linspace(0, self.horizon_, 200), *cast(Survival, self.fit_.family).starts]
        )
        hazards = -np.log(self.predict_survival(X, times).clip(1e-300))
        return np.array([np.interp(np.log(2), each, times, right=np.inf) for each in hazards])

    def predict_restricted_mean(self, X: Any, horizon: float | None = None) -> np.ndarray:
        """Return the mean time without an event (rows,), counted up to `horizon` or `horizon_`."""
        return self._view("restricted_mean", horizon).mean(self._read(X))[:, 0]

    def predict_interval(
        self, X: Any, times: Any = None, prob: float = 0.9, *, kind: str = "survival"
    ) -> np.ndarray:
        """Return equal-tailed credible intervals.

        Parameters
        ----------
        X : table of shape (rows, columns)
        times : sequence of float, optional
            The times of the survival curve, or the one horizon of the restricted mean.
        prob : float, default=0.9
        kind : {"survival", "median", "restricted_mean"}, default="survival"
            "survival" without times gives the interval of the risk.

        Returns
        -------
        ndarray of shape (rows, times, 2) for a curve, and else (rows, 2)
        """
        self._joint("predict_interval")
        ends = self._view(kind, times).mean_interval(self._read(X), prob)
        ends = np.where(ends > self.horizon_, np.inf, ends) if kind == "median" else ends
        return ends if kind == "survival" and times is not None else ends[:, 0]

    def predict_draws(self, X: Any, times: Any = None) -> "DataArray":
        """Return draws of the survival curves (chain, draw, row, time), or else of the risk."""
        from pbdn_pymc.results.idata import labelled_draws

        self._joint("predict_draws")
        axis = None if times is None else pd.Index(np.ravel(times), name="time")
        return labelled_draws(self._view("survival", times), X, axis)

    def log_density(self, X: Any, y: Any, entry: Any = None) -> np.ndarray:
        """Return each subject's log-likelihood (rows,), averaged over the posterior."""
        matrix, fit = self._read(X), self._joint("log_density")
        return fit.log_density(matrix, *fit.observed(matrix.shape[0], required(y), entry=entry))

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance: how often the higher risk has the earlier event."""
        risk = self.predict(X)
        time, extras = self.fit_.observed(len(risk), required(y))
        return concordance(risk, time, extras["event"] > 0)

    def _view(self, kind: str, times: Any) -> Fit:
        """Return the fit with a curve, a median or a restricted mean for its response."""
        check_choice("kind", kind, KINDS)
        fit = fit_of(self)
        if times is None and kind == "survival":
            return fit
        at = np.ravel(self.horizon_ if times is None else times)
        if at.dtype.kind not in "iuf" or not at.size or not (np.isfinite(at) & (at >= 0)).all():
            raise ValueError(f"times must be finite numbers from 0; got {times!r}.")
        if kind == "restricted_mean" and at.size > 1:
            raise ValueError(f"A restricted mean takes one horizon; got {times!r}.")
        family = cast(Survival, fit.family)
        compute = {
            "survival": lambda f: family.survival(f, at.astype(float)),
            "median": lambda f: family.time_until(f, np.log(2))[None],
            "restricted_mean": lambda f: family.restricted_mean(f, at[0])[None],
        }[kind]

        def link(f: np.ndarray) -> np.ndarray:
            return np.moveaxis(compute(np.moveaxis(f, -1, 0)), 0, -1)

        return replace(
            fit, family=Linked(outputs=len(at) + len(family.starts), link=link, quantity=kind)
        )
