"""Writing an ONNX graph as ordinary arithmetic."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from pbdn_pymc.tables.names import unused_name

ML = "ai.onnx.ml"
_OPSETS = {"": 18, ML: 2}
_IR_VERSION = 8  # the oldest that has these operators, so that older runtimes can load the file


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Arithmetic on it adds nodes to that graph."""

    graph: "Graph"
    name: str
    __array_ufunc__ = None  # so that NumPy leaves `array * value` to us

    def __add__(self, other: Any) -> "Value":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.node("Sub", self, other)

    def __rsub__(self, other: Any) -> "Value":
        return self.graph.node("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.node("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph.node("Div", self, other)

    def __matmul__(self, other: np.ndarray) -> "Value":
        return self.graph.node("MatMul", self, other.astype(np.float64))

    def __neg__(self) -> "Value":
        return self.graph.node("Neg", self)

    __radd__, __rmul__ = __add__, __mul__

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Return the result of an ONNX operator whose first input is this tensor."""
        return self.graph.node(operator, self, *others, **attributes)

    def clip(self, low: Any, high: Any) -> "Value":
        """Return the tensor held between two numbers or arrays."""
        return self.apply("Max", low).apply("Min", high)

    def row_sums(self) -> "Value":
        """Return the sum of each row, as a column."""
        return self.apply("ReduceSum", np.array([1]))


@dataclass
class Graph:
    """The inputs, nodes and outputs of a model, in the order in which they were added."""

    inputs: list[ValueInfoProto] = field(default_factory=list)
    outputs: list[ValueInfoProto] = field(default_factory=list)
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def input(self, name: str, dtype: Any, shape: tuple[int, ...], about: str) -> Value:
        """Add an input with any number of rows, each of this shape."""
        self.inputs.append(_described(name, dtype, shape, about))
        return Value(self, name)

    def output(self, name: str, value: Value, dtype: Any, shape: tuple[int, ...]) -> None:
        """Make a tensor an output. The name gains underscores if an input has it."""
        name = unused_name(name, [each.name for each in self.inputs])
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(_described(name, dtype, shape, ""))

    def node(self, operator: str, *arguments: Any, **attributes: Any) -> Value:
        """Add an operator, and return its result. Numbers and arrays become constants."""
        names = [(v if isinstance(v, Value) else self._constant(v)).name for v in arguments]
        result = self._new_value()
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def finished(self, name: str, version: str) -> ModelProto:
        """Return the model that holds the graph."""
        return helper.make_model(
            helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="pbdn-pymc",
            producer_version=version,
        )

    def _constant(self, values: Any) -> Value:
        value = self._new_value()
        self.constants.append(numpy_helper.from_array(np.asarray(values), value.name))
        return value

    def _new_value(self) -> Value:
        # The inputs are named after columns, whose names never start with a space.
        return Value(self, f" {len(self.nodes) + len(self.constants)}")


def _described(name: str, dtype: Any, shape: tuple[int, ...], about: str) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape], about)
