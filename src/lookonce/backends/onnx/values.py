"""Writing an ONNX graph as arithmetic, for any opset from 11."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

_END = 2**62


def _operator(name: str) -> Any:
    return lambda builder, *inputs: builder.node(name, *inputs)


class OnnxBuilder:
    """Collects ONNX nodes and constants. It is the `ArrayOps` of `Value`s."""

    def __init__(self, opset: int, numbers: Iterator[int] | None = None) -> None:
        """A loop's body shares `numbers` with the graph around it, so that no name repeats."""
        self.opset, self.numbers = opset, numbers or count()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def value(self, name: str) -> "Value":
        return Value(self, name)

    def constant(self, values: Any, dtype: Any = np.float32, name: str | None = None) -> "Value":
        name = name or f"constant{next(self.numbers)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return Value(self, name)

    def integers(self, values: Any) -> "Value":
        return self.constant(values, np.int64)

    def outputs_of(self, operator: str, outputs: int, *inputs: Any, **attributes: Any) -> list["Value"]:
        """Add a node with so many outputs. An input that is not a `Value` becomes a constant of floats."""
        names = [(part if isinstance(part, Value) else self.constant(part)).name for part in inputs]
        made = [f"{operator}{next(self.numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, made, f"{made[0]}_node", **attributes))
        return [Value(self, name) for name in made]

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        return self.outputs_of(operator, 1, *inputs, **attributes)[0]

    def rename(self, value: "Value", name: str) -> "Value":
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if known == value.name else known for known in names]
        return Value(self, name)

    def concat(self, parts: Sequence["Value"], axis: int) -> "Value":
        return self.node("Concat", *parts, axis=axis)

    def concat_points(self, parts: Sequence["Value"]) -> "Value":
        return self.concat(parts, 2)

    def split(self, value: "Value", sizes: Sequence[int]) -> list["Value"]:
        """Split the channels."""
        if self.opset < 13:
            return self.outputs_of("Split", len(sizes), value, axis=1, split=sizes)
        if self.opset < 18 and len(set(sizes)) == 1:  # the form that most runtimes read
            return self.outputs_of("Split", len(sizes), value, axis=1)
        return self.outputs_of("Split", len(sizes), value, self.integers(sizes), axis=1)

    def flatten_points(self, feature_map: "Value") -> "Value":
        return self.node("Reshape", feature_map, self.integers([0, 0, -1]))

    def reshape_channels(self, value: "Value", *sizes: int) -> "Value":
        return self.node("Reshape", value, self.integers([0, *sizes, -1]))

    def drop_last_axis(self, value: "Value", axis: int) -> "Value":
        return self.node("Reshape", value, self.integers([*[0] * (axis - 1), -1]))

    def permute(self, value: "Value", *order: int) -> "Value":
        return self.node("Transpose", value, perm=order)

    def pad_channels(self, value: "Value", before: int, after: int, fill: float) -> "Value":
        return self.node("Pad", value, self.integers([0, before, 0, 0, after, 0]), fill)

    def counting_column(self, count: int, like: "Value") -> "Value":
        return self.constant(np.arange(count)[:, None])

    def softmax(self, value: "Value", axis: int) -> "Value":
        """Before opset 13, the operator also takes in all the axes that follow."""
        return self.node("Softmax", value, axis=axis)

    def amax(self, value: "Value", axis: int) -> "Value":
        """Take the maximum along an axis, which stays."""
        if self.opset < 18:
            return self.node("ReduceMax", value, axes=[axis])
        return self.node("ReduceMax", value, self.integers([axis]))

    sigmoid, cos, sin = _operator("Sigmoid"), _operator("Cos"), _operator("Sin")
    minimum, maximum, where = _operator("Min"), _operator("Max"), _operator("Where")

    def model(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Return the model, without the nodes and constants that no output needs."""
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
    return lambda value, *others: value.builder.node(operator, value, *others)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in an ONNX graph. Arithmetic and slicing on it add nodes."""

    builder: OnnxBuilder
    name: str

    __add__, __sub__, __mul__, __truediv__, __matmul__ = map(_applying, ("Add", "Sub", "Mul", "Div", "MatMul"))
    __neg__, __abs__, __gt__, __lt__ = map(_applying, ("Neg", "Abs", "Greater", "Less"))

    def __getitem__(self, index: tuple[slice, ...]) -> "Value":
        for constant in self.builder.constants:
            if constant.name == self.name:  # before 4.10, OpenCV cannot slice a constant
                whole = numpy_helper.to_array(constant)
                return self.builder.constant(whole[index], whole.dtype)
        cuts = [
            (part.start or 0, part.stop or _END, axis, part.step or 1)
            for axis, part in enumerate(index)
            if part != slice(None)
        ]
        return self.builder.node("Slice", self, *map(self.builder.integers, zip(*cuts, strict=True)))

    def cumsum(self, axis: int) -> "Value":
        return self.builder.node("CumSum", self, self.builder.integers(axis))

    def cast(self, dtype: Any) -> "Value":
        return self.builder.node("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
