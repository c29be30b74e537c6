"""Columns whose effect goes only one way.

Each has ramps between its knots, turned to rise in the wanted direction, and every ramp has a
positive coefficient. So the constraint holds in every draw and for every row, however far. The
coefficients depend on the other columns, which is how a constrained column interacts with those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.numerics.rows import Matrix, dense, sample_of
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Vector
from pbdn_pymc.outcomes.terms import Form, Terms
from pbdn_pymc.tables.columns import MISSING, CategoryColumn
from pbdn_pymc.tables.constraints import named_signs
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.quantiles import knots_of
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import Column, columns_of

RAMP_BUDGET, RAMPS_EACH = 12, (3, 6)
MOST_INTERACTING = 3
"""Up to this many constrained columns also interact with each other, two at a time."""


@dataclass(frozen=True)
class Monotone(Terms):
    """The ramps of the constrained columns.

    Attributes
    ----------
    directions : ndarray of shape (columns, features)
        Turn features into each column's value, or the rank of its category, times its sign.
    hidden : ndarray of shape (features,)
        1 for the features that the network must not read.
    ramps : ndarray of shape (ramps, columns)
        Each ramp's column, as an indicator.
    knots : ndarray of shape (4, ramps)
        Each ramp's two knots, then its least and its greatest height. The outer ramps never end.
    means : ndarray of shape (functions,)
    scales_noise : bool
        Whether the ramps also change the size of the noise, which they may do in either direction.
    """

    name = "monotone"

    directions: np.ndarray
    hidden: np.ndarray
    ramps: np.ndarray
    knots: np.ndarray
    means: np.ndarray
    scales_noise: bool = False

    @property
    def form(self) -> Form:
        noise = Vector("raw_noise_slopes", len(self.means)) if self.scales_noise else None
        return Form(len(self.means), is_positive=True, noise=noise)

    def under(self, family: Family) -> "Monotone":
        """The noise may read the constrained columns only where that cannot move the mean."""
        return replace(
            self, scales_noise=bool(family.noise_outputs) and not family.noise_moves_mean
        )

    def visible(self, X: Any) -> Any:
        return X * (1 - self.hidden)

    def functions(self, X: Any, visible: Any, extras: Extras, maths: Any = np) -> Any:
        low, high, least, greatest = self.knots[..., None]
        rise = ((self.ramps @ self.directions) @ X.T - low) / (high - low)
        parts = [maths.clip(rise, least, greatest)]
        # Each column's level goes from 0 to 1. Both products of two levels rise with either column,
        # and so two columns can strengthen each other, or make up for each other.
        levels = (self.ramps / self.ramps.sum(axis=0)).T @ maths.clip(rise, 0, 1)
        for a, b in _pairs(len(self.directions)):
            first, second = levels[a : a + 1], levels[b : b + 1]
            parts += [first * second, (first - 1) * (1 - second)]
        return maths.concatenate(parts) - self.means[:, None]


def _pairs(columns: int) -> list[tuple[int, int]]:
    return list(combinations(range(columns), 2)) if columns <= MOST_INTERACTING else []


def monotone_terms(constraints: Any, inputs: Inputs, X: Matrix) -> Terms:
    """Return the terms that `monotonic_cst` asks for, given training rows of features."""
    if not (signs := signs_of(constraints, columns_of(inputs))):
        return Terms()
    rows = dense(X[sample_of(X.shape[0], 20_000)])
    directions, hidden = np.zeros((len(signs), rows.shape[1])), np.zeros(rows.shape[1])
    count, ramps = int(np.clip(RAMP_BUDGET // len(signs), *RAMPS_EACH)), []
    for place, (column, sign) in enumerate(signs.items()):
        ranks, hidden[column.features] = _ranks(column)
        directions[place, column.features] = sign * ranks
        knots = knots_of(rows @ directions[place], count)
        if len(knots) < 2:  # the rows say nothing of this column, so it gets no effect
            directions[place], knots = 0.0, np.array([0.0, 1.0])
        for low, high in pairwise(knots):
            least, greatest = -np.inf if low == knots[0] else 0, np.inf if high == knots[-1] else 1
            ramps.append((place, low, high, least, greatest))
    places, *table = np.array(ramps).T
    size = len(ramps) + 2 * len(_pairs(len(signs)))
    terms = Monotone(
        directions, hidden, np.eye(len(signs))[places.astype(int)], np.array(table), np.zeros(size)
    )
    return replace(terms, means=coarse(terms.functions(rows, None, {}).mean(axis=1), 1.0))


def _ranks(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of each of a column's features in its value, and which to hide."""
    size = column.features.stop - column.features.start
    if not isinstance(column.encoding, CategoryColumn):  # any second feature marks the gaps
        return np.eye(size)[0], np.eye(size)[0]
    known = np.array(column.encoding.levels) != MISSING
    ranks = np.where(known, np.arange(len(known)), (known.sum() - 1) / 2)
    return ranks[-size:], known[-size:]


def signs_of(constraints: Any, columns: Sequence[Column]) -> dict[Column, int]:
    """Check `monotonic_cst`, and return the sign of each column that it constrains."""
    names, signs = [column.name for column in columns], {}
    for name, sign in named_signs(constraints, names).items():
        column = columns[names.index(name)]
        if column.unused:
            raise ValueError(f"monotonic_cst names {name!r}, which is left out ({column.unused}).")
        if isinstance(column.encoding, CategoryColumn) and not column.encoding.is_ordered:
            raise ValueError(
                f"monotonic_cst names {name!r}, whose categories have no order. Make it a number, "
                "or a pandas categorical with ordered=True."
            )
        signs[column] = sign
    return signs
