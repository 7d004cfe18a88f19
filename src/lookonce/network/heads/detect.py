"""The anchor-free detection head, which the heads of the other tasks with objects extend.

This is the only place where boxes are decoded: for prediction, for exports and for the losses alike.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lookonce.geometry.array_ops import NUMPY, ArrayOps
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.network.builder import LayerBuilder
from lookonce.network.heads.head import ABSENT_CLASS_LOGIT, Head, HeadConfig, HeadOutputs, Level, register_head
from lookonce.network.nodes import Node, TensorShapes, require_counts

ONE_TO_ONE = "one2one_"  # what the names of the twin branches start with in checkpoints
_INITIAL_BOX_BIAS = 2.0
_OBJECTS_EXPECTED, _AT_IMAGE_SIZE = 5, 640  # by an untrained head


def hidden_layers(builder: LayerBuilder, name: str, source: Node, width: int) -> Node:
    """Add the two 3×3 convolutions that a branch starts with."""
    first = builder.conv(f"{name}.0", source, width, 3)
    return builder.conv(f"{name}.1", first, width, 3)


def branch(builder: LayerBuilder, name: str, source: Node, width: int, outputs: int) -> Node:
    """Add two hidden layers and a 1×1 output."""
    return builder.conv2d(f"{name}.2", hidden_layers(builder, name, source, width), outputs)


def depthwise_branch(builder: LayerBuilder, name: str, source: Node, width: int, outputs: int) -> Node:
    """Add a `branch` in which each hidden layer is a depthwise 3×3 convolution and a 1×1 one."""
    for index in range(2):
        source = builder.depthwise_conv(f"{name}.{index}.0", source, 3)
        source = builder.conv(f"{name}.{index}.1", source, width)
    return builder.conv2d(f"{name}.2", source, outputs)


@register_head
@dataclass(frozen=True, kw_only=True)
class Detect(Head):
    """At every anchor point, one branch gives the distances to a box's four sides, and another a logit a class."""

    task = "detect"

    @classmethod
    def build(cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig) -> Self:
        require_counts(nc=classes, reg_max=config.bins)
        finest = sources[0].channels
        box_width, class_width = max(16, finest // 4, 4 * config.bins), max(finest, min(classes, 100))
        class_branch = depthwise_branch if config.depthwise else branch

        def build_levels(prefix: str) -> tuple[Level, ...]:
            return tuple(
                Level(
                    branch(builder, f"{prefix}cv2.{index}", source, box_width, 4 * config.bins),
                    class_branch(builder, f"{prefix}cv3.{index}", source, class_width, classes),
                    cls.build_extras(builder, prefix, index, source, finest // 4, config),
                )
                for index, source in enumerate(sources)
            )

        return cls(
            name=builder.name,
            config=config,
            levels=build_levels(f"{builder.name}."),
            one_to_one=build_levels(f"{builder.name}.{ONE_TO_ONE}") if config.end2end else (),
            prototypes=cls.build_prototypes(builder, sources, classes, config),
        )

    @classmethod
    def build_extras(
        cls, builder: LayerBuilder, prefix: str, index: int, source: Node, least_width: int, config: HeadConfig
    ) -> Node | None:
        """Add the third branch of level number `index`, if the head has one. Its names start with `prefix`."""
        if not (outputs := cls.extra_outputs(config)):
            return None
        return branch(builder, f"{prefix}cv4.{index}", source, max(least_width, outputs), outputs)

    @classmethod
    def extra_outputs(cls, config: HeadConfig) -> int:
        """Say how many values the third branch gives, or 0 if there is none."""
        return 0

    @classmethod
    def build_prototypes(
        cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig
    ) -> tuple[Node, ...]:
        return ()

    def check(self) -> None:
        has_extras = bool(self.extra_outputs(self.config))
        widths: dict[int, tuple[int, ...]] = {}  # by merged head
        for level in (*self.levels, *self.one_to_one):
            own = tuple(node.channels for node in level.outputs)
            is_whole = own[0] == 4 * self.config.bins and (level.extras is not None) == has_extras
            is_one_map = len({node.output_stride for node in level.outputs}) == 1
            if not (is_whole and is_one_map and widths.setdefault(level.first_class, own) == own):
                raise ValueError("the outputs of the head's levels do not fit each other")
        if not self.levels or self.logits:
            raise ValueError("the head has no levels")

    @property
    def unused_tensor_shapes(self) -> TensorShapes:
        return {f"{self.name}.dfl.conv.weight": (1, self.config.bins, 1, 1)} if self.config.bins > 1 else {}

    def initial_tensors(self) -> dict[str, Array]:
        bins = self.config.bins
        tensors: dict[str, Array] = {}
        if bins > 1:
            tensors[f"{self.name}.dfl.conv.weight"] = np.arange(bins).reshape(1, bins, 1, 1)
        for level in (*self.levels, *self.one_to_one):
            points = (_AT_IMAGE_SIZE / level.classes.output_stride) ** 2
            prior = _OBJECTS_EXPECTED / level.classes.channels / points
            tensors[f"{level.boxes.name}.bias"] = np.full(level.boxes.channels, _INITIAL_BOX_BIAS)
            tensors[f"{level.classes.name}.bias"] = np.full(level.classes.channels, math.log(prior))
        return tensors

    def gather(self, ops: ArrayOps, values: Mapping[str, Any]) -> HeadOutputs:
        by_level = []
        for level in self.levels:
            boxes, classes, *extras = (ops.flatten_points(values[node.name]) for node in level.outputs)
            by_level.append(self.widened(ops, level, HeadOutputs(classes, boxes, *extras)))
        return HeadOutputs(
            ops.concat_points([outputs.classes for outputs in by_level]),
            ops.concat_points([outputs.boxes for outputs in by_level]),
            ops.concat_points([outputs.extras for outputs in by_level]) if self.extras else None,
            self.joined_prototypes(ops, values),
        )

    def widened(self, ops: ArrayOps, level: Level, outputs: HeadOutputs) -> HeadOutputs:
        """Give one level's outputs the channels of the whole model, which has more if it has several heads."""

        def padded(value: Any, node: Node, first: int, total: int, fill: float) -> Any:
            if node.channels == total:
                return value
            return ops.pad_channels(value, first, total - first - node.channels, fill)

        classes = padded(outputs.classes, level.classes, level.first_class, self.classes, ABSENT_CLASS_LOGIT)
        extras = padded(outputs.extras, level.extras, level.first_extra, self.extras, 0.0) if level.extras else None
        return outputs._replace(classes=classes, extras=extras)

    def joined_prototypes(self, ops: ArrayOps, values: Mapping[str, Any]) -> Any:
        """Return the prototypes of all merged heads as batch × channels × height × width, or None."""
        parts = [values[node.name] for node in self.prototypes]
        return ops.concat(parts, 1) if len(parts) > 1 else next(iter(parts), None)

    def decode(self, ops: ArrayOps, outputs: HeadOutputs, anchors: Any) -> list[Any]:
        """Return batch × (4 + classes + extras) × points, and then the prototypes if there are any."""
        boxes, extras = self.decode_geometry(ops, outputs.boxes, outputs.extras, anchors)
        decoded = ops.concat([boxes, ops.sigmoid(outputs.classes), *([] if extras is None else [extras])], 1)
        return [decoded] if outputs.prototypes is None else [decoded, outputs.prototypes]

    def candidates(self, rows: HeadOutputs, anchors: Array) -> Candidates:
        boxes, extras = self.decode_rows(NUMPY, rows.boxes, rows.extras, anchors)
        if self.keypoint_shape:
            extras = extras.reshape(len(extras), *self.keypoint_shape)
        prototypes = None if rows.prototypes is None else rows.prototypes.transpose(1, 2, 0)
        return Candidates(to_corners(boxes), NUMPY.sigmoid(rows.classes), extras, prototypes)

    def decode_rows(self, ops: ArrayOps, boxes: Any, extras: Any, anchors: Any) -> tuple[Any, Any]:
        """Apply `decode_geometry` to single points. The arguments and the results are N × channels."""
        extras = None if extras is None else extras[..., None]
        boxes, extras = self.decode_geometry(ops, boxes[..., None], extras, anchors[..., None])
        return boxes[..., 0], None if extras is None else extras[..., 0]

    def corners_in_own_frame(self, ops: ArrayOps, boxes: Any, anchors: Any) -> Any:
        """Decode N rows of the box branch to x1, y1, x2, y2 in pixels from the anchor point, before any rotation."""
        distances = self._distances(ops, boxes[..., None])[..., 0] * anchors[:, 2:]
        return ops.concat([distances[:, :2] * -1.0, distances[:, 2:]], 1)

    def decode_geometry(self, ops: ArrayOps, boxes: Any, extras: Any, anchors: Any) -> tuple[Any, Any]:
        """Decode the box and extra branches. Everything is batch × channels × points.

        Returns the boxes as centre x, centre y, width and height in the input's pixels, and the extras or None.
        """
        points, strides = anchors[:, :2], anchors[:, 2:]
        distances = self._distances(ops, boxes) * strides
        left_top, right_bottom = distances[:, :2], distances[:, 2:]
        extras = None if extras is None else self.decode_extras(ops, extras, points, strides)
        centres = points + self.centre_offsets(ops, (right_bottom - left_top) * 0.5, extras)
        return ops.concat([centres, left_top + right_bottom], 1), extras

    def decode_extras(self, ops: ArrayOps, extras: Any, points: Any, strides: Any) -> Any:
        """Decode the third branch. `points` has the anchor points' x and y in pixels."""
        return extras

    def centre_offsets(self, ops: ArrayOps, offsets: Any, extras: Any) -> Any:
        """Take the step from an anchor point to its box's centre, from the box's own frame to the image's."""
        return offsets

    def _distances(self, ops: ArrayOps, boxes: Any) -> Any:
        """Compute the distances to the four sides, in cells. With bins, each is the expectation over them."""
        bins = self.config.bins
        if bins == 1:
            return boxes
        probabilities = ops.softmax(ops.permute(ops.reshape_channels(boxes, 4, bins), 0, 1, 3, 2), 3)
        expectations = probabilities @ ops.counting_column(bins, like=probabilities)
        return ops.drop_last_axis(expectations, 3)
