"""Checking and understanding a fitted PBDN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.explain import polytope
from pbdn_pymc.explain.naming import decoded, input_names, unit_index
from pbdn_pymc.explain.subtypes import subtypes_of
from pbdn_pymc.explain.summary import Summary, traits
from pbdn_pymc.network.heads import NoisyOr
from pbdn_pymc.network.layers import Layer, forward, read_levels, row_chunks
from pbdn_pymc.network.machine import softplus
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.options import check_number
from pbdn_pymc.tables.names import unused_name


class Inspection(PBDN):
    """The methods of `PBDNClassifier` that explain its small network, `network_`.

    `layer` counts from 0, or from -1 for the top.

    Attributes
    ----------
    subtypes_ : tuple of dict
        For each layer, the arrays behind `subtypes`.
    """

    classes_: np.ndarray

    def _find_subtypes(self, matrix: Matrix, codes: np.ndarray, weights: np.ndarray) -> None:
        """Compute what needs the training rows, which the estimator does not keep."""
        depths = range(self.depth_)
        self.subtypes_ = tuple(subtypes_of(self.network_, t, matrix, codes) for t in depths)

    def _layer(self, layer: int) -> tuple[int, Layer, NoisyOr]:
        index = self._layer_index(layer)
        return index, self.network_.layers[index], self.network_.heads[index]

    def _by_row(
        self, X: Any, index: int, columns: Any, compute: Callable[[np.ndarray], np.ndarray]
    ) -> pd.DataFrame:
        """Tabulate a function of a layer's margins (rows, width), under the index of X."""
        matrix, (*below, top) = self._read(X), self.network_.layers[: index + 1]
        parts = row_chunks(below, matrix, top.width + len(columns))
        margins = (top.margins(read_levels(forward(below, matrix[part]))) for part in parts)
        values = np.concatenate([compute(each) for each in margins])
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
        index, _, head = self._layer(layer)
        means, names = self.subtypes_[index]["mean"], list(self.encoder_.names)
        table = pd.DataFrame(means, columns=names) if encoded else decoded(means, self.encoder_)
        ours = {"weight": head.r, "share": self.subtypes_[index]["share"]}
        front = pd.DataFrame({unused_name(name, table.columns): ours[name] for name in ours})
        return pd.concat([front, table], axis=1).set_axis(unit_index(head, self.classes_))

    def explain(self, X: Any, layer: int = -1) -> pd.DataFrame:
        """Return each hyperplane's share of each row's noisy-OR.

        The columns are the (class, subtype) of `subtypes`, and each class's shares sum to 1. A
        share is the chance that this hyperplane fired first, given that the row is of its class.
        """
        index, _, head = self._layer(layer)
        units = unit_index(head, self.classes_)
        return self._by_row(X, index, units, lambda psi: head.shares(softplus(psi)))

    def side_probabilities(self, X: Any, layer: int = -1) -> pd.DataFrame:
        """Return the probability that each class's machine gives its own class (rows, classes).

        The machines are fitted apart, so a row need not sum to 1.
        """
        index, _, head = self._layer(layer)
        classes = pd.Index(self.classes_, name="class")
        return self._by_row(X, index, classes, lambda psi: head.own(softplus(psi)))

    def polytope(self, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Return the inequalities ``coefficients @ inputs <= bound``, one a (class, subtype).

        A row that breaks one of a class's has a `side_probabilities` above `threshold` for that
        class. The converse does not hold. At layer 0 the inputs are the features, in their units.
        """
        check_number("threshold", threshold, above=0, below=1)
        index, top, head = self._layer(layer)
        names = input_names(self.network_.heads[:index], self.encoder_.names, self.classes_)
        bound = polytope.bounds(head.r, threshold) - top.weights[:, 0]
        return pd.DataFrame(
            np.column_stack([top.weights[:, 1:], bound]),
            unit_index(head, self.classes_),
            [*names, unused_name("bound", names)],
        )

    def violations(self, X: Any, threshold: float = 0.5, layer: int = -1) -> pd.DataFrame:
        """Count the inequalities of each class's `polytope` that each row breaks."""
        check_number("threshold", threshold, above=0, below=1)
        index, _, head = self._layer(layer)
        bounds, starts = polytope.bounds(head.r, threshold), np.cumsum(head.sizes) - head.sizes

        def counts(psi: np.ndarray) -> np.ndarray:
            return np.add.reduceat(psi > bounds, starts, axis=1, dtype=int)

        return self._by_row(X, index, pd.Index(self.classes_, name="class"), counts)

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, the subtypes and the chains' state."""
        check_is_fitted(self)
        subtypes = self.subtypes(encoded=True).iloc[:, :2].set_axis(["weight", "share"], axis=1)
        subtypes["furthest from the average row (standardised)"] = traits(
            self.subtypes_[-1]["mean"], self.network_.layers[0].scaling, self.encoder_.names
        )
        tables = {"Depth": self.selection_, "Subtypes of the top layer": subtypes.reset_index()}
        return Summary(repr(self), self._facts(), tables)

    def _html_repr(self) -> str:
        """Show the summary in a notebook, or scikit-learn's diagram before the fit."""
        fitted = hasattr(self, "subtypes_")
        return self.summary()._repr_html_() if fitted else estimator_html_repr(self)
