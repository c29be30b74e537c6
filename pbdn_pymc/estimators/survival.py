"""The estimator of times to an event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.preparing import Prepared
from pbdn_pymc.numerics.draws import quantiles_of, tails
from pbdn_pymc.numerics.rows import Matrix, chunks
from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.linked import Linked
from pbdn_pymc.outcomes.periods import follow_up
from pbdn_pymc.outcomes.survival import Survival
from pbdn_pymc.results.curves import SurvivalCurve
from pbdn_pymc.results.effects import effects
from pbdn_pymc.results.response import SUMMARY, fit_of
from pbdn_pymc.results.scores import concordance
from pbdn_pymc.results.summary import number
from pbdn_pymc.tables.lifetimes import in_days, split_lifetimes
from pbdn_pymc.tables.targets import amounts, extras_of, numeric_targets, required

if TYPE_CHECKING:
    from xarray import DataArray

KINDS = ("survival", "median", "restricted_mean")

GRID_POINTS = 200
"""A whole curve is computed at this many even times, and at the start of each period."""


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
    start_ : float
        About the first entry. Every prediction is for a subject who had no event before it.
    horizon_ : float
        About the last time that was followed. Beyond it, the last period's hazard goes on.
    """

    horizon_ = part_of("fit_", "family.horizon")

    @property
    def start_(self) -> float:
        return float(cast(Survival, self.fit_.family).starts[0])

    def fit(
        self, X: Any, y: Any, entry: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model. An interrupt keeps the finished layers, for `warm_start`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
        y : frame with the columns "time" and "event", or scikit-survival's structured array
            The event is 1 if it happened at that time, and 0 if follow-up ended without it.
            Durations are read as days.
        entry : array of shape (rows,), optional
            The time at which each row came under observation, if that was not 0. It may also be a
            column "entry" of y.
        sample_weight, groups : arrays of shape (rows,), optional
            As in `PBDNClassifier.fit`.

        Returns
        -------
        self
        """
        column = split_lifetimes(required(y), {})[0]
        takes_durations = in_days(column) is not column
        time, extras = Survival(takes_durations=takes_durations).unpacked(y, {"entry": entry})

        def family_of(prepared: Prepared) -> Family:
            Survival.check(numeric_targets(time), extras_of(len(time), **extras))
            rows = prepared.rows
            family = Survival.of(rows.y, rows.extras, rows.weights)
            return replace(family, takes_durations=takes_durations)

        return self._fit(family_of, X, time, sample_weight, groups, extras)

    def predict(self, X: Any) -> np.ndarray:
        """Return a risk (rows,) from 0 to 1, which is higher for a shorter life.

        It is the share of the time from `start_` to `horizon_` that is expected to be lost.
        """
        return fit_of(self).mean(self._read(X))[:, 0]

    def predict_survival(self, X: Any, times: Any, *, given: Any = None) -> np.ndarray:
        """Return the chance of no event until each of the times.

        Parameters
        ----------
        X : table of shape (rows, columns)
        times : sequence of float
        given : float or array of shape (rows,), optional
            Predict for subjects who have had no event up to and including this time. It is on the
            same clock as `times`, and so are medians and restricted means.

        Returns
        -------
        ndarray of shape (rows, times)
        """
        return self._mean("survival", X, () if times is None else times, given)

    def predict_survival_function(self, X: Any) -> np.ndarray:
        """Return each row's curve: a function of time, with ``.x`` and ``.y`` up to `horizon_`."""
        times = self._grid()
        return np.array([SurvivalCurve(times, each) for each in self.predict_survival(X, times)])

    def predict_median(self, X: Any, *, given: Any = None) -> np.ndarray:
        """Return the time (rows,) at which `predict_survival` falls to a half.

        It is infinite where the curve is still above a half at `horizon_`.
        """
        times = self._grid()
        hazards = -np.log(self.predict_survival(X, times, given=given).clip(1e-300))
        # Both sides of a point mass get its own time, so that a median there is exact.
        times = np.where(np.isin(after := np.nextafter(times, np.inf), times), after, times)
        return np.array([np.interp(np.log(2), each, times, right=np.inf) for each in hazards])

    def predict_restricted_mean(
        self, X: Any, horizon: float | None = None, *, given: Any = None
    ) -> np.ndarray:
        """Return the mean time of the event (rows,), counting any after `horizon` as that time.

        By default the horizon is `horizon_`.
        """
        return self._mean("restricted_mean", X, horizon, given)[:, 0]

    def predict_interval(
        self,
        X: Any,
        times: Any = None,
        prob: float = 0.9,
        *,
        kind: str = "survival",
        given: Any = None,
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
        given : optional
            As in `predict_survival`.

        Returns
        -------
        ndarray of shape (rows, times, 2) for a curve, and else (rows, 2)
        """
        self._joint("predict_interval")
        parts = self._draws(kind, self._read(X), times, given)
        ends = np.concatenate([quantiles_of(np.moveaxis(v, 0, -1), tails(prob)) for v in parts])
        ends = np.where(ends > self.horizon_, np.inf, ends) if kind == "median" else ends
        return ends if kind == "survival" and times is not None else ends[:, 0]

    def predict_draws(self, X: Any, times: Any = None, *, given: Any = None) -> "DataArray":
        """Return draws of the survival curves (chain, draw, row, time), or else of the risk."""
        from pbdn_pymc.results.idata import check_pointwise, labelled

        fit, matrix = self._joint("predict_draws"), self._read(X)
        check_pointwise(fit.weights.count * matrix.shape[0] * np.size(times))
        draws = np.concatenate(list(self._draws("survival", matrix, times, given)), axis=1)
        if times is None:
            return labelled(fit.by_chain(draws), X, "risk", None)
        return labelled(fit.by_chain(draws), X, "survival", pd.Index(np.ravel(times), name="time"))

    def hazard_ratio(
        self,
        X: Any,
        feature: Any,
        *,
        reference: Any,
        times: Any = None,
        grid: Any = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """Return the hazard at each value of a column, over the hazard at a reference value.

        The other columns are held as they are. Each row has its own ratio, and this is their
        geometric mean, which is what Cox's model estimates where hazards are proportional.

        Parameters
        ----------
        X, feature, reference, grid, prob
            As in `effects`.
        times : sequence of float, optional
            Gives the ratio at each of these times. By default it is averaged over the events.

        Returns
        -------
        pandas.DataFrame
            "mean", "lower" and "upper", indexed by the column's other values, and by any "time".
        """
        fit, family = fit_of(self), self._family
        curves = np.eye(family.outputs)[:1]
        if times is not None:
            at = self._times(times)
            curves = follow_up(family.starts, at, 0 * at)[1] @ family.stages @ family.curves
        logs = replace(fit, family=Linked(outputs=family.outputs, link=lambda f: f @ curves.T))
        table = effects(logs, X, feature, reference=reference, grid=grid, prob=prob)
        keys = table.iloc[:, : np.size(feature)]
        is_other = (keys.astype(object) != np.array(reference, object)).any(axis=1).to_numpy()
        if times is not None:
            stamps = pd.Series(np.resize(np.ravel(times), len(keys)), name="time")
            keys = pd.concat([keys, stamps], axis="columns")
        index = pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])
        return pd.DataFrame(np.exp(table.iloc[:, -3:].to_numpy()), index, SUMMARY)[is_other]

    def log_density(self, X: Any, y: Any, entry: Any = None) -> np.ndarray:
        """Return each row's log-likelihood (rows,), averaged over the posterior."""
        matrix, fit = self._read(X), self._joint("log_density")
        return fit.log_density(matrix, *fit.observed(matrix.shape[0], required(y), entry=entry))

    def score(self, X: Any, y: Any, sample_weight: Any = None, entry: Any = None) -> float:
        """Return Harrell's concordance: how often the higher risk has the earlier event.

        A subject is compared only with those who were under observation at its event.
        """
        risk, weights = self.predict(X), 1.0 if sample_weight is None else sample_weight
        observed = self.fit_.observed(len(risk), required(y), entry=entry)
        found = concordance(
            risk, *observed, amounts(weights, "sample_weight", len(risk), zero=True)
        )
        if np.isnan(found):
            raise ValueError(
                "No two subjects can be compared: y needs an event while another is followed."
            )
        return found

    def _facts(self) -> tuple[str, ...]:
        start = f"Curves start at {number(self.start_)}, about the first entry, and are for "
        return (
            *[start + "subjects with no event before then."] * (self.start_ > 0),
            *super()._facts(),
        )

    @property
    def _family(self) -> Survival:
        return cast(Survival, fit_of(self).family)

    def _times(self, times: Any, name: str = "times") -> np.ndarray:
        """Return a user's times as a vector of numbers."""
        at = np.ravel(self._family.as_times(times, name))
        if at.dtype.kind not in "iuf" or not at.size or not (np.isfinite(at) & (at >= 0)).all():
            raise ValueError(f"{name} must be finite numbers from 0; got {times!r}.")
        return at.astype(float)

    def _grid(self) -> np.ndarray:
        """Return times up to just past `horizon_`, with both sides of each point mass."""
        starts = self._family.starts
        masses = starts[1:][np.diff(starts) == 0]
        even = np.linspace(self.start_, self.horizon_ * (1 + 1e-6), GRID_POINTS)
        return np.unique([*even, *starts, *np.nextafter(masses[masses > 0], 0)])

    def _mean(self, kind: str, X: Any, times: Any, given: Any) -> np.ndarray:
        parts = self._draws(kind, self._read(X), times, given)
        return np.concatenate([each.mean(axis=0) for each in parts])

    def _draws(self, kind: str, matrix: Matrix, times: Any, given: Any) -> Iterator[np.ndarray]:
        """Yield draws (draws, rows, times or 1) of one of `KINDS`, or of the risk, in chunks."""
        check_choice("kind", kind, KINDS)
        fit, family, n_rows = fit_of(self), self._family, matrix.shape[0]
        at = self._times(self.horizon_ if times is None else times)
        if kind == "restricted_mean" and at.size > 1:
            raise ValueError(f"A restricted mean takes one horizon; got {times!r}.")
        if given is not None:
            if kind == "survival" and times is None:
                raise ValueError("given needs times, or another kind: the risk has no condition.")
            given = amounts(family.as_times(given, "given"), "given", n_rows, zero=True)
        for part in chunks(n_rows, fit.weights.count * (len(at) + len(family.starts)) // 4):
            extras = {} if given is None else {"given": given[part]}
            for _, (f, own, beside) in fit.outputs(matrix[part], extras):
                if kind == "median":
                    yield family.time_until(f, own, np.log(2), **beside)[..., None]
                elif kind == "restricted_mean":
                    yield family.restricted_mean(f, own, at[0], **beside)[..., None]
                elif times is None:
                    yield family.mean(f, own).transpose(1, 2, 0)
                else:
                    yield family.survival(f, own, at, **beside).transpose(1, 2, 0)
