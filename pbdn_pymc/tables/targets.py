"""Reading what comes with each row: its label or target, weight, exposure and group."""

from collections.abc import Iterable, Mapping
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from pbdn_pymc.options import check_choice, check_number

MAX_CLASSES = 200


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each row's position among them."""
    labels = complete_column(y)
    if labels.dtype.kind == "f":
        fractions = labels[~np.isfinite(labels) | (labels != np.round(labels))]
        if len(fractions):
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {fractions[0]}), but a classifier "
                "needs classes. Use PBDNRegressor, or convert y to text if its values are classes."
            )
    seen, codes = sorted_codes(labels)
    if len(seen) < 2:
        raise ValueError(f"y holds only one class, '{seen[0]}'; a classifier needs at least two.")
    if len(seen) > MAX_CLASSES:
        raise ValueError(
            f"y holds {len(seen):,} classes, and the limit is {MAX_CLASSES}. Merge the rare "
            "classes, or use PBDNRegressor if y is a quantity."
        )
    return seen, codes


def codes_among(classes: np.ndarray, y: Any, n_rows: int | None = None) -> np.ndarray:
    """Return each label's position among a fitted model's classes, of shape (rows,)."""
    codes, seen = pd.factorize(complete_column(y, "y", n_rows))
    found = places_among(
        pd.Index(classes, tupleize_cols=False), pd.Index(seen, tupleize_cols=False)
    )
    if (found < 0).any():
        raise ValueError(
            f"y holds {seen.tolist()[found.argmin()]!r}, which is not in classes_: the classes "
            f"are {classes.tolist()}."
        )
    return found[codes]


def places_among(labels: Iterable, wanted: Iterable) -> np.ndarray:
    """Return each wanted label's position, or -1. A member of an Enum is the same as its value."""
    known, asked = (
        pd.Index([v.value if isinstance(v, Enum) else v for v in each], object, tupleize_cols=False)
        for each in (labels, wanted)
    )
    return known.get_indexer(asked)


def numeric_targets(y: Any) -> np.ndarray:
    """Return y as finite float64 numbers, of shape (rows,)."""
    values = complete_column(y)
    try:
        if values.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        numbers = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). Use a classifier if y holds classes."
        ) from None
    if not np.isfinite(numbers).all():
        row = np.argmin(np.isfinite(numbers))
        raise ValueError(f"y contains infinity or NaN, first at position {row}.")
    return numbers


def amounts(values: Any, name: str, n_rows: int, *, zero: bool) -> np.ndarray:
    """Return weights or exposures as new float64 numbers, of shape (n_rows,).

    One number serves for every row. `zero` says whether a row may have none.
    """
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    column = complete_column(values, name, n_rows)
    try:
        if column.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        numbers = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}).") from None
    valid = np.isfinite(numbers) & (numbers >= 0 if zero else numbers > 0)
    if not valid.all():
        raise ValueError(
            f"{name} must be finite and {'at least' if zero else 'above'} 0, but it is "
            f"{numbers[valid.argmin()]:g} at position {valid.argmin()}."
        )
    if name == "sample_weight" and not numbers.any():
        raise ValueError(f"{name} is zero in every row.")
    return numbers


def extras_of(n_rows: int, **given: Any) -> dict[str, np.ndarray]:
    """Return those of the columns beside y that were given. An exposure must be above 0."""
    extras = {
        name: complete_column(v, name, n_rows) if np.ndim(v) else v
        for name, v in given.items()
        if v is not None
    }
    for name in extras.keys() & {"exposure", "entry"}:
        extras[name] = amounts(extras[name], name, n_rows, zero=name == "entry")
    return extras


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Return a code from 0 for each row's group, of shape (n_rows,)."""
    return sorted_codes(complete_column(groups, "groups", n_rows))[1]


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the weight of each class, of shape (classes,), given how much its rows count."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight must be None, "balanced" or a dict of labels; got {class_weight!r}.'
        )
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold of a cross-validation may lack a class. Then every other class must be named.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, above=0)
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)


def required(y: Any) -> Any:
    """Return y, which must not be None."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return y


def complete_column(y: Any, name: str = "y", n_rows: int | None = None) -> np.ndarray:
    """Return y as a non-empty vector without gaps. A masked value is a gap."""
    required(y)
    # Left to itself, NumPy turns the list ["a", nan] into the texts "a" and "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if values.ndim != 1:
        values = column_or_1d(values, warn=name == "y", input_name=name)
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows:,} rows, but "
            f"{name} has {len(values):,}."
        )
    if len(values) == 0:
        raise ValueError(f"{name} is empty.")
    masked = np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else False
    gaps = np.flatnonzero(pd.isna(values) | masked)
    if len(gaps):
        raise ValueError(
            f"{name} is missing (NaN, None or masked) in {len(gaps):,} of {len(values):,} rows, "
            f"first at position {gaps[0]}. Leave those rows out."
        )
    numeric = ("boolean", "integer", "floating", "mixed-integer-float")
    if values.dtype == object and pd.api.types.infer_dtype(values) in numeric:
        return np.array(values.tolist())
    return values


def sorted_codes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each label's position among them."""
    codes, seen = pd.factorize(labels)
    try:
        order = np.argsort(seen)
    except TypeError:  # labels such as 1 and "other" have no order of their own
        order = np.argsort([repr(label) for label in seen])
    return seen[order].astype(labels.dtype), np.argsort(order)[codes]


def check_weights(weights: Any) -> np.ndarray:
    """Return the weights as floats, or raise unless all are finite and at least 0."""
    values = np.ma.filled(np.ma.asarray(weights, dtype=np.float64), np.nan)
    wrong = values[~(np.isfinite(values) & (values >= 0))]
    if wrong.size:
        raise ValueError(f"weights must be finite and at least 0, but one is {wrong[0]}.")
    return values


def ranks_of(labels: np.ndarray, y: Any, ordered: Any) -> tuple[int, ...] | None:
    """Return each class's place in its order, or None if the classes have none.

    `ordered` lists the labels from the lowest. "auto" takes the order of an ordered categorical y,
    and True takes that or else the sorted order.
    """
    if not pd.api.types.is_list_like(ordered, allow_sets=False):
        check_choice("ordered, unless it lists the labels,", ordered, ("auto", True, False))
        declared = declared_order(y)
        if not ordered or (declared is None and ordered == "auto"):
            return None
        ordered = labels.tolist() if declared is None else declared
    order = pd.Index(list(ordered), tupleize_cols=False).astype(object)
    if not order.is_unique:
        raise ValueError(f"ordered must list each label once; got {order.tolist()}.")
    places = places_among(order, labels)
    if (places < 0).any():
        raise ValueError(
            f"y holds {labels.tolist()[places.argmin()]!r}, which ordered does not list."
        )
    return tuple(np.argsort(np.argsort(places)).tolist())


def declared_order(column: Any) -> list | None:
    """Return the categories of an ordered categorical or an enumeration, from the lowest."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories.tolist() if dtype.ordered else None
    return list(dtype.categories) if type(dtype).__name__ == "Enum" else None  # type: ignore[union-attr]
