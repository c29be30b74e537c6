"""The likelihoods by name, and the choice among them that "auto" makes."""

from typing import Any

import numpy as np

from pbdn_pymc.options import check_choice
from pbdn_pymc.outcomes.classes import Bernoulli, Categorical
from pbdn_pymc.outcomes.counts import NegativeBinomial, Poisson
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.gamma import Gamma
from pbdn_pymc.outcomes.normal import CensoredNormal, Normal
from pbdn_pymc.outcomes.ordered import Ordered
from pbdn_pymc.outcomes.skewed import CensoredSkewed, Skewed
from pbdn_pymc.outcomes.student_t import CensoredStudentT, StudentT
from pbdn_pymc.outcomes.survival import Survival
from pbdn_pymc.outcomes.tweedie import Tweedie
from pbdn_pymc.tables.training import Training

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Flexible,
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

SMALL_COUNT = 20


def family_named(name: Any, quantity: str | None = None) -> type[Family]:
    """Return the family of this name, among all or among those that predict this quantity."""
    offered = [key for key, each in FAMILIES.items() if quantity in (None, each.quantity)]
    check_choice("likelihood", name, offered)
    return FAMILIES[name]


def family_for(rows: Training) -> type[Family]:
    """Choose the likelihood of a total over an exposure."""
    # Whole numbers are counts, unless they jump from 0 to large values, as rounded claims do.
    paid = rows.y[rows.y > 0]
    jumps = 0 < len(paid) < len(rows.y) and np.quantile(paid, 0.1) > SMALL_COUNT
    counts = (rows.y % 1 == 0).all() and not jumps
    return NegativeBinomial if counts else Tweedie if rows.y.min() <= 0 else Gamma
