"""Checks of an estimator's options, with errors that name the option."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise ValueError unless `value` is one of `choices`."""
    if not (np.isscalar(value) or value is None) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return an integer of at least `minimum` as a Python int, or raise ValueError."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def check_number(
    name: str,
    value: Any,
    *,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    above: float = -math.inf,
    below: float = math.inf,
) -> None:
    """Raise ValueError unless `value` is a finite number within the bounds.

    `minimum` and `maximum` are allowed values; `above` and `below` are not.
    """
    number = math.nan if isinstance(value, bool) or not isinstance(value, Real) else float(value)
    if not (minimum <= number <= maximum and above < number < below):
        bounds = {"at least": minimum, "above": above, "at most": maximum, "below": below}
        stated = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        wanted = ", ".join(["a finite number", *stated])
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def position(name: str, value: Any, count: int, reason: str) -> int:
    """Return an index into `count` things, which the user may have counted from the end."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not -count <= int(value) < count
    ):
        raise ValueError(
            f"{name} must be an integer from {-count} to {count - 1} ({reason}); got {value!r}."
        )
    return int(value) % count


def seed_from(random_state: Any) -> int:
    """Return the integer that seeds every job of a fit."""
    return int(check_random_state(random_state).randint(2**31 - 1))
