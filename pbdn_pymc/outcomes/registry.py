"""The likelihoods by name, and the choice among them that "auto" makes."""

from typing import Any

import numpy as np

from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.counts import NegativeBinomial, Poisson
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.normal import CensoredNormal, Normal
from pbdn_pymc.outcomes.quantity import is_skewed
from pbdn_pymc.outcomes.student_t import CensoredStudentT, StudentT
from pbdn_pymc.tables.training import Training

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Normal,
        StudentT,
        CensoredNormal,
        CensoredStudentT,
        Poisson,
        NegativeBinomial,
        Bernoulli,
        Categorical,
    )
}

ZEROS = 0.05
"""A quantity that is never negative is censored at 0 if this share of its values are 0."""


def family_named(name: Any, quantity: str | None = None) -> type[Family]:
    """Return the family of this name, among all or among those that predict this quantity."""
    offered = [key for key, each in FAMILIES.items() if quantity in (None, each.quantity)]
    check_choice("likelihood", name, offered)
    return FAMILIES[name]


def family_for(rows: Training) -> type[Family]:
    """Choose the likelihood of a quantity."""
    if "exposure" in rows.extras:
        return NegativeBinomial
    zeros = rows.y.min() == 0 < rows.y.max() and np.mean(rows.y == 0) >= ZEROS
    return CensoredNormal if zeros or is_skewed(rows.y) else Normal
