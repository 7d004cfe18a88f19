"""What each head computes, as steps. `lookonce.nn.heads` holds the same heads as torch modules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lookonce.architecture.steps import Recorder, Step

PROTOTYPE_UPSAMPLING = 2


class Level(NamedTuple):
    boxes: Step  # 4 × bins logits, side-major
    classes: Step
    extras: Step | None = None  # mask coefficients, keypoints or an angle

    @property
    def sparse_branches(self) -> list[tuple[Step, Step, Step]]:
        """The three convolutions of each branch that is needed only where a class passes the threshold."""
        return [(last.inputs[0].inputs[0], last.inputs[0], last) for last in (self.boxes, self.extras) if last]

    @property
    def features(self) -> Step:
        return self.sparse_branches[0][0].inputs[0]


@dataclass(frozen=True)
class HeadSteps:
    levels: list[Level]
    whole: Step | None = None  # what belongs to no level: the prototypes, or a classifier's logits


def _branch(net: Recorder, name: str, level: Step, width: int, outputs: int) -> Step:
    hidden = net.unit(f"{name}.1", net.unit(f"{name}.0", level, width, 3), width, 3)
    return net.projection(f"{name}.2", hidden, outputs)


def detect(
    net: Recorder,
    name: str,
    inputs: Sequence[Step],
    classes: int,
    bins: int,
    box_width: int,
    class_width: int,
    extras: int = 0,
    extra_width: int = 0,
) -> HeadSteps:
    return HeadSteps(
        [
            Level(
                _branch(net, f"{name}.cv2.{index}", level, box_width, 4 * bins),
                _branch(net, f"{name}.cv3.{index}", level, class_width, classes),
                _branch(net, f"{name}.cv4.{index}", level, extra_width, extras) if extra_width else None,
            )
            for index, level in enumerate(inputs)
        ]
    )


def segment(net: Recorder, name: str, inputs: Sequence[Step], prototype_width: int, **settings: int) -> HeadSteps:
    levels = detect(net, name, inputs, **settings).levels
    hidden = net.unit(f"{name}.proto.cv1", inputs[0], prototype_width, 3)
    hidden = net.spread(f"{name}.proto.upsample", hidden, PROTOTYPE_UPSAMPLING)
    hidden = net.unit(f"{name}.proto.cv2", hidden, prototype_width, 3)
    return HeadSteps(levels, net.unit(f"{name}.proto.cv3", hidden, settings["extras"]))


def pose(net: Recorder, name: str, inputs: Sequence[Step], dimensions: int, **settings: int) -> HeadSteps:
    if dimensions not in (2, 3) or settings["extras"] % dimensions:
        raise ValueError("a keypoint has 2 or 3 values")
    return detect(net, name, inputs, **settings)


def classify(net: Recorder, name: str, inputs: Sequence[Step], classes: int, class_width: int) -> HeadSteps:
    [source] = inputs
    hidden = net.mean(net.unit(f"{name}.conv", source, class_width))
    return HeadSteps([], net.projection(f"{name}.linear", hidden, classes))


@dataclass(frozen=True)
class Head:
    task: str
    suffix: str  # in the name of a model
    steps: Callable[..., HeadSteps]


HEADS = {
    "Detect": Head("detect", "", detect),
    "Segment": Head("segment", "-seg", segment),
    "Pose": Head("pose", "-pose", pose),
    "OBB": Head("obb", "-obb", detect),
    "Classify": Head("classify", "-cls", classify),
}


def suffix_of_task(task: str | None) -> str:
    return next((head.suffix for head in HEADS.values() if head.task == task), "")
