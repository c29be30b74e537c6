"""The estimator of treatment effects."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from pbdn_pymc.causal.reading import check_weighted
from pbdn_pymc.causal.treatment import Dose, Treatment
from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.sampled import Sampled
from pbdn_pymc.numerics.rows import chunks
from pbdn_pymc.options import seed_from
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.response import SUMMARY, fit_of, summarised
from pbdn_pymc.results.summary import Summary, uses_of
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.targets import codes_among
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import row_labels

if TYPE_CHECKING:
    from xarray import DataArray, DataTree


@dataclass(repr=False, eq=False)
class PBDNCausal(Sampled):
    """The effect of a treatment on an outcome, for each row and on average.

    ::

        cause = pb.PBDNCausal(random_state=0).fit(X, y, treatment=z)
        cause.average_effect(X), cause.effect(X_new)

    The effects are causal only if X holds every common cause of the treatment and the outcome, and
    nothing that the treatment changes. `importance`, `effects` and `reasons` explain the effect,
    and so show which columns change it.

    Parameters
    ----------
    likelihood : str, default="auto"
        One of `PBDNRegressor`'s, or "bernoulli". "auto" is that where y has two values, and
        otherwise "normal" unless there is an exposure.
    chains, draws, tune, ess, n_jobs, progressbar, random_state
        As in `PBDNClassifier`.

    Attributes
    ----------
    likelihood_ : str
    treatments_ : ndarray or None
        The arms, with the control first. None for a dose.
    unmatched_share_ : float
        The share of the training rows that have no counterpart.
    arm_means_ : pandas.DataFrame
        The "observed" and the "fitted" mean outcome of the training rows in each arm.
    """

    likelihood: str = "auto"

    _record = property(lambda self: self.checks_)
    unmatched_share_ = part_of("checks_", "unmatched_share")
    arm_means_ = part_of("checks_", "arm_means")

    @property
    def treatments_(self) -> np.ndarray | None:
        return getattr(self.fit_.terms, "labels", None)

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the propensity, and then the outcome.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            The confounders, without the treatment.
        y : array of shape (rows,)
            A quantity, a count, or two labels, of which the later is the event.
        treatment : array of shape (rows,)
            The arm or the dose. The control is the first category, or the least label. Numbers with
            more than five distinct values are a dose.
        propensity : float or array, optional
            The known chance of the second arm, the chances (rows, arms), or the expected dose.
        sample_weight, groups, exposure : arrays of shape (rows,), optional
            As in `PBDNRegressor.fit`.

        Returns
        -------
        self
        """
        from pbdn_pymc.estimators.causal_fitting import fit_causal  # slow to import

        if sample_weight is not None:
            check_weighted(treatment, sample_weight)
        given = {"treatment": treatment, "propensity": propensity, "exposure": exposure}
        seed = seed_from(self.random_state)
        self.fit_, self.checks_ = fit_causal(self, seed, X, y, sample_weight, groups, **given)
        return self

    def effect(
        self, X: Any, *, treatment: Any = None, control: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Return each row's effect, on the outcome's own scale and at an exposure of 1.

        Parameters
        ----------
        X : table of shape (rows, columns)
        treatment, control : optional
            The two arms or doses to compare. By default each later arm is compared with the first.
            For a dose, the default is the effect of one more unit, between the doses' quartiles.
            If those are equal, it is between that dose and the median of the others.
        prob : float, default=0.9

        Returns
        -------
        pandas.DataFrame
            "mean", "lower" and "upper", indexed like X. Several arms add a level "treatment".
        """
        fit, matrix = self._comparing(treatment, control), self._read(X)
        parts = chunks(matrix.shape[0], fit.weights.count)
        values = np.concatenate(
            [summarised(fit.response_draws(matrix[part]), prob) for part in parts]
        )
        return _table(values, row_labels(X, matrix.shape[0]), fit.axis)

    def effect_draws(self, X: Any, *, treatment: Any = None, control: Any = None) -> "DataArray":
        """Return draws of `effect` (chain, draw, row), with one more axis for several arms."""
        from pbdn_pymc.results.idata import labelled_draws

        return labelled_draws(self._comparing(treatment, control), X)

    def average_effect(
        self,
        X: Any,
        by: Any = None,
        *,
        treatment: Any = None,
        control: Any = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """Return the average of `effect` over the rows of X, such as the treated ones.

        Parameters
        ----------
        X, treatment, control, prob
            As in `effect`.
        by : column name, or array of shape (rows,), optional
            Gives an average for each of its levels. The column need not be one that was fitted.

        Returns
        -------
        pandas.DataFrame
            With "mean", "lower" and "upper".
        """
        fit, matrix = self._comparing(treatment, control), self._read(X)
        codes, levels = pd.factorize(
            _groups(X, by, matrix.shape[0]), sort=True, use_na_sentinel=False
        )
        members = sparse.csr_array((1 / np.bincount(codes)[codes], (np.arange(len(codes)), codes)))
        parts = chunks(len(codes), fit.weights.count)
        draws = sum(
            np.array([members[at].T @ each for each in fit.response_draws(matrix[at])])
            for at in parts
        )
        return _table(
            summarised(np.asarray(draws), prob),
            pd.Index(levels, name=by if np.isscalar(by) else None),
            fit.axis,
        )

    def overlap(self, X: Any) -> pd.DataFrame:
        """Return each row's chance of each arm or its expected dose, and if it "has_counterpart".

        Where it has none, one of the treatments is hardly ever given to such rows.
        """
        matrix = self._read(X)
        return self._terms.overlap(matrix).set_axis(row_labels(X, matrix.shape[0]))

    def predict(self, X: Any, treatment: Any, exposure: Any = None) -> np.ndarray:
        """Return the mean outcome (rows,) under a treatment, which is one value or each row's."""
        matrix = self._read(X)
        _, extras = self._observed(matrix.shape[0], None, treatment=treatment, exposure=exposure)
        return self.fit_.outcome_mean(matrix, extras)

    def posterior(  # type: ignore[override]
        self, X: Any = None, y: Any = None, treatment: Any = None, exposure: Any = None
    ) -> "DataTree":
        """Return the draws for ArviZ, as `PBDNRegressor.posterior` does. X needs its treatment."""
        return super().posterior(X, y, exposure, treatment=treatment)

    def summary(self) -> Summary:
        """Return what is compared, how well the rows overlap, and each arm's mean outcome."""
        terms, arms = self._terms, self.treatments_
        if arms is None:
            compared = "one more unit of the dose, between {:.3g} and {:.3g}".format(
                *terms.compared
            )
        else:
            compared = f"{', '.join(map(str, arms[1:]))} against {arms[0]}"
        event = "" if terms.answers is None else f", on the chance of {terms.answers[1]}"
        facts = (
            f"The effect of {compared}{event}. The likelihood is {self.likelihood_}.",
            f"{self.unmatched_share_:.1%} of the training rows have no counterpart; see overlap().",
            *uses_of(self.effective_draws_),
        )
        tables = {} if self.arm_means_ is None else {"Mean outcome": self.arm_means_}
        return Summary(repr(self), facts, tables)

    @property
    def _terms(self) -> Treatment:
        return cast(Treatment, fit_of(self).terms)

    def _comparing(self, treatment: Any, control: Any) -> Fit:
        """Return the fit whose response is the effect of one treatment against a control."""
        terms = self._terms
        if treatment is None and control is None:
            return self.fit_
        if isinstance(terms, Dose):
            if treatment is None or control is None:
                raise ValueError("For a dose, give both treatment and control, or neither.")
            terms = replace(terms, unit=1.0)
        first = terms.compared[0] if control is None else terms.coded([control], 1).item()
        others = (
            [k for k in terms.compared if k != first]
            if treatment is None
            else terms.coded([treatment], 1).tolist()
        )
        if first in others:
            raise ValueError("treatment and control are the same, so there is nothing to compare.")
        return replace(self.fit_, terms=replace(terms, compared=(first, *others)))

    def _observed(self, n_rows: int, y: Any, **given: Any) -> tuple[Any, Extras]:
        treatment, answers = given.pop("treatment"), self._terms.answers
        if treatment is None:
            raise ValueError("The rows need their treatment, as treatment=.")
        y = y if y is None or answers is None else codes_among(answers, y, n_rows)
        y, extras = self.fit_.observed(n_rows, y, **given)
        coded = self._terms.coded(treatment if np.ndim(treatment) else [treatment] * n_rows, n_rows)
        return y if y is None or answers is None else y.astype(int), extras | {"treatment": coded}


def _groups(X: Any, by: Any, n_rows: int) -> pd.Series:
    if by is None or np.ndim(by):
        groups = pd.Series(["all"] * n_rows if by is None else by)
        if len(groups) != n_rows:
            raise ValueError(
                f"by must be one column's name, or a group for each of the {n_rows:,} rows; got "
                f"{len(groups):,} values."
            )
        return groups
    if not (table := Table.of(X)):
        raise ValueError("by names a column, so X must be a frame. Or pass each row's group as by.")
    return table.column(*table.positions([str(by).strip()]))


def _table(values: np.ndarray, index: pd.Index, arms: pd.Index | None) -> pd.DataFrame:
    """Label summaries (rows, arms, 3)."""
    index = index if arms is None else pd.MultiIndex.from_product([index.to_flat_index(), arms])
    return pd.DataFrame(values.reshape(-1, 3), index, SUMMARY)
