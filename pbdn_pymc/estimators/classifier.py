"""The classifier that learns its own widths and depth."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.estimators.preparing import Prepared
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.options import position
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.ordered import Ordered
from pbdn_pymc.results.response import fit_of
from pbdn_pymc.results.subtypes.naming import input_names, unit_index
from pbdn_pymc.results.subtypes.small_layer import SmallLayer
from pbdn_pymc.results.summary import Summary
from pbdn_pymc.stacking.ensemble import Ensemble
from pbdn_pymc.stacking.layers import LayerInputs, forward, row_chunks
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.targets import codes_among, ranks_of
from pbdn_pymc.tables.user_columns import columns_of

if TYPE_CHECKING:
    from xarray import DataArray, DataTree


@dataclass(repr=False, eq=False)
class PBDNClassifier(ClassifierMixin, TransformerMixin, PBDN):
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
    monotonic_cst : dict or sequence, optional
        1 for each column that can only raise the chance of the second or a higher class, and -1 for
        one that can only lower it. A dict goes by column name. It needs `refine`.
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
        default the joint network has 4 chains, which warm up until their fit stops improving.
    ess : int, optional
        Sample the joint network until a typical prediction has this many effective draws.
    sweeps : int, default=2
        Gibbs sweeps for each draw of an iSHM.
    batches : int, optional
        SGD steps for each iSHM. By default they grow with the rows, from 3,000.
    batch_size : int, optional
        Rows in an SGD step. By default a twentieth of the rows, from 100 to 256.
    procedure : {"default", "paper"}, default="default"
        `paper` sets this, with the paper's other settings.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    ordered : "auto", bool or sequence, default="auto"
        The labels from the lowest, if the classes have an order. "auto" finds the order of an
        ordered categorical y, and True takes that or else the sorted order. It needs `refine`.
        `classes_` stays sorted.
    warm_start : bool, default=False
        Go on from the layers already built. The rows, and the options that shape a layer, must be
        the same.
    n_jobs : int, optional
        Processes over which chains, classes and networks are spread. By default they run on
        threads, as many as the cores allow. It never changes the result.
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
    joint_ : NetworkDraws or None
    projected_ : Network or None
        The draws of the joint network, and the representative network refitted to them.
    network_ : Network
        The small network: `projected_`, or else the representative one.
    """

    inference: str = "gibbs"
    _: KW_ONLY
    refine: bool | str = "auto"
    n_networks: int | None = None
    batches: int | None = None
    batch_size: int | None = None
    procedure: str = "default"
    class_weight: Any = None
    ordered: Any = "auto"

    classes_ = part_of("fit_", "target.labels")
    subtypes_ = part_of("stages_", "subtypes")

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

        def family_of(prepared: Prepared) -> Family:
            labels = cast(np.ndarray, prepared.target.labels)
            if (ranks := ranks_of(labels, y, self.ordered)) and Plan.of(self).refines:
                return Ordered(ranks=ranks)
            if ranks and not isinstance(self.ordered, str):
                raise ValueError("Ordered classes need the joint network, so refine=True.")
            return Bernoulli() if len(labels) == 2 else Categorical(len(labels))

        given = X, y, sample_weight, groups
        return self._fit(family_of, *given, classify=True, class_weight=self.class_weight)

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
        return fit_of(self).mean(self._read(X))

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
        fit = self._with_draws("predict_interval")
        drawn = Ensemble(self.networks_) if self.joint_ is None else fit
        return drawn.mean_interval(self._read(X), prob)

    def predict_draws(self, X: Any) -> "DataArray":
        """Return posterior draws of the class probabilities. Their mean is the prediction.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        xarray.DataArray of shape (chain, draw, row, class)
            A fit that was not refined has a chain for each of its networks.
        """
        from pbdn_pymc.results.idata import labelled_draws

        return labelled_draws(self._with_draws("predict_draws"), X)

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
        from pbdn_pymc.results.idata import as_idata, check_pointwise

        index, stack = self._small(layer).index, self.stages_.built
        side = position("side", side, len(self.classes_), f"a position in {self.classes_.tolist()}")
        if index >= stack.depth:
            raise ValueError(f"Layer {layer} was added by the projection, so it has no draws.")
        if not stack.posteriors[index]:
            raise ValueError(
                'idata needs posterior draws: a fit with inference="gibbs", before compact().'
            )
        posterior, inputs, positive = stack.posteriors[index][side], None, None
        if X is not None:
            rows = LayerInputs(self._read(X), stack.layers[:index])
            check_pointwise(rows.shape[0] * max(posterior.gamma0.size, rows.shape[1]))
            inputs = rows[:]
            positive = None if y is None else codes_among(self.classes_, y, len(inputs)) == side
        elif y is not None:
            raise ValueError("idata needs the rows X to go with the labels y.")
        rng = np.random.default_rng([self.seed_, index, side])
        names = input_names(stack.heads[:index], self.encoder_.names, self.classes_)
        return as_idata(posterior, stack.layers[index].scaling, names, inputs, positive, rng)

    def subtypes(
        self, layer: int | None = None, *, merge: bool = True, encoded: bool = False
    ) -> pd.DataFrame:
        """Return each class's subtypes: the groups of training rows that its hyperplanes explain.

        Parameters
        ----------
        layer : int, optional
            By default the first layer, or the top one if the fit measured no support.
        merge : bool, default=True
            Merge the hyperplanes whose rows the posterior does not tell apart. False gives a
            row for each hyperplane, as in `polytope`.
        encoded : bool, default=False
            Give only "weight", "share" and the model's features, which include the share of
            every level of a category.

        Returns
        -------
        pandas.DataFrame
            Indexed by (class, subtype), where a subtype has the number of its first hyperplane.
            "weight" is the sum of r, and "share" the part of the class's rows that it explains.
            "support" says from 0 to 1 how well posterior draws agree on its rows, and is NaN
            for a point estimate. It is "supported" from 0.7. "description" names the columns
            that set it apart. Its average row follows, in the columns of X, with the commonest
            level of a category. That is NaN where one training row would dominate it.
        """
        small, columns = self._small(layer), columns_of(self.fit_.inputs)
        if encoded:
            return small.in_order(small.subtypes(merge).encoded(columns, self.encoder_.names))
        return small.in_order(small.subtypes(merge).table(columns, small.scaling))

    def explain(self, X: Any, layer: int | None = None, *, merge: bool = True) -> pd.DataFrame:
        """Return each subtype's share of each row's noisy-OR.

        A share is the chance that this subtype's hyperplanes fired first, given that the row is
        of their class. For the part that each column plays, see `contributions`.

        Parameters
        ----------
        X : table of shape (rows, columns)
        layer, merge
            As in `subtypes`.

        Returns
        -------
        pandas.DataFrame of shape (rows, subtypes)
            The columns are the index of `subtypes`. Each class's shares of a row sum to 1.
        """
        return self._small(layer).shares(X, merge)

    def side_probabilities(self, X: Any, layer: int = -1) -> pd.DataFrame:
        """Return the probability that each class's machine gives its own class.

        Parameters
        ----------
        X : table of shape (rows, columns)
        layer : int, default=-1

        Returns
        -------
        pandas.DataFrame of shape (rows, classes)
            Each class has a machine of its own, so a row need not sum to 1.
        """
        return self._small(layer).side_probabilities(X)

    def polytope(self, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Return the inequalities ``coefficients @ inputs <= bound``, one for each hyperplane.

        A row that breaks one of a class's inequalities has a `side_probabilities` above
        `threshold` for that class. The converse does not hold.

        Parameters
        ----------
        threshold : float, default=0.5
        layer : int, default=-1

        Returns
        -------
        pandas.DataFrame of shape (width, inputs + 1)
            Indexed by (class, subtype), with the coefficient of each input and the "bound". At
            layer 0 the inputs are the features, in their own units.
        """
        return self._small(layer).polytope(threshold)

    def violations(self, X: Any, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Count the inequalities of each class's `polytope` that each row breaks.

        Parameters
        ----------
        X : table of shape (rows, columns)
        threshold : float, default=0.5
        layer : int, default=-1

        Returns
        -------
        pandas.DataFrame of int, of shape (rows, classes)
        """
        return self._small(layer).violations(X, threshold)

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, the subtypes and the chains' state.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        small = self._small(None)
        outline = small.subtypes(True).outline(columns_of(self.fit_.inputs), small.scaling)
        tables = {
            "Depth": self.selection_,
            f"Subtypes of layer {small.index}": small.in_order(outline).reset_index(),
        }
        return Summary(repr(self), self._facts(), tables)

    def _html_repr(self) -> str:
        """Show the summary in a notebook, or scikit-learn's diagram before the fit."""
        return self.summary()._repr_html_() if hasattr(self, "fit_") else estimator_html_repr(self)

    def _small(self, layer: int | None) -> SmallLayer:
        return SmallLayer.of(fit_of(self), self.network_, self.subtypes_, layer)

    def _facts(self) -> tuple[str, ...]:
        order = " < ".join(map(str, self.classes_[self.fit_.order]))
        facts = [
            f"{len(self.classes_)} classes from {len(self.encoder_.names):,} features: depth "
            f"{self.depth_}, widths {list(self.widths_)}.",
            *[f"They are ordered: {order}."] * isinstance(self.fit_.family, Ordered),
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
