"""An array that records ONNX nodes while ordinary NumPy code runs on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper

from pbdn_pymc.files.onnx_formulas import FORMULAS
from pbdn_pymc.files.onnx_graph import Graph

_OPERATORS: dict[Any, str] = {
    **{np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow"},
    **{np.negative: "Neg", np.absolute: "Abs", np.sign: "Sign", np.matmul: "MatMul"},
    **{np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh", np.isnan: "IsNaN"},
    **{np.maximum: "Max", np.minimum: "Min", np.less: "Less", np.equal: "Equal", np.invert: "Not"},
}


@dataclass(eq=False)
class Traced(NDArrayOperatorsMixin):
    """A tensor in a graph, with an `example` that has its type and its shape for a single row.

    The graph takes any number of rows. So the code must not branch on values, and the length of
    the rows' axis may serve only to broadcast or to take them all.
    """

    graph: Graph
    name: str
    example: np.ndarray

    is_traced = True
    shape = property(lambda self: self.example.shape)
    ndim = property(lambda self: self.example.ndim)
    T = property(lambda self: self.transpose(*range(self.ndim)[::-1]))

    def then(self, operator: str, example: Any, *others: Any, **attributes: Any) -> "Traced":
        """Return the result of an ONNX operator whose first input is this tensor."""
        names = (each.name if isinstance(each, Traced) else each for each in others)
        name = self.graph.node(operator, self.name, *names, **attributes)
        return Traced(self.graph, name, np.asarray(example))

    def beside(self, values: Any, dtype: Any) -> "Traced":
        """Return a number, an array or a tensor as a tensor of this graph."""
        if isinstance(values, Traced):
            return values.astype(dtype)
        values = np.asarray(values, dtype)
        return Traced(self.graph, self.graph.constant(values), values)

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **options: Any) -> Any:
        if ufunc in FORMULAS:
            return FORMULAS[ufunc](*given)
        out, examples = options.pop("out", ()), list(map(_example, given))
        with np.errstate(all="ignore"):
            example = getattr(ufunc, method)(*examples, **options)
        dtype = np.result_type(*examples) if example.dtype == bool else example.dtype
        first, *others = (self.beside(each, dtype) for each in given)
        result = first.then(_OPERATORS[ufunc], example, *others)
        for each in out:
            each.name = result.name
        return result

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        return getattr(self, f"_{function.__name__}")(*given, **options)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A tensor of an ONNX graph has no values yet.")

    __bool__ = __array__

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> "Traced":
        keys, axis, result = key if isinstance(key, tuple) else (key,), 0, replace(self)
        for each in keys:
            if each is ...:
                axis += self.ndim - sum(other is not None for other in keys) + 1
            elif each is None:
                result = result.then("Unsqueeze", np.expand_dims(result.example, axis), [axis])
                axis += 1
            elif isinstance(each, slice):
                every = np.arange(result.shape[axis])
                if not np.array_equal(every, every[each]):
                    result = result.take(every[each], axis)
                axis += 1
            else:
                result, axis = result.take(each, axis), axis + np.ndim(_example(each))
        return result

    def take(self, at: Any, axis: int) -> "Traced":
        example = self.example.take(_example(at), axis, mode="clip")
        return self.then("Gather", example, at, axis=axis)

    def astype(self, dtype: Any) -> "Traced":
        if self.example.dtype == dtype:
            return replace(self)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.then("Cast", np.zeros(self.shape, dtype), to=kind)

    def reshape(self, shape: tuple[int, ...]) -> "Traced":
        return self.then("Reshape", self.example.reshape(shape), shape)

    def transpose(self, *axes: int) -> "Traced":
        return self.then("Transpose", self.example.transpose(axes), perm=axes)

    def clip(self, low: Any, high: Any = np.inf) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def cumsum(self, axis: int) -> "Traced":
        return self.then("CumSum", self.example, axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        return self.astype(float)._reduced("ReduceSum", axis, keepdims)

    def min(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceMin", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced("ReduceMax", axis, keepdims)

    def _reduced(self, operator: str, axis: int, keepdims: Any) -> "Traced":
        example = np.max(self.example, axis, keepdims=keepdims)
        return self.then(operator, example, [axis % self.ndim], keepdims=int(keepdims))

    # NumPy's functions. Each is called on any one of the tensors among its arguments.

    def _asarray(self, values: Any) -> Any:
        return values

    def _clip(self, values: "Traced", low: Any, high: Any) -> Any:
        return values.clip(low, high)

    def _where(self, condition: "Traced", *sides: Any) -> "Traced":
        example = np.where(condition.example, *map(_example, sides))
        return condition.then("Where", example, *(self.beside(s, example.dtype) for s in sides))

    def _concatenate(self, parts: Any, axis: int = 0) -> "Traced":
        example = np.concatenate(list(map(_example, parts)), axis)
        first, *others = (self.beside(p, example.dtype) for p in parts if _example(p).size)
        return first.then("Concat", example, *others, axis=axis) if others else first

    def _stack(self, parts: Any) -> "Traced":
        return self._concatenate([each[None] for each in parts])

    def _hstack(self, matrices: Any) -> "Traced":
        return self._concatenate(matrices, 1)

    _vstack = _concatenate

    def _moveaxis(self, values: "Traced", source: int, destination: int) -> "Traced":
        axes = list(range(values.ndim))
        axes.insert(destination % values.ndim, axes.pop(source))
        return values.transpose(*axes)

    def _einsum(self, equation: str, *operands: Any) -> "Traced":
        first, *others = (self.beside(each, float) for each in operands)
        example = np.einsum(equation, *map(_example, operands))
        return first.then("Einsum", example, *others, equation=equation)

    def _tensordot(self, matrix: Any, values: Any, axes: int) -> "Traced":
        return self._einsum({1: "ab,bcd->acd"}[axes], matrix, values)

    def _sort(self, values: "Traced", axis: int) -> "Traced":
        count = [values.shape[axis]]
        return values.then("TopK", values.example, count, axis=axis, largest=0, results=2)


def _example(values: Any) -> Any:
    return values.example if isinstance(values, Traced) else values


def in_chunks(function: Callable[[Traced], Traced], rows: Traced, size: int) -> Traced:
    """Return `function` of the rows, which the runtime takes `size` at a time to save memory."""
    body, node = Graph(f"{rows.name}/"), rows.graph.node
    result = function(Traced(body, body.input(f"{body.prefix}in", rows.example, ""), rows.example))
    body.output(f"{body.prefix}out", result.name, result.example)
    count = node("Squeeze", node("Shape", rows.name, end=1))
    left = node("Range", count, node("Min", node("Sub", count, 1), 0), -size)  # never empty
    parts = node("SplitToSequence", rows.name, node("Min", left, size))
    results = node("SequenceMap", parts, body=body.pruned("chunk"))
    return Traced(rows.graph, node("ConcatFromSequence", results, axis=0), result.example)
