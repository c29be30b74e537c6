"""What every declared layer of softplus hyperplanes shares: its inputs, names and margins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.alerts import warn
from pbdn_pymc.network.rows import dense

FARTHEST_MEAN = 5.0
LARGEST_SPREAD = 10.0
SMALLEST_RANGE = 0.1
"""A column beyond any of these three limits is too far from standardised for the default priors."""


class ScaleWarning(UserWarning):
    """The inputs are far from the standardised columns that the default prior is meant for."""


def checked_rows(X: Any) -> np.ndarray:
    """Return X as a finite float64 matrix (rows, features), or say why it is not one."""
    rows = dense(X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but its shape is {rows.shape}.")
    if np.ma.is_masked(X):
        row, column = np.argwhere(np.ma.getmaskarray(X))[0]
        raise ValueError(f"X must have no gaps, but X[{row}, {column}] is masked. Fill it in.")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"X must be finite, but X[{row}, {column}] is {rows[row, column]}.")
    return rows


def check_scale(rows: np.ndarray, names: Sequence[str]) -> None:
    """Give a `ScaleWarning` if a column of rows (rows, features) is far from standardised."""
    if len(rows) < 2:
        return
    mean, spread, span = rows.mean(axis=0), rows.std(axis=0), np.ptp(rows, axis=0)
    tiny = (span < SMALLEST_RANGE) & (span > 0)
    far = np.flatnonzero((np.abs(mean) > FARTHEST_MEAN) | (spread > LARGEST_SPREAD) | tiny)
    if far.size:
        listed = [f"{names[v]} has mean {mean[v]:.3g} and sd {spread[v]:.3g}" for v in far[:3]]
        warn(
            f"X is not standardised: {'; '.join(listed)}. The default prior suits columns of mean "
            "0 and sd 1, and chains and optimisers do badly far from that. Standardise X, for "
            "example with (X - X.mean(axis=0)) / X.std(axis=0).",
            ScaleWarning,
        )


def _labels_of(X: Any, model: pm.Model) -> Sequence[Any] | None:
    """Return a frame's columns, or the coordinates of a named variable's second dimension."""
    if not isinstance(X, Variable):
        return getattr(X, "columns", None)
    dims = model.root.named_vars_to_dims.get(X.name, ())
    return model.coords.get(dims[1]) if len(dims) == 2 else None


def declare_inputs(
    X: Any, feature_names: Sequence[str] | None = None, *, standardised: bool = True
) -> tuple[TensorVariable, list[str]]:
    """Check a network's inputs, inside its submodel.

    An array or frame becomes the submodel's data container "X", so that a result holds it and
    `pm.set_data` can replace it.

    Parameters
    ----------
    X : array, data frame or tensor of shape (rows, features)
    feature_names : sequence of str, optional
        By default a frame's columns, the coordinates of a `pm.Data`, or "x0", "x1" and so on.
    standardised : bool
        Whether to give a `ScaleWarning` for columns that are far from standardised.

    Returns
    -------
    rows : tensor of shape (rows, features)
    names : list of str
    """
    model = pm.modelcontext(None)
    labels = _labels_of(X, model) if feature_names is None else feature_names
    values = None
    if not isinstance(X, Variable):
        values = checked_rows(X)
        taken = model.name_for("X") in model.root.named_vars
        X = values.astype(pytensor.config.floatX) if taken else pm.Data("X", values)
    elif isinstance(X, SharedVariable | Constant):
        values = checked_rows(X.data if isinstance(X, Constant) else X.get_value(borrow=True))
    rows = pt.as_tensor(X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but it has {rows.ndim} dimensions.")
    count = rows.shape.eval(mode="FAST_COMPILE")[1] if values is None else values.shape[1]
    names = [f"x{v}" for v in range(count)] if labels is None else [str(each) for each in labels]
    if len(names) != count:
        raise ValueError(f"X has {count} features, but {len(names)} names were given.")
    if standardised and values is not None:
        check_scale(values, names)
    return rows, names


def margins(rows: TensorVariable, beta: TensorVariable) -> TensorVariable:
    """Return psi (rows, hyperplanes) for beta (hyperplanes, 1 + inputs), intercept first."""
    return rows @ beta[:, 1:].T + beta[:, 0]
