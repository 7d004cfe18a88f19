"""Writing an ONNX graph as arithmetic, for any opset from 11."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

_END = 2**62


class Graph:
    def __init__(self, opset: int, numbers: Iterator[int] | None = None) -> None:
        """A loop's body shares `numbers` with the graph around it, so that no name repeats."""
        self.opset, self.numbers = opset, numbers or count()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def value(self, name: str) -> "Value":
        return Value(self, name)

    def constant(self, values: Any, kind: Any = np.float32, name: str | None = None) -> "Value":
        name = name or f"constant{next(self.numbers)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return Value(self, name)

    def integers(self, values: Any) -> "Value":
        return self.constant(values, np.int64)

    def outputs_of(self, operator: str, outputs: int, *inputs: Any, **attributes: Any) -> list["Value"]:
        """An input that is not a value becomes a constant of floats."""
        names = [(part if isinstance(part, Value) else self.constant(part)).name for part in inputs]
        made = [f"{operator}{next(self.numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, made, f"{made[0]}_node", **attributes))
        return [Value(self, name) for name in made]

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        return self.outputs_of(operator, 1, *inputs, **attributes)[0]

    def column(self, count: int) -> "Value":
        return self.constant(np.arange(count)[:, None])

    def rename(self, value: "Value", name: str) -> "Value":
        for names in (names for node in self.nodes for names in (node.input, node.output)):
            names[:] = [name if known == value.name else known for known in names]
        return Value(self, name)

    def cat(self, parts: Sequence["Value"], axis: int) -> "Value":
        return self.node("Concat", *parts, axis=axis)

    def fold(self, value: "Value", *shape: int) -> "Value":
        return self.node("Reshape", value, self.integers([0, *shape]))

    def minimum(self, *values: Any) -> "Value":
        return self.node("Min", *values)

    def maximum(self, *values: Any) -> "Value":
        return self.node("Max", *values)

    def where(self, *values: Any) -> "Value":
        return self.node("Where", *values)

    def model(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Without the nodes and constants that no output needs."""
        needed, nodes = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                inner = [part for attribute in node.attribute for part in attribute.g.node]
                needed.update(name for part in (node, *inner) for name in part.input)
                nodes.append(node)
        constants = [constant for constant in self.constants if constant.name in needed]
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(
            helper.make_graph(nodes[::-1], "lookonce", inputs, outputs, constants),
            producer_name="lookonce",
            opset_imports=opsets,
            ir_version=max(helper.find_min_ir_version_for(opsets), 7),
        )


def _applying(operator: str) -> Any:
    return lambda self, *others: self.graph.node(operator, self, *others)


@dataclass(frozen=True, eq=False)
class Value:
    """Its methods are those of a torch tensor."""

    graph: Graph
    name: str

    __add__, __sub__, __mul__, __truediv__, __matmul__ = map(_applying, ("Add", "Sub", "Mul", "Div", "MatMul"))
    __neg__, __abs__, __gt__, __lt__ = map(_applying, ("Neg", "Abs", "Greater", "Less"))
    sigmoid, cos, sin = map(_applying, ("Sigmoid", "Cos", "Sin"))

    def __getitem__(self, index: tuple[slice, ...]) -> "Value":
        cut = [
            (part.start or 0, part.stop or _END, axis, part.step or 1)
            for axis, part in enumerate(index)
            if part != slice(None)
        ]
        return self.graph.node("Slice", self, *map(self.graph.integers, zip(*cut, strict=True)))

    def permute(self, *order: int) -> "Value":
        return self.graph.node("Transpose", self, perm=order)

    def softmax(self, axis: int) -> "Value":
        """Over the last axis only: before opset 13, it takes in all that follow."""
        return self.graph.node("Softmax", self, axis=axis)

    def cumsum(self, axis: int) -> "Value":
        return self.graph.node("CumSum", self, self.graph.integers(axis))

    def cast(self, kind: Any) -> "Value":
        return self.graph.node("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def amax(self, axis: int) -> "Value":
        """The axis stays."""
        if self.graph.opset < 18:
            return self.graph.node("ReduceMax", self, axes=[axis])
        return self.graph.node("ReduceMax", self, self.graph.integers([axis]))
