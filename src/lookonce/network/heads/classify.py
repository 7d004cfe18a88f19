"""The classification head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lookonce.geometry.array_ops import NUMPY, ArrayOps
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.network.builder import LayerBuilder
from lookonce.network.heads.head import Head, HeadConfig, HeadOutputs, register_head
from lookonce.network.nodes import POOLED, Node

_HIDDEN_WIDTH = 1280


@register_head
@dataclass(frozen=True, kw_only=True)
class Classify(Head):
    """One logit for each class, from the mean of the last features."""

    task = "classify"
    batch_norm_eps = 1e-5

    @classmethod
    def build(cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig) -> Self:
        if len(sources) != 1:
            raise ValueError("it takes one input")
        pooled = builder.global_average_pool(builder.conv(f"{builder.name}.conv", sources[0], _HIDDEN_WIDTH))
        return cls(name=builder.name, config=config, logits=builder.linear(f"{builder.name}.linear", pooled, classes))

    def check(self) -> None:
        if self.levels or self.logits is None or self.logits.output_stride != POOLED:
            raise ValueError("a classifier has one output for the whole image")

    def gather(self, ops: ArrayOps, values: Mapping[str, Any]) -> HeadOutputs:
        [logits] = self.outputs
        return HeadOutputs(ops.flatten_points(values[logits.name]))

    def decode(self, ops: ArrayOps, outputs: HeadOutputs, anchors: Any) -> list[Any]:
        """Return batch × classes probabilities."""
        return [ops.softmax(ops.drop_last_axis(outputs.classes, 2), 1)]

    def candidates(self, rows: HeadOutputs, anchors: Array) -> Candidates:
        return Candidates(np.zeros((1, 4), np.float32), NUMPY.softmax(rows.classes))
