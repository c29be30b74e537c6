"""The classifier that learns its own widths and depth."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators import plan
from pbdn_pymc.estimators.inspection import Workflow
from pbdn_pymc.estimators.progress import progress
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.layers import inputs_of
from pbdn_pymc.network.prediction import intervals, mean_probabilities, prediction_cost
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Stack
from pbdn_pymc.options import check_number
from pbdn_pymc.stacking.criteria import score
from pbdn_pymc.stacking.search import Search
from pbdn_pymc.tables.targets import encode_labels

LEAST_GAIN = 0.01
"""A point estimate that removes less than this share of a constant's log-loss has collapsed."""


class InterruptedFitWarning(UserWarning):
    """A fit was stopped before it had chosen its depth."""


class PBDNClassifier(ClassifierMixin, TransformerMixin, Workflow):
    """A parsimonious Bayesian deep network: a gamma process picks each width, and AIC the depth.

    ::

        clf = pb.PBDNClassifier(random_state=0).fit(X, y)
        clf.depth_, clf.widths_, clf.predict_proba(X_new)

    Parameters
    ----------
    inference : {"gibbs", "map", "sgd"}, default="gibbs"
        ``pm.sample``, ``pm.find_MAP``, or mini-batch Adam for tables of any length.
    criterion : {"aic_eps", "aic", "loo"}, default="aic_eps"
        Layers are added until it rises. "loo" needs Gibbs.
    depth : int, optional
        Fixes the depth.
    max_depth : int, default=10
    max_hyperplanes : int, default=20
        Truncation of each class's gamma process.
    prior : Prior, optional
        On standardised inputs. By default ``Prior()``; point estimates fix its hyperparameters.
    n_networks : int, optional
        Independently stacked networks to average. By default 3 for Gibbs, else 1.
    chains, draws, tune, sweeps : int, default=2, 75, 50, 2
        Gibbs, for each iSHM: chains, kept and warm-up draws a chain, and sweeps a draw.
    batches : int, optional
        SGD steps for each iSHM. By default they grow with the rows, from 3,000.
    batch_size : int, optional
        Rows in an SGD step. By default a twentieth of the rows, from 100 to 300.
    procedure : {"default", "paper"}, default="default"
        `paper` sets this, with the paper's other settings.
    warm_start : bool, default=False
        Go on from the layers already fitted, on the same rows.
    n_jobs : int, optional
        Processes over which chains, classes and networks are spread. It never changes the result.
    progressbar : bool or "auto", default="auto"
        "auto" shows a bar once a fit has run for a few seconds.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    depth_ : int
    widths_ : tuple of int
        Active hyperplanes in each layer, over all classes.
    selection_ : pandas.DataFrame
        A row for each depth tried: ``depth``, ``width``, ``log_likelihood``, the criteria, and
        ``chosen``.
    prediction_cost_ : float
        The multiplications of one prediction, over all draws and networks, divided by those of
        logistic regression.
    networks_ : tuple of Stack
    representative_ : int
        The network with the best criterion. `depth_`, `widths_`, `selection_`, `transform`,
        `compact` and the methods that explain or diagnose a fit describe it.
    """

    def __init__(
        self,
        inference: str = "gibbs",
        *,
        criterion: str = "aic_eps",
        depth: int | None = None,
        max_depth: int = 10,
        max_hyperplanes: int = 20,
        prior: Prior | None = None,
        n_networks: int | None = None,
        chains: int = 2,
        draws: int = 75,
        tune: int = 50,
        sweeps: int = 2,
        batches: int | None = None,
        batch_size: int | None = None,
        procedure: str = "default",
        warm_start: bool = False,
        n_jobs: int | None = None,
        progressbar: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.inference = inference
        self.criterion = criterion
        self.depth = depth
        self.max_depth = max_depth
        self.max_hyperplanes = max_hyperplanes
        self.prior = prior
        self.n_networks = n_networks
        self.chains = chains
        self.draws = draws
        self.tune = tune
        self.sweeps = sweeps
        self.batches = batches
        self.batch_size = batch_size
        self.procedure = procedure
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.progressbar = progressbar
        self.random_state = random_state

    @classmethod
    def paper(cls, inference: str = "gibbs", criterion: str = "aic_eps", **options: Any) -> Self:
        """Return a classifier that follows the paper. Any other option overrides its setting."""
        settings: dict[str, Any] = {"prior": Prior.paper(inference), "procedure": "paper"}
        if inference == "gibbs":
            settings |= {"chains": 1, "tune": 2500, "draws": 2500, "sweeps": 1}
        else:
            settings |= {"max_hyperplanes": 30, "max_depth": 5, "batch_size": 100}
        return cls(inference, criterion=criterion, **settings | options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "networks_")

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (rows, features) and labels y of shape (rows,).

        An interrupted fit keeps the layers that were finished, and returns with an
        `InterruptedFitWarning`. Any other failure leaves the estimator as it was.
        """
        with self._fitting():
            interrupted = self._fit(X, y)
        if interrupted:
            warnings.warn(
                f"The fit was interrupted. It keeps its finished layers, and predicts at depth "
                f"{self.depth_}. Set warm_start=True and fit again to go on.",
                InterruptedFitWarning,
                stacklevel=2,
            )
        return self

    def _fit(self, X: Any, y: Any) -> bool:
        plan.check_options(self)
        classes, codes = encode_labels(y)
        if self.warm_start and self.__sklearn_is_fitted__():
            matrix = self._read(X)
            self._check_resumable(matrix, classes, codes)
            stacks = list(self.networks_)
        else:
            matrix, stacks = self._read_training(X, y), []
            self.classes_ = classes
            self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        plan.check_size(self, matrix.shape[0], matrix.shape[1], len(classes))
        search, count = plan.search_of(self, self.seed_), plan.network_count(self)
        stacks = [search.chosen(stack) for stack in [*stacks, *[Stack()] * count][:count]]
        interrupted = False
        try:
            with progress(self.progressbar, None) as advance:
                for grown in search.grow(stacks, matrix, codes, self.n_jobs, advance):
                    stacks = grown
        except KeyboardInterrupt:
            if not all(stack.layers for stack in stacks):
                raise
            interrupted = True
        self._keep(stacks if interrupted else [replace(s, layers=s.used) for s in stacks], search)
        self._describe_training(matrix, codes)
        if self.inference != "gibbs":
            self._warn_if_collapsed(codes)
        return interrupted

    def _check_resumable(self, matrix: Matrix, classes: np.ndarray, codes: np.ndarray) -> None:
        first = self.networks_[0]
        same = np.array_equal(classes, self.classes_) and matrix.shape[0] == len(codes)
        if same:
            scores = score(first.layers[0], inputs_of(first.layers, 0, matrix), codes, None)
            same = bool(np.isclose(scores["aic"], first.scores[0]["aic"], rtol=1e-9, atol=0))
        if not same:
            raise ValueError(
                "warm_start adds layers for the rows and labels of the last fit, but these "
                "differ. Set warm_start=False."
            )
        if any(self.criterion not in each for stack in self.networks_ for each in stack.scores):
            raise ValueError(
                f"The layers already fitted have no {self.criterion!r} score. Set warm_start=False."
            )

    def _keep(self, stacks: list[Stack], search: Search) -> None:
        self.networks_ = tuple(stacks)
        values = [stack.scores[stack.depth - 1][search.criterion] for stack in stacks]
        self.representative_ = int(np.argmin(values))
        self.predicts_mean_ = self.procedure == "default"
        stack = stacks[self.representative_]
        self.depth_, self.widths_ = stack.depth, tuple(layer.width for layer in stack.used)
        depths = np.arange(1, len(stack.scores) + 1)
        self.selection_ = pd.DataFrame(stack.scores).assign(chosen=depths == stack.depth)
        self.selection_.insert(0, "depth", depths)
        self.prediction_cost_ = prediction_cost(self._predictors())

    def _warn_if_collapsed(self, codes: np.ndarray) -> None:
        shares = np.bincount(codes) / len(codes)
        constant = -len(codes) * (entr(shares) + entr(1 - shares)).sum()
        if self.selection_["log_likelihood"][self.depth_ - 1] < (1 - LEAST_GAIN) * constant:
            warnings.warn(
                "The fit is hardly better than a constant: it found no pattern, or it collapsed. "
                'inference="gibbs" can tell the two apart.',
                ConvergenceWarning,
                stacklevel=4,
            )

    def _predictors(self) -> list[Stack]:
        return [stack if self.predicts_mean_ else stack.compact() for stack in self.networks_]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, of shape (rows, classes)."""
        matrix = self._read(X)
        return mean_probabilities(self._predictors(), matrix)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, of shape (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """Return equal-tailed credible intervals of the probabilities, (rows, classes, 2)."""
        check_number("prob", prob, above=0, below=1)
        matrix = self._read(X)
        if any(stack.used[-1].sides[0].posterior is None for stack in self.networks_):
            raise ValueError(
                'predict_interval needs posterior draws: a fit with inference="gibbs", before '
                "compact()."
            )
        return intervals(self.networks_, matrix, prob)

    def transform(self, X: Any) -> np.ndarray:
        """Return the top hidden layer, of shape (rows, ``widths_[-1]``)."""
        matrix = self._read(X)
        layers = self.networks_[self.representative_].used
        inputs = inputs_of(layers, len(layers) - 1, matrix)
        return np.concatenate([layers[-1].hidden(inputs[part]) for part in inputs.parts()])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`, each by its class and its place among that class's."""
        check_is_fitted(self)
        sides = self.networks_[self.representative_].used[-1].sides
        names = [
            f"{label}_{index}"
            for label, side in zip(self.classes_, sides, strict=True)
            for index in range(len(side.machine.r))
        ]
        return np.array(names, dtype=object)

    def compact(self) -> Self:
        """Return a fitted classifier with one small set of weights, and no posterior draws."""
        check_is_fitted(self)
        small = copy.copy(self)
        small.networks_, small.representative_ = (
            (self.networks_[self.representative_].compact(),),
            0,
        )
        small.prediction_cost_ = prediction_cost(small.networks_)
        small.warm_start = False
        return small
