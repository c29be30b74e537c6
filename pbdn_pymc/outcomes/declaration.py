"""Declaring a family's variables and outcomes in PyMC."""

from collections.abc import Iterable
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Parameter
from pbdn_pymc.tables.training import Extras


def declare_parameters(parameters: Iterable[Parameter], dtype: str, start: Own) -> Own:
    """Add the free variables to the current model. `start` may hold their first values."""
    model = pm.modelcontext(None)
    return {
        each.free: model.register_rv(each.prior(start.get(each.free, each.start), dtype), each.free)
        for each in parameters
    }


def declare_outcomes(
    family: Family, f: TensorVariable, free: Own, y: Any, extras: Extras, weights: Any
) -> None:
    """Add the observed "y" to the current model, given outputs f (rows, outputs)."""
    model = pm.modelcontext(None)
    own = {name: pm.Deterministic(name, each) for name, each in family.values(free, pt).items()}
    extras = {name: pm.Data(name, values) for name, values in extras.items()}
    # The distribution's shape follows f, so `pm.set_data` can change the number of rows.
    y = model.register_rv(family.distribution(f.T, own, extras), "y", observed=y)
    if weights is not None:  # y is now the model's variable, so this follows `pm.observe`
        pm.Potential("weights", (weights - 1) @ log_densities(family, f, own, y, extras))


def log_densities(family: Family, f: Any, own: Own, y: Any, extras: Extras) -> TensorVariable:
    """Return each row's log-density (rows,) as a PyTensor expression."""
    # `pm.logp` may copy the graph that it is given, so it gets stand-ins for the model's variables.
    stand_ins = {each: each.type() for each in (f, y, *own.values())}
    declared = family.distribution(
        stand_ins[f].T, {n: stand_ins[v] for n, v in own.items()}, extras
    )
    densities = pm.logp(declared, stand_ins[y])
    return graph_replace(densities, {new: old for old, new in stand_ins.items()}, strict=False)
