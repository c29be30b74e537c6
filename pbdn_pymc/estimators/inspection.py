"""Reading the small network of a fitted PBDN classifier: its subtypes and its polytopes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.explain import polytope
from pbdn_pymc.explain.columns import columns_of, row_labels
from pbdn_pymc.explain.naming import input_names, unit_index
from pbdn_pymc.explain.subtype_table import Subtypes
from pbdn_pymc.explain.subtypes import averages, membership
from pbdn_pymc.explain.summary import Summary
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
        network, built = self.network_, self.networks_[self.representative_]
        self.subtypes_ = tuple(
            {"mean": averages(network, index, matrix, weights)}
            | membership(network, built, index, matrix, codes, weights)
            for index in range(self.depth_)
        )

    def _layer(self, layer: int) -> tuple[int, Layer, NoisyOr]:
        index = self._layer_index(layer)
        return index, self.network_.layers[index], self.network_.heads[index]

    def _subtypes(self, layer: int | None, merge: bool) -> tuple[int, Subtypes]:
        check_is_fitted(self)
        if layer is None:
            # Only the first layer's draws are free of the choices made in other layers, so only
            # its support shows what another seed would find.
            layer = 0 if np.isfinite(self.subtypes_[0].get("support", np.nan)).all() else -1
        index, _, head = self._layer(layer)
        units = unit_index(head, self.classes_)
        return index, Subtypes(self.subtypes_[index], head.r, units, merge)

    def _by_row(
        self, X: Any, index: int, columns: Any, compute: Callable[[np.ndarray], np.ndarray]
    ) -> pd.DataFrame:
        """Tabulate a function of a layer's margins (rows, width), under the index of X."""
        matrix, (*below, top) = self._read(X), self.network_.layers[: index + 1]
        parts = row_chunks(below, matrix, top.width + len(columns))
        margins = (top.margins(read_levels(forward(below, matrix[part]))) for part in parts)
        values = np.concatenate([compute(each) for each in margins])
        return pd.DataFrame(values, row_labels(X, len(values)), columns)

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
        _, found = self._subtypes(layer, merge)
        if encoded:
            return found.encoded(self.encoder_.names)
        return found.table(columns_of(self.encoder_), self.network_.layers[0].scaling)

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
        index, found = self._subtypes(layer, merge)
        head, members = self.network_.heads[index], found.members
        return self._by_row(X, index, found.index, lambda psi: head.shares(softplus(psi)) @ members)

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
        index, _, head = self._layer(layer)
        classes = pd.Index(self.classes_, name="class")
        return self._by_row(X, index, classes, lambda psi: head.own(softplus(psi)))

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
        check_number("threshold", threshold, above=0, below=1)
        index, _, head = self._layer(layer)
        bounds, starts = polytope.bounds(head.r, threshold), np.cumsum(head.sizes) - head.sizes

        def counts(psi: np.ndarray) -> np.ndarray:
            return np.add.reduceat(psi > bounds, starts, axis=1, dtype=int)

        return self._by_row(X, index, pd.Index(self.classes_, name="class"), counts)

    def summary(self) -> Summary:
        """Return the architecture, the choice of depth, the subtypes and the chains' state.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        index, found = self._subtypes(None, merge=True)
        outline = found.outline(columns_of(self.encoder_), self.network_.layers[0].scaling)
        tables = {"Depth": self.selection_, f"Subtypes of layer {index}": outline.reset_index()}
        return Summary(repr(self), self._facts(), tables)

    def _html_repr(self) -> str:
        """Show the summary in a notebook, or scikit-learn's diagram before the fit."""
        fitted = hasattr(self, "subtypes_")
        return self.summary()._repr_html_() if fitted else estimator_html_repr(self)
