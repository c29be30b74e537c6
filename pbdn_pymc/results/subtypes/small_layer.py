"""Reading one layer of a classifier's small network: its subtypes and its polytopes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.links import softplus
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.options import check_number, position
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.subtypes.naming import input_names, unit_index
from pbdn_pymc.results.subtypes.table import Subtypes
from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.layers import forward, read_levels, row_chunks
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.names import unused_name
from pbdn_pymc.tables.user_columns import row_labels


@dataclass(frozen=True)
class SmallLayer:
    """The layer at `index`. `PBDNClassifier` describes the tables that its methods return."""

    fit: Fit
    network: Network[NoisyOr]
    facts: dict[str, np.ndarray]  # from `subtype_facts`
    index: int

    @classmethod
    def of(cls, fit: Fit, network: Network, facts: Sequence[dict], layer: int | None) -> Self:
        """Pick a layer by the user's number, or else the one whose subtypes say most."""
        if layer is None:
            # Only the first layer's draws are free of the choices made in other layers, so only
            # its support shows what another seed would find.
            layer = 0 if np.isfinite(facts[0].get("support", np.nan)).all() else -1
        depth = len(network.layers)
        index = position("layer", layer, depth, f"the network has depth {depth}")
        return cls(fit, network, facts[index], index)

    @property
    def head(self) -> NoisyOr:
        return self.network.heads[self.index]

    @property
    def scaling(self) -> Scaling:
        """The mean and spread of the features."""
        return self.network.layers[0].scaling

    @property
    def _classes(self) -> Any:
        return self.fit.target.labels

    def subtypes(self, merge: bool) -> Subtypes:
        return Subtypes(self.facts, self.head.r, unit_index(self.head, self._classes), merge)

    def in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort a table of subtypes from the lowest class."""
        ranks = np.argsort(self.fit.order)[cast(pd.MultiIndex, table.index).codes[0]]
        return table.iloc[np.argsort(ranks, kind="stable")]

    def shares(self, X: Any, merge: bool) -> pd.DataFrame:
        found = self.subtypes(merge)
        return self._by_row(
            X, found.index, lambda psi: self.head.shares(softplus(psi)) @ found.members
        )

    def side_probabilities(self, X: Any) -> pd.DataFrame:
        classes = pd.Index(self._classes, name="class")
        return self._by_row(X, classes, lambda psi: self.head.own(softplus(psi)))

    def polytope(self, threshold: float) -> pd.DataFrame:
        weights, below = self.network.layers[self.index].weights, self.network.heads[: self.index]
        names = input_names(below, self.fit.inputs.names, self._classes)
        return pd.DataFrame(
            np.column_stack([weights[:, 1:], bounds(self.head.r, threshold) - weights[:, 0]]),
            unit_index(self.head, self._classes),
            [*names, unused_name("bound", names)],
        )

    def violations(self, X: Any, threshold: float) -> pd.DataFrame:
        limits = bounds(self.head.r, threshold)
        starts = np.cumsum(self.head.sizes) - self.head.sizes
        classes = pd.Index(self._classes, name="class")
        return self._by_row(X, classes, lambda psi: np.add.reduceat(psi > limits, starts, 1, int))

    def _by_row(self, X: Any, columns: Any, compute: Callable) -> pd.DataFrame:
        """Tabulate a function of the layer's margins (rows, width), under the index of X."""
        matrix, (*below, top) = self.fit.inputs.read(X), self.network.layers[: self.index + 1]
        parts = row_chunks(below, matrix, top.width + len(columns))
        margins = (top.margins(read_levels(forward(below, matrix[part]))) for part in parts)
        values = np.concatenate([compute(each) for each in margins])
        return pd.DataFrame(values, row_labels(X, len(values)), columns)


def bounds(r: np.ndarray, threshold: float) -> np.ndarray:
    """Return the margin (hyperplanes,) beyond which each hyperplane alone passes the threshold.

    This is ln[(1 - threshold)^(-1/r) - 1], in a form that does not overflow for a small r.
    """
    check_number("threshold", threshold, above=0, below=1)
    needed = -np.log1p(-threshold) / np.maximum(r, 1e-300)
    return needed + np.log(-np.expm1(-needed))
