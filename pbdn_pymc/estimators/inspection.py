"""Checking and understanding a fitted PBDN."""

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.diagnosis import fit_warnings
from pbdn_pymc.diagnosis.convergence import check_chains
from pbdn_pymc.estimators.inputs import TableEstimator
from pbdn_pymc.explain import polytope
from pbdn_pymc.explain.naming import codes_among, decoded, input_names, unit_index
from pbdn_pymc.explain.subtypes import subtypes_of
from pbdn_pymc.explain.summary import Summary, traits
from pbdn_pymc.network.layers import Layer, LayerInputs, inputs_of
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Stack
from pbdn_pymc.options import check_number
from pbdn_pymc.tables.names import unused_name

if TYPE_CHECKING:
    from xarray import DataTree


class Workflow(TableEstimator):
    """The methods of `PBDNClassifier` that read a finished fit.

    They describe the representative network. `layer` counts from 0, or from -1 for the top.

    Attributes
    ----------
    subtypes_ : tuple of dict
        For each layer, the arrays behind `subtypes`.
    diagnostics_ : pandas.DataFrame or None
        The table behind `diagnostics`.
    """

    classes_: np.ndarray
    networks_: tuple[Stack, ...]
    representative_: int
    selection_: pd.DataFrame
    prediction_cost_: float
    seed_: int
    max_hyperplanes: int

    def _describe_training(self, matrix: Matrix, codes: np.ndarray) -> None:
        """Compute what needs the training rows, which the estimator does not keep."""
        layers = self._layers()
        self.subtypes_ = tuple(subtypes_of(layers, t, matrix, codes) for t in range(len(layers)))
        self.diagnostics_ = None
        if self._has_draws():
            stack = self.networks_[self.representative_]
            self.diagnostics_ = fit_warnings.chain_statistics(stack, matrix, codes)
            check_chains(
                fit_warnings.predicted_by_chain(self.networks_, matrix), fit_warnings.REMEDY
            )
        fit_warnings.check_truncation(self.networks_, self.classes_, self.max_hyperplanes)

    def _layers(self) -> tuple[Layer, ...]:
        check_is_fitted(self)
        return self.networks_[self.representative_].used

    def _has_draws(self) -> bool:
        layers = (layer for stack in self.networks_ for layer in stack.used)
        return all(layer.sides[0].posterior is not None for layer in layers)

    def _layer(self, layer: int) -> tuple[int, Layer]:
        layers = self._layers()
        index = _position("layer", layer, len(layers), f"the network has depth {len(layers)}")
        return index, layers[index]

    def _input_names(self, index: int) -> list[str]:
        return input_names(self._layers()[:index], self.encoder_.names, self.classes_)

    def _by_row(
        self, X: Any, index: int, columns: Any, compute: Callable[[np.ndarray], np.ndarray]
    ) -> pd.DataFrame:
        """Tabulate a function of a layer's standardised inputs, under the index of X."""
        inputs = inputs_of(self._layers(), index, self._read(X))
        values = np.concatenate([compute(inputs[part]) for part in inputs.parts(len(columns))])
        return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame) else None, columns)

    def subtypes(self, layer: int = -1, *, encoded: bool = False) -> pd.DataFrame:
        """Return each class's subtypes: the average training row of each of its hyperplanes.

        The index is (class, subtype). "weight" is the hyperplane's r, and "share" the part of
        the class's rows that it explains. The columns of X follow, in their own units, with the
        commonest level of a category. They are NaN where one row would dominate the average.

        Parameters
        ----------
        layer : int, default=-1
        encoded : bool, default=False
            Give the model's features instead, which include the share of every level.
        """
        index, top = self._layer(layer)
        means, names = self.subtypes_[index]["mean"], list(self.encoder_.names)
        table = pd.DataFrame(means, columns=names) if encoded else decoded(means, self.encoder_)
        r = np.concatenate([side.machine.r for side in top.sides])
        ours = {"weight": r, "share": self.subtypes_[index]["share"]}
        front = pd.DataFrame({unused_name(name, table.columns): ours[name] for name in ours})
        return pd.concat([front, table], axis=1).set_axis(unit_index(top, self.classes_))

    def explain(self, X: Any, layer: int = -1) -> pd.DataFrame:
        """Return each hyperplane's share of each row's noisy-OR.

        The columns are the (class, subtype) of `subtypes`, and each class's shares sum to 1. A
        share is the chance that this hyperplane fired first, given that the row is of its class.
        """
        index, top = self._layer(layer)

        def shares(inputs: np.ndarray) -> np.ndarray:
            return np.hstack([side.machine.shares(inputs) for side in top.sides])

        return self._by_row(X, index, unit_index(top, self.classes_), shares)

    def side_probabilities(self, X: Any, layer: int = -1) -> pd.DataFrame:
        """Return the probability that each class's machine gives its own class (rows, classes).

        The machines are fitted apart, so a row need not sum to 1.
        """
        index, top = self._layer(layer)
        return self._by_row(X, index, pd.Index(self.classes_, name="class"), top.own)

    def polytope(self, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Return the inequalities ``coefficients @ inputs <= bound``, one a (class, subtype).

        A row that breaks one of a class's has a `side_probabilities` above `threshold` for that
        class. The converse does not hold. At layer 0 the inputs are the features, in their units.
        """
        check_number("threshold", threshold, above=0, below=1)
        index, top = self._layer(layer)
        machines, names = [side.machine for side in top.sides], self._input_names(index)
        beta = polytope.unscaled(np.vstack([each.beta for each in machines]), top.scaling)
        bound = np.concatenate([polytope.bounds(each, threshold) for each in machines]) - beta[:, 0]
        return pd.DataFrame(
            np.column_stack([beta[:, 1:], bound]),
            unit_index(top, self.classes_),
            [*names, unused_name("bound", names)],
        )

    def violations(self, X: Any, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Count the inequalities of each class's `polytope` that each row breaks."""
        check_number("threshold", threshold, above=0, below=1)
        index, top = self._layer(layer)

        def counts(inputs: np.ndarray) -> np.ndarray:
            each = [polytope.violations(side.machine, inputs, threshold) for side in top.sides]
            return np.column_stack(each)

        return self._by_row(X, index, pd.Index(self.classes_, name="class"), counts)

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

        index, top = self._layer(layer)
        side = _position("side", side, len(top.sides), f"a position in {self.classes_.tolist()}")
        posterior = top.sides[side].posterior
        if posterior is None:
            raise ValueError(
                'idata needs posterior draws: a fit with inference="gibbs", before compact().'
            )
        inputs = positive = None
        if X is not None:
            rows = LayerInputs(self._read(X), self._layers()[:index])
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
        return as_idata(posterior, top.scaling, self._input_names(index), inputs, positive, rng)

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, the subtypes and the chains' state."""
        layers, networks = self._layers(), len(self.networks_)
        facts = [
            f"{len(self.classes_)} classes from {len(self.encoder_.names):,} features: depth "
            f"{len(layers)}, widths {[layer.width for layer in layers]}.",
            f"A prediction costs {self.prediction_cost_:,.1f} logistic regressions"
            + (f", averaging {networks} networks; the best is shown." if networks > 1 else "."),
        ]
        if self.diagnostics_ is not None:
            worst = self.diagnostics_.xs((len(layers) - 1, "probability_worst_row"), level=[0, 2])
            facts.append(
                f"In the top layer, chains differ in a row's probability by up to "
                f"{worst['chain_gap'].max():.2f}; see diagnostics()."
            )
        subtypes = self.subtypes(encoded=True).iloc[:, :2].set_axis(["weight", "share"], axis=1)
        subtypes["furthest from the average row (standardised)"] = traits(
            self.subtypes_[-1]["mean"], layers[0].scaling, self.encoder_.names
        )
        tables = {"Depth": self.selection_, "Subtypes of the top layer": subtypes.reset_index()}
        return Summary(repr(self), tuple(facts), tables)

    def _html_repr(self) -> str:
        """Show the summary in a notebook, or scikit-learn's diagram before the fit."""
        fitted = hasattr(self, "subtypes_")
        return self.summary()._repr_html_() if fitted else estimator_html_repr(self)


def _position(name: str, value: Any, count: int, reason: str) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not -count <= int(value) < count
    ):
        raise ValueError(
            f"{name} must be an integer from {-count} to {count - 1} ({reason}); got {value!r}."
        )
    return int(value) % count
