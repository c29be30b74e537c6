"""An ONNX graph under construction. Its tensors are known by their names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from pbdn_pymc.tables.names import unused_name

ML = "ai.onnx.ml"
_OPSETS = {"": 18, ML: 2}
_IR_VERSION = 8  # the oldest that has these operators, so that older runtimes can load the file


@dataclass
class Graph:
    """The inputs, nodes and outputs of a model, in the order in which they were added.

    The names of other tensors start with `prefix`. A column's name never starts with a space.
    """

    prefix: str = " "
    inputs: list[ValueInfoProto] = field(default_factory=list)
    outputs: list[ValueInfoProto] = field(default_factory=list)
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def input(self, name: str, example: np.ndarray, about: str, optional: bool = False) -> str:
        """Add an input with any number of rows. An optional one defaults to its example."""
        name = unused_name(name, [each.name for each in self.inputs])
        self.inputs.append(_described(name, example, about))
        if optional:
            self.constants.append(numpy_helper.from_array(example, name))
        return name

    def output(self, name: str, tensor: str, example: np.ndarray) -> None:
        """Make a tensor an output. The name gains underscores if an input has it."""
        name = unused_name(name, [each.name for each in self.inputs])
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))
        self.outputs.append(_described(name, example, ""))

    def node(self, operator: str, *arguments: Any, results: int = 1, **attributes: Any) -> str:
        """Add an operator, and return its first result. Numbers and arrays become constants."""
        names = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        outputs = [self._new_name() + "'" * k for k in range(results)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def constant(self, values: Any) -> str:
        """Add a tensor of fixed values."""
        self.constants.append(numpy_helper.from_array(np.asarray(values), self._new_name()))
        return self.constants[-1].name

    def pruned(self, name: str) -> GraphProto:
        """Return the graph without whatever no output needs."""
        needed, nodes = {each.name for each in self.outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for each in self.constants if each.name in needed]
        return helper.make_graph(nodes[::-1], name, self.inputs, self.outputs, constants)

    def finished(self, name: str, version: str) -> ModelProto:
        """Return the model that holds the graph."""
        return helper.make_model(
            self.pruned(name),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="pbdn-pymc",
            producer_version=version,
        )

    def _new_name(self) -> str:
        return f"{self.prefix}{len(self.nodes) + len(self.constants)}"


def _described(name: str, example: np.ndarray, about: str) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(example.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *example.shape[1:]], about)
