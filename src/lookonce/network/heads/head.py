"""What every head is, and the registry of heads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from lookonce.geometry.array_ops import ArrayOps
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.network.builder import LayerBuilder
from lookonce.network.nodes import Node, TensorShapes

ABSENT_CLASS_LOGIT = -100.0  # of a class at the anchor points of another head


@dataclass(frozen=True)
class HeadConfig:
    """What a model file says about its head, apart from the number of classes. Each head reads the fields it needs."""

    bins: int = 16  # of each box side's distribution (`reg_max`). With 1, the distance is predicted directly
    end2end: bool = False  # whether it is built with a second set of branches, which needs no NMS
    depthwise: bool = False  # whether the class branch is made of depthwise separable convolutions
    masks: int = 32
    prototype_channels: int = 256
    keypoint_shape: tuple[int, int] = (17, 3)


@dataclass(frozen=True)
class Level:
    """The last node of each branch on one feature map."""

    boxes: Node  # 4 × bins channels, side by side: left, top, right, bottom
    classes: Node
    extras: Node | None = None  # mask coefficients, keypoints or an angle
    # Where a model has several heads, these say where the level's channels start among the model's.
    first_class: int = 0
    first_extra: int = 0

    @property
    def outputs(self) -> list[Node]:
        return [self.boxes, self.classes, *([self.extras] if self.extras else [])]

    def map_nodes(self, change: Callable[[Node], Node]) -> "Level":
        extras = change(self.extras) if self.extras else None
        return replace(self, boxes=change(self.boxes), classes=change(self.classes), extras=extras)


class HeadOutputs(NamedTuple):
    """A head's outputs before decoding, as NumPy arrays, torch tensors or the values of an ONNX graph.

    The first three are batch × channels × points, with the points in the order of `anchor_points`. A classifier has
    one point, and only `classes`.
    """

    classes: Any
    boxes: Any = None
    extras: Any = None
    prototypes: Any = None  # batch × channels × height × width


@dataclass(frozen=True, kw_only=True)
class Head(ABC):
    """The nodes that a network ends with, and what their values mean."""

    task: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ()  # the fields of `HeadConfig` that follow `nc` in a model file's line
    batch_norm_eps: ClassVar[float] = 1e-3  # of every layer of a model with this head

    name: str  # of its layer, such as "model.22"
    config: HeadConfig
    levels: tuple[Level, ...] = ()  # finest first; none in a classifier
    one_to_one: tuple[Level, ...] = ()  # twins of `levels` that give one box an object. They do not train the features
    prototypes: tuple[Node, ...] = ()  # of masks: one for each merged head
    logits: Node | None = None  # of a classifier
    sparse: bool = True  # whether CPU engines run the hidden layers of boxes and extras only around objects

    @classmethod
    @abstractmethod
    def build(cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig) -> Self:
        """Add the head's nodes, at their standard widths."""

    @abstractmethod
    def gather(self, ops: ArrayOps, values: Mapping[str, Any]) -> HeadOutputs:
        """Collect the head's outputs from the values of its nodes, which are given by name."""

    @abstractmethod
    def decode(self, ops: ArrayOps, outputs: HeadOutputs, anchors: Any) -> list[Any]:
        """Compute the outputs of an exported model. `anchors` is 1 × 3 × points: x, y and stride, in pixels."""

    @abstractmethod
    def candidates(self, rows: HeadOutputs, anchors: Array) -> Candidates:
        """Decode some points of one image.

        `rows` has N × channels for each branch, and the image's prototypes as channels × height × width. `anchors`
        has those points' N rows of `anchor_points`.
        """

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless the widths of the output nodes fit each other."""

    @property
    def outputs(self) -> list[Node]:
        """The nodes that `gather` reads."""
        of_levels = [node for level in self.levels for node in level.outputs]
        return [*of_levels, *self.prototypes, *([self.logits] if self.logits else [])]

    @property
    def class_outputs(self) -> list[Node]:
        """The nodes that have one channel for each class, in every set of branches."""
        return [self.logits] if self.logits else [level.classes for level in (*self.levels, *self.one_to_one)]

    @property
    def classes(self) -> int:
        if self.logits:
            return self.logits.channels
        return self.levels[-1].first_class + self.levels[-1].classes.channels

    @property
    def extras(self) -> int:
        """How many values a point has beside its box and its classes."""
        last = self.levels[-1] if self.levels else None
        return last.first_extra + last.extras.channels if last and last.extras else 0

    @property
    def strides(self) -> list[int]:
        return [level.boxes.output_stride for level in self.levels]

    @property
    def keypoint_shape(self) -> tuple[int, int] | None:
        return None

    @property
    def branch_sets(self) -> list[Self]:
        """This head once for each set of branches that it has, with only that set. The ordinary set is first."""
        if not self.one_to_one:
            return [self]
        return [replace(self, one_to_one=()), replace(self, levels=self.one_to_one, one_to_one=())]

    @property
    def unused_tensor_shapes(self) -> TensorShapes:
        """Tensors that ultralytics checkpoints hold for this head, and that no node reads. They are carried along."""
        return {}

    @property
    def buffers(self) -> list[str]:
        """The unused tensors that do not count as parameters."""
        return []

    def initial_tensors(self) -> dict[str, Array]:
        """Return the tensors whose values in an untrained model are particular to this head."""
        return {}

    def map_nodes(self, change: Callable[[Node], Node]) -> Self:
        """Return this head with each node that it refers to replaced."""
        return replace(
            self,
            levels=tuple(level.map_nodes(change) for level in self.levels),
            one_to_one=tuple(level.map_nodes(change) for level in self.one_to_one),
            prototypes=tuple(map(change, self.prototypes)),
            logits=change(self.logits) if self.logits else None,
        )


HEADS: dict[str, type[Head]] = {}

SomeHead = TypeVar("SomeHead", bound=type[Head])


def register_head(head: SomeHead) -> SomeHead:
    """Let model files use this class under its own name. It is a class decorator."""
    HEADS[head.__name__] = head
    return head


def merge_heads(heads: Sequence[Head]) -> Head:
    """Describe several heads as one, with their anchor points and their classes one head after the other.

    Each head's mask coefficients belong to its own prototypes, so those follow each other too.
    """
    merged, *others = heads
    for head in others:
        if not head.levels or _kind(head) != _kind(heads[0]):
            raise ValueError("several heads must all find objects of one kind")
        offsets: dict[str, Any] = {
            "first_class": merged.classes,
            "first_extra": merged.extras if head.prototypes else 0,
        }
        merged = replace(
            merged,
            levels=merged.levels + tuple(replace(level, **offsets) for level in head.levels),
            one_to_one=merged.one_to_one + tuple(replace(level, **offsets) for level in head.one_to_one),
            prototypes=merged.prototypes + head.prototypes,
        )
    return merged


def _kind(head: Head) -> tuple[object, ...]:
    return type(head), head.config.bins, head.keypoint_shape, bool(head.one_to_one)
