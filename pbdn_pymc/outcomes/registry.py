"""The likelihoods by name, and the choice among them that "auto" makes."""

from typing import Any

import numpy as np

from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.counts import NegativeBinomial, Poisson
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.gamma import Gamma
from pbdn_pymc.outcomes.normal import CensoredNormal, Normal
from pbdn_pymc.outcomes.ordered import Ordered
from pbdn_pymc.outcomes.quantity import is_skewed, skewness
from pbdn_pymc.outcomes.skewed import CensoredSkewed, Skewed
from pbdn_pymc.outcomes.student_t import CensoredStudentT, StudentT
from pbdn_pymc.outcomes.survival import Survival
from pbdn_pymc.outcomes.tweedie import Tweedie
from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.training import Training

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Normal,
        StudentT,
        Skewed,
        CensoredNormal,
        CensoredSkewed,
        CensoredStudentT,
        Poisson,
        NegativeBinomial,
        Gamma,
        Tweedie,
        Bernoulli,
        Categorical,
        Ordered,
        Survival,
    )
}

ZEROS = 0.05
"""A quantity that is never negative is censored at 0 if this share of its values are 0."""

SMALL_COUNT = 20

LEANING, PILOT_ROWS = 1.3, 2000
"""Noise with more skewness than this, on so many rows, gets a learned shape.

Normal noise of a learned size would follow its large values, and leave the mean too low.
"""


def family_named(name: Any, quantity: str | None = None) -> type[Family]:
    """Return the family of this name, among all or among those that predict this quantity."""
    offered = [key for key, each in FAMILIES.items() if quantity in (None, each.quantity)]
    check_choice("likelihood", name, offered)
    return FAMILIES[name]


def family_for(rows: Training, treatment: np.ndarray | None = None) -> type[Family]:
    """Choose the likelihood of a quantity, which may also depend on a treatment."""
    if "exposure" in rows.extras:
        # Whole numbers are counts, unless they jump from 0 to large values, as rounded claims do.
        paid = rows.y[rows.y > 0]
        jumps = 0 < len(paid) < len(rows.y) and np.quantile(paid, 0.1) > SMALL_COUNT
        counts = (rows.y % 1 == 0).all() and not jumps
        return NegativeBinomial if counts else Tweedie if rows.y.min() <= 0 else Gamma
    zeros = rows.y.min() == 0 < rows.y.max() and np.mean(rows.y == 0) >= ZEROS
    at = sample_of(len(rows.y), PILOT_ROWS)
    X = np.column_stack([dense(rows.matrix[at]), *([] if treatment is None else [treatment[at]])])
    leans = abs(skewness(_rough_noise(X, rows.y[at]))) > LEANING
    if zeros or is_skewed(rows.y):
        return CensoredSkewed if leans else CensoredNormal
    return Skewed if leans else Normal


def _rough_noise(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the residuals of an additive fit, each over the size that such a fit gives it."""
    from sklearn.linear_model import Ridge  # slow to import, and predicting does not need it

    inputs = basis_of(X, TableEncoder.for_array(X.shape[1]), fine=True).apply(X)
    residuals = y - Ridge().fit(inputs, y).predict(inputs)
    sizes = Ridge(10.0).fit(inputs, np.abs(residuals)).predict(inputs)
    return residuals / np.maximum(sizes, 0.3 * np.abs(residuals).mean() + 1e-300)
