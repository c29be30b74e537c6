"""Declaring the inputs of a network in a PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.graphs import evaluate, is_fixed, named, plain, tensor_of
from pbdn_pymc.backend.pymc_internals import follow_rows
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.tables.bounds import Bounds
from pbdn_pymc.tables.constraints import ordered_columns
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.inputs import DESCRIPTION, Inputs, description_in, frame_inputs
from pbdn_pymc.tables.matrices import checked_rows
from pbdn_pymc.tables.unfamiliar import check_scale
from pbdn_pymc.tables.user_columns import row_labels


def declare_inputs(
    X: Any,
    feature_names: Sequence[str] | None = None,
    *,
    standardised: bool = True,
    monotonic_cst: Any = None,
) -> tuple[TensorVariable, Inputs]:
    """Declare the features of a network, inside its submodel.

    An array, or the features that a frame is encoded as, become the submodel's data container "X",
    so that a result holds them and `pm.set_data` can replace them.

    Parameters
    ----------
    X : frame, array or tensor of shape (rows, columns)
    feature_names : sequence of str, optional
        By default the coordinates of a `pm.Data`, or "x0", "x1" and so on. With these, a frame is
        read as an array.
    standardised : bool
        Whether to give a `ScaleWarning` for an array that is far from standardised.
    monotonic_cst : optional
        As in `pbdn`.

    Returns
    -------
    features : tensor of shape (rows, features)
    inputs : Inputs
        Its encoder has `sources` only if X was encoded.
    """
    model, inputs = pm.modelcontext(None), None
    if not isinstance(X, Variable):
        if feature_names is None and (table := Table.of(X)):
            inputs = frame_inputs(table, ordered_columns(table, monotonic_cst))
            X = inputs.encoder.encode(table)[0]
        values, taken = checked_rows(X), model.name_for("X") in model.root.named_vars
        X = values.astype(pytensor.config.floatX) if taken else pm.Data("X", values)
    features = pt.as_tensor(tensor_of(X) if isinstance(X, Variable) else X)
    if features.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, features), but it has {features.ndim} dimensions."
        )
    return features, inputs or _as_given(features, feature_names, standardised)


def _as_given(features: TensorVariable, names: Sequence[Any] | None, standardised: bool) -> Inputs:
    """Return the inputs of an array or a tensor, which the network reads unchanged."""
    model = pm.modelcontext(None)
    values = checked_rows(evaluate(features)) if is_fixed(features) else None
    plain_name = features.name or plain(features).name
    if names is None and len(dims := model.root.named_vars_to_dims.get(plain_name, ())) == 2:
        names = model.coords.get(dims[1])
    count = int(evaluate(features.shape)[1] if values is None else values.shape[1])
    if names is not None and len(names) != count:
        raise ValueError(f"X has {count} features, but {len(names)} names were given.")
    bounds = Bounds.of(values) if values is not None and values.size else None
    given = None if names is None else tuple(map(str, names))
    inputs = Inputs(TableEncoder.for_array(count, bounds), given, clips=False)
    if standardised and values is not None:
        check_scale(values, inputs.names)
    return inputs


def describe(inputs: Inputs, features: Variable, network: dict[str, Any]) -> None:
    """Put a description of the current submodel in its data, so that every result holds one."""
    source = plain(features)
    container = source.name if source in pm.modelcontext(None).root.data_vars else None
    pm.Data(DESCRIPTION, inputs.described({"container": container} | network))


def with_dims(name: str, output: TensorVariable, X: Any, dims: Any) -> TensorVariable:
    """Name the axes of a submodel's output, in the model that encloses the submodel.

    With `dims`, the output is recorded as `name`. A dimension of rows that the model lacks takes
    X's labels. If X has named axes, as in `pymc.dims`, then so has the result.
    """
    model, own = pm.modelcontext(None), getattr(getattr(X, "type", None), "dims", None)
    if dims is None and own is None:
        return output
    names: Any = [own[0] if own else None] if dims is None else np.ravel(dims).tolist()
    names += [model.name_for(f"{name}::output")] * (output.ndim - len(names))
    if len(names) != output.ndim or (own and names[0] != own[0]):
        raise ValueError(
            f"dims must name the rows of X, which are its first axis, and then any axis of "
            f"outputs; got {dims!r}."
        )
    n_rows = int(evaluate(tensor_of(X).shape)[0]) if isinstance(X, Variable) else count_rows(X)
    sizes = n_rows, *output.type.shape[1:]
    for dim, size, labels in zip(
        names, sizes, (row_labels(X, n_rows), range(sizes[-1])), strict=False
    ):
        if dim not in model.dim_lengths:
            model.add_coord(dim, labels)
        if (length := evaluate(model.dim_lengths[dim])) != size:
            raise ValueError(f"The dimension {dim!r} has {length} labels, but it needs {size}.")
    if dims is not None:
        output = pm.Deterministic(name or "f", output, dims=names)
    return named(output, names if own else None)


def set_rows(X: Any, *, model: pm.Model | None = None) -> None:
    """Give every `pbdn` and `ishm` in a model new rows, as `pm.set_data` does for arrays.

    ::

        with model:
            pb.set_rows(new_frame)
            pm.sample_posterior_predictive(idata, predictions=True)

    Each submodel finds its own columns by name, and encodes them as it did the training rows.
    Observed variables with one entry for each row take the new length, and their dimension is
    labelled by the frame's index. Set any other data, such as each row's group, with `pm.set_data`.

    Parameters
    ----------
    X : frame, or array for a submodel that was given one
    model : pymc.Model, optional
        By default the enclosing one.

    Returns
    -------
    None
    """
    model, changes = pm.modelcontext(model).root, {}
    for each in model.data_vars:
        if found := description_in(each.name, evaluate(each)):
            if found["container"] is None:
                raise ValueError(
                    f"The inputs of {each.name.rpartition('::')[0]!r} are computed in the model, "
                    "so set_rows cannot replace them. Use pm.set_data on their sources."
                )
            features = dense(Inputs.from_document(found["inputs"]).read(X))
            changes[each.name.rpartition("::")[0] or "f"] = model[found["container"]], features
    if not changes:
        raise ValueError("The model has no pbdn or ishm.")
    for name, (container, features) in changes.items():
        readers = [y for y in model.observed_RVs if container in ancestors([y], model.free_RVs)]
        recorded = [each for each in model.deterministics if each.name == name]
        follow_rows(model, container, readers, recorded, row_labels(X, len(features)))
        container.set_value(features.astype(container.dtype))


def count_rows(X: Any) -> int:
    """Return the number of rows of a frame, or of an array that is checked."""
    return (Table.of(X) or checked_rows(X)).shape[0]
