"""What the PBDN estimators share: the options and the methods of their small network."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.estimators.preparing import Prepared, prepare
from pbdn_pymc.estimators.sampled import Sampled
from pbdn_pymc.estimators.stages import Stages
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.response import fit_of
from pbdn_pymc.results.summary import Summary, uses_of
from pbdn_pymc.tables.targets import amounts, required
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    from pymc import Model


@dataclass(repr=False, eq=False, kw_only=True)
class PBDN(Sampled):
    """`PBDNClassifier` describes the options and the attributes."""

    monotonic_cst: Any = None
    criterion: str = Plan.criterion
    depth: int | None = None
    max_depth: int = Plan.max_depth
    max_hyperplanes: int = Plan.max_hyperplanes
    prior: Prior | None = None
    sweeps: int = Plan.sweeps
    warm_start: bool = False

    _record = property(lambda self: self.stages_)
    networks_ = part_of("stages_", "stacks")
    representative_ = part_of("stages_", "representative")
    predicts_mean_ = part_of("stages_", "predicts_mean")
    built_with_ = part_of("stages_", "built_with")
    projected_ = part_of("stages_", "projected")
    fidelity_ = part_of("stages_", "fidelity")
    network_ = part_of("stages_", "network")
    depth_ = part_of("stages_", "depth")
    widths_ = part_of("stages_", "widths")
    selection_ = part_of("stages_", "selection")

    @property
    def prediction_cost_(self) -> float:
        """The multiplications of one prediction, divided by those of a linear model."""
        return self.fit_.weights.multiplications / (1 + len(self.fit_.inputs.names))

    def _fit(self, family_of: Callable[[Prepared], Family], *given: Any, **how: Any) -> Self:
        """Fit to the arguments of `prepare`. An interrupt keeps the finished layers."""
        from pbdn_pymc.estimators.fitting import fit_pbdn

        plan = Plan.of(self)
        resumes = plan.warm_start and self.__sklearn_is_fitted__()
        if resumes:
            plan.check_unchanged(self.built_with_)
        prepared = prepare(
            *given, earlier=self.fit_ if resumes else None, monotonic_cst=self.monotonic_cst, **how
        )
        earlier: Stages | None = self.stages_ if resumes else None  # type: ignore[has-type]
        self.fit_, self.stages_ = fit_pbdn(plan, prepared, family_of(prepared), earlier)
        if self.stages_.interrupted:
            raise KeyboardInterrupt
        return self

    def compact(self) -> Self:
        """Return a copy that predicts from the small network alone.

        Returns
        -------
        estimator
            It is fitted, holds one set of weights and no draws, and so gives no intervals.
        """
        fit, small = fit_of(self), copy.copy(self)
        small.stages_ = self.stages_.compact()
        small.fit_ = small.stages_.small_fit(fit)
        return small.set_params(warm_start=False)

    def pymc_model(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, **extras: Any
    ) -> "Model":
        """Return the joint network as a PyMC model of these rows, whose chains start at the fit.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts, exactly as given.
        exposure : array of shape (rows,), optional
            For a regressor of counts or amounts.
        **extras
            For survival, the times of `entry`.

        Returns
        -------
        pymc.Model
        """
        from pbdn_pymc.deep.joint import joint_model

        fit, matrix = self._joint("pymc_model"), self._read(X)
        n_rows, weights = matrix.shape[0], 1.0 if sample_weight is None else sample_weight
        values, extras = fit.observed(n_rows, required(y), exposure=exposure, **extras)
        weights = amounts(weights, "sample_weight", n_rows, zero=True)
        rows = Training(matrix, values, weights, np.arange(n_rows), extras)
        return joint_model(fit.inputs, fit.family, fit.terms, cast(NetworkDraws, fit.weights), rows)

    def _has_draws(self) -> bool:
        return isinstance(fit_of(self).weights, NetworkDraws) or self.stages_.has_draws

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, and how closely `compact` follows.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        shape = (
            f"The likelihood is {fit_of(self).family.name}, from {len(self.encoder_.names):,} "
            f"features: depth {self.depth_}, widths {list(self.widths_)}."
        )
        return Summary(repr(self), (shape, *self._facts()), {"Depth": self.selection_})

    def _with_draws(self, method: str) -> Fit:
        if not self._has_draws():
            raise ValueError(
                f'{method} needs posterior draws: a fit with inference="gibbs", before compact().'
            )
        return self.fit_

    def _facts(self) -> tuple[str, ...]:
        """Return the lines of the summary that say which model predicts, and at what cost."""
        cost = f"A prediction costs {self.prediction_cost_:,.1f} linear models"
        if self.joint_ is not None:
            facts = [
                f"{cost}: it averages {self.joint_.chains} chains of {self.joint_.draws} draws of "
                "the joint network.",
                *uses_of(self.stages_.effective_draws),
            ]
            if "shard_rows" in self.joint_.stats:
                facts.append(
                    f"Each chain read its own {self.joint_.stats['shard_rows'].min():,} rows, so "
                    "intervals of the mean are wider than all the rows would allow."
                )
        elif len(self.networks_) > 1:
            facts = [f"{cost}, averaging {len(self.networks_)} networks; the best is shown."]
        else:
            facts = [f"{cost}."]
        if self.fidelity_ is not None:
            facts.append(
                f"The small network follows the joint network's predictions with an R² of "
                f"{self.fidelity_:.3f}."
            )
        elif self.stages_.interrupted:
            facts.append("The fit was interrupted. Set warm_start=True and fit again to finish it.")
        return tuple(facts)
