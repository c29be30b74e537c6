"""Reading and evaluating the PyTensor graph of a model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor import scalar
from pytensor.compile import SharedVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, SpecifyShape

from pbdn_pymc.backend.compiling import COMPILING
from pbdn_pymc.backend.pymc_internals import Point

COPYING_OPS = (scalar.Identity, TypeCastingOp, SpecifyShape)


def made_by(variable: Variable, kind: type | tuple[type, ...]) -> bool:
    """Say whether a variable is the output of an operator, or an elementwise one, of this kind."""
    op = variable.owner.op if variable.owner else None
    return isinstance(op, kind) or isinstance(getattr(op, "scalar_op", None), kind)


def plain(variable: Variable) -> Variable:
    """Look through the copies that name a Deterministic or state a shape."""
    while made_by(variable, COPYING_OPS):
        variable = variable.owner.inputs[0]
    return variable


def tensor_of(variable: Variable) -> Variable:
    """Return a variable without the names that `pymc.dims` gives its axes."""
    return variable.values if hasattr(variable.type, "dims") else variable


def named(tensor: Variable, dims: Sequence[str] | None) -> Variable:
    """Return a tensor with these names for its axes, as `pymc.dims` has them, or else as it is."""
    if dims is None:
        return tensor
    from pytensor.xtensor import as_xtensor  # importing it registers rewrites

    return as_xtensor(tensor, dims=dims)


def is_random(variable: Variable) -> bool:
    """Say whether a variable is itself a draw from a distribution."""
    return bool(variable.owner) and any(
        isinstance(each.type, RandomType) for each in variable.owner.inputs
    )


def sources(variables: Iterable[Variable]) -> list[Variable]:
    """Return all whose values these variables read, back to the nearest random variables."""

    def inputs(variable: Variable) -> list[Variable]:
        ends = not variable.owner or is_random(variable) or made_by(variable, Shape)
        return [] if ends else variable.owner.inputs

    return list(walk(variables, inputs))


def is_fixed(variable: Variable) -> bool:
    """Say whether a variable's value depends only on data."""
    return not any(map(is_random, sources([variable])))


def evaluate(variable: Variable) -> np.ndarray:
    """Return the value of a variable that depends only on data, if possible without compiling."""
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    if made_by(variable, DimShuffle) and all(variable.broadcastable):
        return evaluate(variable.owner.inputs[0]).reshape(variable.type.shape)
    with COMPILING:
        return variable.eval(mode="FAST_COMPILE")


class AtPoint:
    """Expressions of a model's value variables, compiled into a function of the point."""

    def __init__(self, model: pm.Model, outputs: Sequence[Variable], **options: Any) -> None:
        needed = set(ancestors(outputs))
        inputs = [value for value in model.value_vars if value in needed]
        self._names = [value.name for value in inputs]
        options |= {"point_fn": False, "on_unused_input": "ignore"}
        self._function = model.compile_fn(outputs, inputs=inputs, **options)

    def __call__(self, point: Point) -> list[np.ndarray]:
        return self._function(*(point[name] for name in self._names))
