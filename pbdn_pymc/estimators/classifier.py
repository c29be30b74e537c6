"""The classifier that learns its own widths and depth."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.inspection import Inspection
from pbdn_pymc.estimators.pbdn import position
from pbdn_pymc.explain.naming import codes_among, input_names, unit_index
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.ensemble import Ensemble
from pbdn_pymc.network.layers import LayerInputs, forward, row_chunks
from pbdn_pymc.options import check_number
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    from xarray import DataTree

LEAST_GAIN = 0.01
"""A point estimate that removes less than this share of a constant's log-loss has collapsed."""


class PBDNClassifier(ClassifierMixin, TransformerMixin, Inspection):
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
        class_weight: Any = None,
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
        self.class_weight = class_weight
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X of shape (rows, features) and labels y of shape (rows,)."""
        given = {"sample_weight": sample_weight, "groups": groups}
        return self._fit(X, y, class_weight=self.class_weight, **given)

    def _describe(self, rows: Training) -> None:
        from pbdn_pymc.diagnosis import fit_warnings

        self._find_subtypes(rows.matrix, rows.y, rows.weights)
        stack = self.networks_[self.representative_]
        self.diagnostics_ = None
        if all(stack.posteriors):
            self.diagnostics_ = fit_warnings.chain_statistics(stack, rows.matrix, rows.y)

    def _warn(self, rows: Training) -> None:
        from pbdn_pymc.diagnosis import fit_warnings

        fit_warnings.check_truncation(self.networks_, self.classes_, self.max_hyperplanes)
        if self._has_draws():
            fit_warnings.check_stacks(self.networks_, rows.matrix)
            return
        totals = np.bincount(rows.y, rows.weights)
        constant = -totals.sum() * entr(totals / totals.sum()).sum()
        if self.selection_["log_likelihood"][self.depth_ - 1] < (1 - LEAST_GAIN) * constant:
            warnings.warn(
                "The fit is hardly better than a constant: it found no pattern, or it collapsed. "
                'inference="gibbs" can tell the two apart.',
                ConvergenceWarning,
                stacklevel=5,
            )

    def _facts(self) -> tuple[str, ...]:
        """Return the opening lines of the summary."""
        networks = len(self.networks_)
        facts = [
            f"{len(self.classes_)} classes from {len(self.encoder_.names):,} features: depth "
            f"{self.depth_}, widths {list(self.widths_)}.",
            f"A prediction costs {self.prediction_cost_:,.1f} logistic regressions"
            + (f", averaging {networks} networks; the best is shown." if networks > 1 else "."),
        ]
        if self.diagnostics_ is not None:
            worst = self.diagnostics_.xs((self.depth_ - 1, "probability_worst_row"), level=[0, 2])
            facts.append(
                f"In the top layer, chains differ in a row's probability by up to "
                f"{worst['chain_gap'].max():.2f}; see diagnostics()."
            )
        return tuple(facts)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, of shape (rows, classes)."""
        matrix = self._read(X)
        return self._predictor().mean(matrix)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, of shape (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """Return equal-tailed credible intervals of the probabilities, (rows, classes, 2)."""
        check_number("prob", prob, above=0, below=1)
        matrix = self._read(X)
        if not self._has_draws():
            raise ValueError(
                'predict_interval needs posterior draws: a fit with inference="gibbs", before '
                "compact()."
            )
        return Ensemble(self.networks_).mean_interval(matrix, prob)

    def transform(self, X: Any) -> np.ndarray:
        """Return the top hidden layer, of shape (rows, ``widths_[-1]``)."""
        matrix, layers = self._read(X), self.network_.layers
        parts = row_chunks(layers, matrix)
        return np.concatenate([forward(layers, matrix[part])[-1] for part in parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`, each by its class and its place among that class's."""
        check_is_fitted(self)
        units = unit_index(self.network_.heads[-1], self.classes_)
        return np.array([f"{label}_{place}" for label, place in units], dtype=object)

    def diagnostics(self) -> pd.DataFrame:
        """Return R-hat, ESS and MCSE of the quantities that label switching cannot affect.

        The index is (layer, class, quantity). The table was computed during the fit.
        """
        check_is_fitted(self)
        if self.diagnostics_ is None:
            raise ValueError('diagnostics needs chains: a fit with inference="gibbs".')
        table = self.diagnostics_.reset_index()
        table["class"] = self.classes_[table.pop("side")]
        return table.set_index(["layer", "class", "quantity"])

    def idata(self, layer: int = 0, side: int = 1, X: Any = None, y: Any = None) -> "DataTree":
        """Return the draws of one iSHM for ArviZ, in the names and units of its inputs.

        Parameters
        ----------
        layer : int, default=0
        side : int, default=1
            The iSHM is that of ``classes_[side]`` against the rest.
        X : table of shape (rows, features), optional
            Adds the posterior predictive, and the layer's inputs as constant data.
        y : array of shape (rows,), optional
            Adds the log-likelihood and the observed data. `az.loo` needs the training rows.
        """
        from pbdn_pymc.diagnosis.idata import MAX_POINTWISE, as_idata  # imports xarray

        index, stack = self._layer_index(layer), self.networks_[self.representative_]
        side = position("side", side, len(self.classes_), f"a position in {self.classes_.tolist()}")
        if not stack.posteriors[index]:
            raise ValueError(
                'idata needs posterior draws: a fit with inference="gibbs", before compact().'
            )
        posterior, inputs, positive = stack.posteriors[index][side], None, None
        if X is not None:
            rows = LayerInputs(self._read(X), stack.layers[:index])
            cells = rows.shape[0] * max(posterior.gamma0.size, rows.shape[1])
            if cells > MAX_POINTWISE:
                raise ValueError(
                    f"These rows would need {cells:,} numbers in a group, and the limit is "
                    f"{MAX_POINTWISE:,}. Pass fewer rows."
                )
            inputs = rows[:]
            positive = None if y is None else codes_among(self.classes_, y, len(inputs)) == side
        elif y is not None:
            raise ValueError("idata needs the rows X to go with the labels y.")
        rng = np.random.default_rng([self.seed_, index, side])
        names = input_names(stack.heads[:index], self.encoder_.names, self.classes_)
        return as_idata(posterior, stack.layers[index].scaling, names, inputs, positive, rng)
