"""Reading y: class labels of any type, or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

MAX_CLASSES = 200


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each row's position among them."""
    labels = _complete_column(y)
    if labels.dtype.kind == "f":
        fractions = labels[~np.isfinite(labels) | (labels != np.round(labels))]
        if len(fractions):
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {fractions[0]}), but a classifier "
                "needs classes. Use ANRRegressor, or convert y to text if its values are classes."
            )
    codes, seen = pd.factorize(labels)
    if len(seen) < 2:
        raise ValueError(f"y holds only one class, '{seen[0]}'; a classifier needs at least two.")
    if len(seen) > MAX_CLASSES:
        raise ValueError(
            f"y holds {len(seen):,} classes, and the limit is {MAX_CLASSES}. Merge the rare "
            "classes, or use ANRRegressor if y is a quantity."
        )
    try:
        order = np.argsort(seen)
    except TypeError:  # labels such as 1 and "other" have no order of their own
        order = np.argsort([repr(label) for label in seen])
    return seen[order].astype(labels.dtype), np.argsort(order)[codes]


def numeric_targets(y: Any) -> np.ndarray:
    """Return y as finite float64 numbers, of shape (rows,)."""
    values = _complete_column(y)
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


def _complete_column(y: Any) -> np.ndarray:
    """Return y as a non-empty vector without gaps."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    # Left to itself, NumPy turns the list ["a", nan] into the texts "a" and "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) == 0:
        raise ValueError("y is empty.")
    gaps = np.flatnonzero(pd.isna(values))
    if len(gaps):
        raise ValueError(
            f"y is missing (NaN or None) in {len(gaps):,} of {len(values):,} rows, first at "
            f"position {gaps[0]}. Leave those rows out."
        )
    numeric = ("boolean", "integer", "floating", "mixed-integer-float")
    if values.dtype == object and pd.api.types.infer_dtype(values) in numeric:
        return np.array(values.tolist())
    return values
