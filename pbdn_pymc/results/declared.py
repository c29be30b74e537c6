"""What a PyMC model knows about a submodel, and a result of `pm.sample` does not."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.graphs import evaluate, is_fixed, made_by, plain


def model_with(label: str, model: pm.Model | None) -> pm.Model | None:
    """Return the given model, or else the enclosing one if it has a variable of this name."""
    if model is not None and label not in model.root.named_vars:
        raise ValueError(f"model is not the one that was sampled: it has no variable {label}.")
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    return model.root if model is not None and label in model.root.named_vars else None


def inputs_in(model: pm.Model, label: str, data: Mapping[str, xr.DataArray]) -> np.ndarray | None:
    """Compute the rows that the weights named `label` read, or return None if they are random.

    `data` holds the containers' values during sampling, which `pm.set_data` may have replaced.
    """
    weights = plain(model[label])
    for each in ancestors(model.basic_RVs + model.potentials + model.deterministics):
        inputs = each.owner.inputs if made_by(each, OpFromGraph) else []
        if len(inputs) == 3 and plain(inputs[2]) is weights and is_fixed(inputs[0]):
            stored = {
                one: pt.constant(data[one.name].values.astype(one.dtype))
                for one in ancestors([inputs[0]])
                if one.name in data and one in model.data_vars
            }
            return evaluate(clone_replace(inputs[0], stored))
    return None
