"""The classifier that learns its own widths and depth."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.inspection import Inspection
from pbdn_pymc.estimators.pbdn import position
from pbdn_pymc.estimators.posterior import PosteriorViews
from pbdn_pymc.explain.naming import input_names, unit_index
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.ensemble import Ensemble
from pbdn_pymc.network.layers import LayerInputs, forward, row_chunks
from pbdn_pymc.options import check_number
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.targets import codes_among
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    from xarray import DataTree


class PBDNClassifier(ClassifierMixin, TransformerMixin, Inspection, PosteriorViews):
    """A parsimonious Bayesian deep network: a gamma process picks each width, and AIC the depth.

    ::

        clf = pb.PBDNClassifier(random_state=0).fit(X, y)
        clf.depth_, clf.widths_, clf.predict_proba(X_new)

    By default a fit has three steps. It builds a small network of iSHMs, layer by layer. It samples
    a joint network of two or three layers, from whose draws it predicts. It then refits the small
    network to those predictions, for `compact` and the methods that explain.

    Parameters
    ----------
    inference : {"gibbs", "map", "sgd"}, default="gibbs"
        How each iSHM is fitted: by sampling, to its mode, or by mini-batch Adam for long tables.
    refine : bool or "auto", default="auto"
        False stops after the first step. "auto" does so for "map", "sgd" and `paper`.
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
        Networks to build. A refined fit projects the best, and any other averages them. By default
        1, or 3 for Gibbs with ``refine=False``.
    chains, draws, tune : int, optional
        Chains, and the kept and warm-up draws of each, for every iSHM and the joint network. By
        default each has its own, which are sized for prediction.
    sweeps : int, default=2
        Gibbs sweeps for each draw of an iSHM.
    batches : int, optional
        SGD steps for each iSHM. By default they grow with the rows, from 3,000.
    batch_size : int, optional
        Rows in an SGD step. By default a twentieth of the rows, from 100 to 300.
    procedure : {"default", "paper"}, default="default"
        `paper` sets this, with the paper's other settings.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    warm_start : bool, default=False
        Go on from the layers already built. The rows, and the options that shape a layer, must be
        the same.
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
        Hidden units in each layer of the small network, over all classes.
    selection_ : pandas.DataFrame
        A row for each depth tried: ``depth``, ``width``, the classifier's ``log_likelihood``, the
        sum over its iSHMs ``sides_log_likelihood`` on which the criteria rest, the criteria, and
        ``chosen``. With "map" and "sgd", a layer must also improve ``held_out_log_likelihood``.
    fidelity_ : float or None
        The share of the variance of `predict_proba`, over the training rows, that `compact`
        reproduces. None unless the fit was refined.
    prediction_cost_ : float
        The multiplications of one prediction, over all draws, divided by those of logistic
        regression.
    networks_ : tuple of Stack
        The networks as they were built.
    representative_ : int
        The position of the one with the best criterion.
    joint_ : JointPosterior or None
    projected_ : Network or None
        The draws of the joint network, and the representative network refitted to them.
    network_ : Network
        The small network: `projected_`, or else the representative one.
    """

    def __init__(
        self,
        inference: str = "gibbs",
        *,
        refine: bool | str = "auto",
        criterion: str = "aic_eps",
        depth: int | None = None,
        max_depth: int = 10,
        max_hyperplanes: int = 20,
        prior: Prior | None = None,
        n_networks: int | None = None,
        chains: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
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
        self.refine = refine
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
        """Return an unfitted classifier that follows the paper.

        Parameters
        ----------
        inference : {"gibbs", "sgd"}, default="gibbs"
        criterion : {"aic_eps", "aic", "loo"}, default="aic_eps"
        **options
            Any other option, in place of the paper's setting.

        Returns
        -------
        PBDNClassifier
        """
        settings: dict[str, Any] = {"prior": Prior.paper(inference), "procedure": "paper"}
        if inference == "gibbs":
            settings |= {"chains": 1, "tune": 2500, "draws": 2500, "sweeps": 1}
        else:
            settings |= {"max_hyperplanes": 30, "max_depth": 5, "batch_size": 100}
        return cls(inference, criterion=criterion, **settings | options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. An interrupt keeps the finished layers, for `warm_start`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
        y : array of shape (rows,)
            Labels of any type.
        sample_weight : array of shape (rows,), optional
            How much each row counts. A whole number is the same as that many copies of the row.
        groups : array of shape (rows,), optional
            The subject of each row. A subject's rows are not taken for independent evidence.

        Returns
        -------
        self
        """
        given = {"sample_weight": sample_weight, "groups": groups}
        return self._fit(X, y, class_weight=self.class_weight, **given)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        matrix = self._read(X)
        return self._predictor().mean(matrix)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """Return equal-tailed credible intervals of the probabilities.

        Parameters
        ----------
        X : table of shape (rows, columns)
        prob : float, default=0.9

        Returns
        -------
        ndarray of shape (rows, classes, 2)
            The lower and the upper end.
        """
        check_number("prob", prob, above=0, below=1)
        matrix = self._read(X)
        self._require_draws("predict_interval")
        return (self.joint_ or Ensemble(self.networks_)).mean_interval(matrix, prob)

    def transform(self, X: Any) -> np.ndarray:
        """Return the top hidden layer of the small network.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, ``widths_[-1]``)
        """
        matrix, layers = self._read(X), self.network_.layers
        parts = row_chunks(layers, matrix)
        return np.concatenate([forward(layers, matrix[part])[-1] for part in parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`, each by its class and its place among that class's.

        Returns
        -------
        ndarray of str of shape (``widths_[-1]``,)
        """
        check_is_fitted(self)
        units = unit_index(self.network_.heads[-1], self.classes_)
        return np.array([f"{label}_{place}" for label, place in units], dtype=object)

    def diagnostics(self) -> pd.DataFrame:
        """Return R-hat, ESS and MCSE of the quantities that label switching cannot affect.

        Returns
        -------
        pandas.DataFrame
            Indexed by layer, class and quantity. The model that predicts is at ``["joint", "all"]``
            if the fit was refined. The other rows are the iSHMs, as they were built.
        """
        table = super().diagnostics()
        layers, sides, quantities = (table.index.get_level_values(level) for level in range(3))
        depth, classes = layers.max() + 1, self.classes_.tolist()
        codes, names = pd.factorize(quantities)
        labels = pd.Index([*classes, unused_name("all", classes)], tupleize_cols=False)
        table.index = pd.MultiIndex(
            [[*range(depth), "joint"], labels, names],
            [layers % (depth + 1), sides % len(labels), codes],  # the joint network is stored at -1
            names=["layer", "class", "quantity"],
        )
        return table

    def idata(self, layer: int = 0, side: int = 1, X: Any = None, y: Any = None) -> "DataTree":
        """Return the draws of one iSHM as it was built, in the names and units of its inputs.

        `posterior` gives the model that predicts.

        Parameters
        ----------
        layer : int, default=0
        side : int, default=1
            The iSHM is that of ``classes_[side]`` against the rest.
        X : table of shape (rows, features), optional
            Adds the posterior predictive, and the layer's inputs as constant data.
        y : array of shape (rows,), optional
            Adds the log-likelihood and the observed data. `az.loo` needs the training rows.

        Returns
        -------
        xarray.DataTree
        """
        from pbdn_pymc.diagnosis.idata import as_idata, check_pointwise  # imports xarray

        index, stack = self._layer_index(layer), self.networks_[self.representative_]
        side = position("side", side, len(self.classes_), f"a position in {self.classes_.tolist()}")
        if not stack.posteriors[index]:
            raise ValueError(
                'idata needs posterior draws: a fit with inference="gibbs", before compact().'
            )
        posterior, inputs, positive = stack.posteriors[index][side], None, None
        if X is not None:
            rows = LayerInputs(self._read(X), stack.layers[:index])
            check_pointwise(rows.shape[0] * max(posterior.gamma0.size, rows.shape[1]))
            inputs = rows[:]
            positive = None if y is None else self._outcomes(y, len(inputs)) == side
        elif y is not None:
            raise ValueError("idata needs the rows X to go with the labels y.")
        rng = np.random.default_rng([self.seed_, index, side])
        names = input_names(stack.heads[:index], self.encoder_.names, self.classes_)
        return as_idata(posterior, stack.layers[index].scaling, names, inputs, positive, rng)

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        return codes_among(self.classes_, y, n_rows)

    def _describe(self, rows: Training, sample: Training) -> np.ndarray | None:
        from pbdn_pymc.diagnosis.fit_warnings import chain_statistics, joint_statistics

        self._find_subtypes(rows.matrix, rows.y, rows.weights)
        stack, draws = self.networks_[self.representative_], None
        tables = chain_statistics(stack, sample)
        if self.joint_ is not None:
            tables[-1, -1], draws = joint_statistics(self.joint_, rows, "probability")
        self.diagnostics_ = pd.concat(tables, names=["layer", "side"]) if tables else None
        return draws

    def _warn(self, rows: Training, draws: np.ndarray | None) -> None:
        from pbdn_pymc.diagnosis import convergence, fit_warnings

        fit_warnings.check_truncation(self.networks_, self.classes_, self.max_hyperplanes)
        if draws is not None:
            convergence.check_chains(draws, fit_warnings.REMEDY)
        elif self._has_draws():
            fit_warnings.check_stacks(self.networks_, rows.matrix)
        else:
            fit_warnings.check_gain(self.selection_["log_likelihood"][self.depth_ - 1], rows)

    def _facts(self) -> tuple[str, ...]:
        facts = [
            f"{len(self.classes_)} classes from {len(self.encoder_.names):,} features: depth "
            f"{self.depth_}, widths {list(self.widths_)}.",
            *super()._facts(),
        ]
        if self.diagnostics_ is not None and self._has_draws():
            layer = self.depth_ - 1 if self.joint_ is None else -1
            worst = self.diagnostics_.xs((layer, "probability_worst_row"), level=[0, 2])
            facts.append(
                "The chains differ in a row's probability by up to "
                f"{worst['chain_gap'].max():.2f}; see diagnostics()."
            )
        return tuple(facts)
