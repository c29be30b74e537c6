"""Declaring the inputs of a network in a PyMC model."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.graphs import evaluate
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.inputs import DESCRIPTION, Inputs, named_inputs
from pbdn_pymc.tables.matrices import checked_rows
from pbdn_pymc.tables.unfamiliar import check_scale


def _labels_of(X: Any, model: pm.Model) -> Sequence[Any] | None:
    """Return a frame's columns, or the coordinates of a named variable's second dimension."""
    if not isinstance(X, Variable):
        return getattr(X, "columns", None)
    dims = model.root.named_vars_to_dims.get(X.name, ())
    return model.coords.get(dims[1]) if len(dims) == 2 else None


def declare_inputs(
    X: Any, feature_names: Sequence[str] | None = None, *, standardised: bool = True
) -> tuple[TensorVariable, Inputs]:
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
    inputs : Inputs
    """
    model = pm.modelcontext(None)
    labels = _labels_of(X, model) if feature_names is None else feature_names
    values = None
    if not isinstance(X, Variable):
        values = checked_rows(X)
        taken = model.name_for("X") in model.root.named_vars
        X = values.astype(pytensor.config.floatX) if taken else pm.Data("X", values)
    elif isinstance(X, SharedVariable | Constant):
        values = checked_rows(evaluate(X))
    rows = pt.as_tensor(X)
    if rows.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), but it has {rows.ndim} dimensions.")
    count = int(evaluate(rows.shape)[1] if values is None else values.shape[1])
    if labels is not None and len(labels) != count:
        raise ValueError(f"X has {count} features, but {len(labels)} names were given.")
    inputs = Inputs(TableEncoder.for_array(count)) if labels is None else named_inputs(labels)
    if standardised and values is not None:
        check_scale(values, inputs.names)
    return rows, inputs


def describe(inputs: Inputs, rows: Variable, network: dict[str, Any]) -> None:
    """Put a description of the current submodel in its data, so that every result holds one."""
    own = rows.name == pm.modelcontext(None).name_for("X")
    pm.Data(DESCRIPTION, inputs.described({"holds_rows": own} | network))
