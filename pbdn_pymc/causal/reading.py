"""Reading and checking a user's treatment and propensity."""

from numbers import Number
from typing import Any

import numpy as np

from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.tables.inputs import Inputs
from pbdn_pymc.tables.targets import amounts, complete_column, places_among, sorted_codes
from pbdn_pymc.tables.training import Extras, Training
from pbdn_pymc.tables.user_columns import columns_of

MOST_NUMBERED_ARMS, MOST_ARMS = 5, 20
"""A treatment of numbers is a dose if it has more distinct values than the first of these."""


class OverlapWarning(UserWarning):
    """Some rows have no counterpart with another treatment, so their effects are extrapolated."""


def read_treatment(treatment: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the arms, the control first, and each row's arm; or else None and each row's dose."""
    if treatment is None:
        raise ValueError("fit needs the treatment of each row, as treatment=.")
    values = complete_column(treatment, "treatment")
    seen, codes = sorted_codes(values)
    if len(seen) < 2:
        raise ValueError(f"The treatment never varies: it is {seen.tolist()[0]!r} in every row.")
    declared = getattr(getattr(treatment, "dtype", None), "categories", None)
    if declared is None and _are_numbers(seen) and len(seen) > MOST_NUMBERED_ARMS:
        return None, read_doses(values)
    if len(seen) > MOST_ARMS:
        raise ValueError(f"The treatment has {len(seen):,} arms, and the limit is {MOST_ARMS}.")
    order = np.arange(len(seen)) if declared is None else np.argsort(places_among(declared, seen))
    return seen[order], np.argsort(order)[codes]


def read_doses(values: np.ndarray) -> np.ndarray:
    """Return doses of any numeric type as floats."""
    if not _are_numbers(values) or not np.isfinite(doses := values.astype(float)).all():
        raise ValueError("A dose must be a finite number.")
    return doses


def _are_numbers(values: np.ndarray) -> bool:
    if values.dtype != object:
        return values.dtype.kind in "iuf"
    return all(isinstance(each, Number) for each in values)


def check_weighted(treatment: Any, weights: Any) -> None:
    """Raise ValueError if weights of 0 leave out a whole arm, or all the doses but one."""
    arms, coded = read_treatment(treatment)
    kept = np.unique(coded[amounts(weights, "sample_weight", len(coded), zero=True) > 0])
    if len(kept) < 2:
        raise ValueError("The treatment never varies among the rows whose weight is above 0.")
    if arms is not None and (lost := np.delete(arms, kept).tolist()):
        raise ValueError(f"Every row of the treatment {lost[0]!r} has a weight of 0. Drop them.")


def read_propensity(propensity: Any, n_rows: int, arms: np.ndarray | None) -> Extras:
    """Return "propensity_0" and so on: each later arm's chance, or the expected dose."""
    if propensity is None:
        return {}
    values = np.asarray(propensity, dtype=float)
    several = arms is not None and (len(arms) > 2 or values.ndim == 2 and values.shape[1] == 2)
    shape = (n_rows, len(arms)) if several and arms is not None else (n_rows,)
    if values.shape not in (shape, shape[1:]) or not np.isfinite(values).all():
        raise ValueError(
            f"propensity must hold finite numbers of shape {shape}; got {values.shape}."
        )
    values = np.broadcast_to(values, shape)
    if arms is not None and not ((values > 0) & (values < 1)).all():
        raise ValueError("A propensity is a chance, so it must lie strictly between 0 and 1.")
    if several and not np.allclose(values.sum(axis=1), 1, atol=1e-3):
        raise ValueError("The chances of the arms must sum to 1 in every row.")
    columns = values.T[1:] if several else [values]
    return {f"propensity_{k}": np.array(each) for k, each in enumerate(columns)}


def check_not_determined(inputs: Inputs, rows: Training) -> None:
    """Raise ValueError if one column alone gives the treatment, so that no rows can be compared.

    In the order of such a column, equal cells have equal treatments, and the treatment turns
    between rising and falling far more seldom than it would by chance. A copy of a rare
    treatment cannot show that, and is known by having one value for each arm.
    """
    some = rows.at(sample_of(len(rows.y), 5000))
    X, treatment = dense(some.matrix), some.extras["treatment"]
    by_chance = _turns(np.random.default_rng(0).permutation(treatment))
    for column in columns_of(inputs):
        if not column.unused:
            cells = np.unique(X[:, column.features], axis=0, return_inverse=True)[1].ravel()
            order = np.argsort(cells, kind="stable")
            tied = np.diff(cells[order]) == 0
            mixed = (np.diff(treatment[order])[tied] != 0).any()
            is_copy = cells.max() + 1 == len(np.unique(treatment)) <= len(cells) / 4
            seldom = 10 * (_turns(treatment[order]) + 1) <= by_chance * (1 + 4 * column.is_category)
            if not mixed and (is_copy or seldom):
                raise ValueError(
                    f"Column {column.name!r} determines the treatment, so no rows differ in the "
                    "treatment alone, and its effect cannot be told from that column's. If the "
                    "column is a copy or a consequence of the treatment, or only numbers rows that "
                    "are sorted by it, leave it out."
                )


def _turns(values: np.ndarray) -> int:
    steps = np.sign(np.diff(values))
    return int(np.count_nonzero(np.diff(steps[steps != 0])))
