"""What the PBDN classifier and regressor share: the fit, and the models that it leaves."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.explaining import Explaining
from pbdn_pymc.estimators.inputs import TableEstimator
from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.network.ensemble import Ensemble
from pbdn_pymc.network.joint import JointPosterior
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Network, Stack
from pbdn_pymc.tables.training import Training
from pbdn_pymc.threads import on_one_thread


class PBDN(Explaining, TableEstimator):
    """A fit in three steps: build stacks of iSHMs, sample the joint network, and project it.

    The attributes are described in `PBDNClassifier`.
    """

    networks_: tuple[Stack, ...]
    representative_: int
    projected_: Network | None
    joint_: JointPosterior | None
    fidelity_: float | None
    predicts_mean_: bool
    built_with_: dict[str, str]
    seed_: int
    diagnostics_: pd.DataFrame | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "networks_")

    @property
    def network_(self) -> Network:
        """The small network, which `compact` keeps and the explanations describe."""
        return self.projected_ or self.networks_[self.representative_].network

    @property
    def depth_(self) -> int:
        """The number of layers of the small network."""
        return len(self.network_.layers)

    @property
    def widths_(self) -> tuple[int, ...]:
        """The hidden units in each layer of the small network."""
        return tuple(layer.width for layer in self.network_.layers)

    @property
    def selection_(self) -> pd.DataFrame:
        """The scores of each depth that was tried."""
        stack = self.networks_[self.representative_]
        depths = pd.RangeIndex(1, len(stack.scores) + 1, name="depth")
        return pd.DataFrame(stack.scores, depths).assign(chosen=depths == stack.depth).reset_index()

    @property
    def prediction_cost_(self) -> float:
        """The multiplications of one prediction, divided by those of a linear model."""
        return self._predictor().multiplications / self.network_.layers[0].beta.shape[1]

    def _predictor(self) -> JointPosterior | Network | Ensemble:
        """Return the model that predicts."""
        if refined := self.joint_ or self.projected_:
            return refined
        stacks = [each if self.predicts_mean_ else each.without_draws() for each in self.networks_]
        if len(stacks) == 1 and not stacks[0].posteriors[stacks[0].depth - 1]:
            return stacks[0].network
        return Ensemble(stacks)

    def _has_draws(self) -> bool:
        """Say whether there are posterior draws to give intervals from."""
        tops = (stack.posteriors[stack.depth - 1] for stack in self.networks_)
        return self.joint_ is not None or all(tops)

    def _response_draws(self, matrix: Matrix, most: int | None = None) -> np.ndarray:
        """Return class probabilities or mean outcomes (draws, rows, outputs) of encoded rows."""
        return self._predictor().response_draws(matrix, most)

    def _average_row(self) -> np.ndarray:
        """Return the mean of the encoded training rows (features,)."""
        return self.network_.layers[0].scaling.mean

    def _layer_index(self, layer: int) -> int:
        check_is_fitted(self)
        return position("layer", layer, self.depth_, f"the network has depth {self.depth_}")

    def compact(self) -> Self:
        """Return a copy that predicts from the small network alone.

        Returns
        -------
        estimator
            It is fitted, holds one set of weights and no draws, and so gives no intervals.
        """
        check_is_fitted(self)
        small = copy.copy(self)
        small.networks_ = (self.networks_[self.representative_].trimmed().without_draws(),)
        small.representative_, small.joint_ = 0, None
        return small.set_params(warm_start=False)

    def _fit(self, X: Any, y: Any, **given: Any) -> Self:
        """Fit. An interrupt leaves the finished layers, and any other failure the earlier fit."""
        with self._fitting():
            interrupt = self._fit_until_interrupted(X, y, given)
        if interrupt is not None:
            raise interrupt
        return self

    def _fit_until_interrupted(self, X: Any, y: Any, given: dict) -> KeyboardInterrupt | None:
        # A loaded model predicts without these modules, which are slow to import.
        from pbdn_pymc.estimators.progress import progress
        from pbdn_pymc.stacking.search import Search
        from pbdn_pymc.stacking.sides import Sides
        from pbdn_pymc.stacking.subsample import subsample
        from pbdn_pymc.stacking.validated import Validated

        plan = Plan(**self.get_params())
        earlier = list(self.networks_) if plan.warm_start and self.__sklearn_is_fitted__() else []
        if earlier:
            plan.check_unchanged(self.built_with_)
        else:
            self.seed_ = int(check_random_state(plan.random_state).randint(2**31 - 1))
        rows = self._training(X, y, refit=not earlier, **given)
        classed = replace(rows, y=self._sides(rows))
        n_rows, n_classes = len(rows.y), classed.y.max() + 1
        plan.check_size(n_rows, rows.matrix.shape[1], n_classes)
        rng = np.random.default_rng(self.seed_)
        sample = subsample(classed, plan.building_rows(n_rows, n_classes), rng)
        start = stacks = [*earlier, *[Stack()] * plan.networks][: plan.networks]
        try:
            with progress(plan.progressbar, None) as advance:
                sides = Sides(
                    plan.trainer(),
                    sample,
                    as_paper=plan.procedure == "paper",
                    scores_loo=plan.criterion == "loo",
                    seed=self.seed_,
                    n_jobs=plan.n_jobs,
                    advance=advance,
                )
                if earlier:
                    _check_resumable(earlier, sides.built(earlier[0]), plan.criterion)
                search = Search(plan.criterion, plan.depth, plan.max_depth)
                validates = plan.inference != "gibbs" and plan.procedure == "default"
                for grown in search.grow(start, (Validated(sides) if validates else sides).deepen):
                    stacks = grown
                self._keep([stack.trimmed() for stack in stacks], plan)
                if plan.refines:
                    self._refine(plan, rows, classed, rng, advance)
                advance("Checking the fit")
                draws = on_one_thread(self._describe, rows, sample)
        except KeyboardInterrupt as interrupt:
            if _depths_tried(stacks) <= _depths_tried(start) or not all(s.depth for s in stacks):
                raise
            self._keep(stacks, plan)
            on_one_thread(self._describe, rows, sample)
            return interrupt
        self._warn(rows, draws)
        return None

    def _keep(self, stacks: list[Stack], plan: Plan) -> None:
        values = [stack.scores[stack.depth - 1][plan.criterion] for stack in stacks]
        self.networks_, self.representative_ = tuple(stacks), int(np.argmin(values))
        self.joint_ = self.projected_ = self.fidelity_ = None
        self.predicts_mean_ = plan.procedure == "default"
        self.built_with_ = plan.layer_options

    def _refine(
        self,
        plan: Plan,
        rows: Training,
        classed: Training,
        rng: np.random.Generator,
        advance: Callable[[str], None],
    ) -> None:
        """Sample the joint network, and project it onto the small one."""
        from pbdn_pymc.stacking.following import follow
        from pbdn_pymc.stacking.refine import refine

        self.joint_ = joint = refine(
            rows.matrix,
            rows.y,
            self._likelihood(rows),
            weights=rows.weights,
            exposure=rows.exposure,
            depth=self.depth_,
            seed=self.seed_,
            n_jobs=plan.n_jobs,
            advance=advance,
            **plan.given_chains,
        )
        advance("Projecting onto the small network")
        start = partial(self._with_heads, rows)
        self.projected_, self.fidelity_ = on_one_thread(follow, start, joint.mean, classed, rng)

    def _likelihood(self, rows: Training) -> str:
        return "categorical"

    def _sides(self, rows: Training) -> np.ndarray:
        """Return the class of each row (rows,), for which the layers are built."""
        return rows.y

    def _with_heads(self, rows: Training, X: np.ndarray, target: np.ndarray) -> Network:
        """Return the built network, with heads that can be fitted to a target on the rows X."""
        return self.networks_[self.representative_].network

    def _describe(self, rows: Training, sample: Training) -> Any:
        """Store what needs the training rows, and return the draws that `_warn` will judge."""
        raise NotImplementedError

    def _warn(self, rows: Training, draws: Any) -> None:
        raise NotImplementedError

    def _facts(self) -> tuple[str, ...]:
        """Return the lines of the summary that say which model predicts, and at what cost."""
        cost = f"A prediction costs {self.prediction_cost_:,.1f} linear models"
        if self.joint_ is not None:
            facts = [
                f"{cost}: it averages {self.joint_.chains} chains of {self.joint_.draws} draws of "
                "the joint network."
            ]
        elif len(self.networks_) > 1:
            facts = [f"{cost}, averaging {len(self.networks_)} networks; the best is shown."]
        else:
            facts = [f"{cost}."]
        if self.fidelity_ is not None:
            facts.append(
                f"The small network follows the joint network's predictions with an R² of "
                f"{self.fidelity_:.3f}."
            )
        elif self.built_with_.get("refine") == "True":
            facts.append("The fit was interrupted. Set warm_start=True and fit again to finish it.")
        return tuple(facts)


def position(name: str, value: Any, count: int, reason: str) -> int:
    """Return an index into `count` things, which the user may have counted from the end."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not -count <= int(value) < count
    ):
        raise ValueError(
            f"{name} must be an integer from {-count} to {count - 1} ({reason}); got {value!r}."
        )
    return int(value) % count


def _depths_tried(stacks: list[Stack]) -> int:
    return sum(len(stack.scores) for stack in stacks)


def _check_resumable(stacks: list[Stack], same_rows: bool, criterion: str) -> None:
    if not same_rows:
        raise ValueError(
            "warm_start adds layers for the rows, labels and weights of the last fit, but these "
            "differ. Set warm_start=False."
        )
    if any(criterion not in each for stack in stacks for each in stack.scores):
        raise ValueError(
            f"The layers already fitted have no {criterion!r} score. Set warm_start=False."
        )
