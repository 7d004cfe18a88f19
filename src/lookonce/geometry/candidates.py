"""What an engine outputs for an image before NMS, and the settings that pick detections from it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lookonce.errors import ModelError
from lookonce.geometry.types import Array


@dataclass(frozen=True)
class Candidates:
    """The anchor points of one image at which some class scores above the threshold. A classifier has one."""

    boxes: Array  # N × 4: x1, y1, x2, y2 in the input's pixels; of a rotated box, before it is turned about its centre
    scores: Array  # N × classes
    extras: Array | None = None  # N × mask coefficients, N × keypoints × 2 or 3 in pixels, or N × 1 radians
    prototypes: Array | None = None  # height × width × coefficients

    def __post_init__(self) -> None:
        """Put the corners in order. A head without bins can predict a right side that lies left of the left one."""
        if not (np.isfinite(self.boxes).all() and np.isfinite(self.scores).all()):
            raise NotFiniteError
        first, second = self.boxes[:, :2], self.boxes[:, 2:]
        if (first > second).any():
            object.__setattr__(self, "boxes", np.hstack([np.minimum(first, second), np.maximum(first, second)]))

    def __getitem__(self, chosen: Array) -> "Candidates":
        extras = None if self.extras is None else self.extras[chosen]
        return Candidates(self.boxes[chosen], self.scores[chosen], extras, self.prototypes)


@dataclass(frozen=True)
class Selection:
    """Which candidates become detections."""

    conf: float
    iou: float | None  # the threshold of NMS, or None for no NMS
    max_det: int
    classes: tuple[int, ...] | None = None
    agnostic: bool = False  # whether boxes of different classes suppress each other
    multi_label: bool = False  # whether a point gives a detection for each class above `conf`, or only for its best
    class_thresholds: tuple[float, ...] | None = None  # where they differ; `conf` is then the lowest

    def without_nms(self) -> "Selection":
        """Select as one-to-one branches do: the best pairs of a point and a class, or one class a point if agnostic."""
        return replace(self, iou=None, multi_label=not self.agnostic)


class NotFiniteError(ModelError):
    """The network's outputs hold NaN or infinity, which would otherwise pass for an image without objects."""

    def __init__(self, *message: object) -> None:
        advice = "If it runs in 16 bits, use precision=fp32. Otherwise its weights are damaged."
        super().__init__(*message or [f"The model's outputs are not finite numbers. {advice}"])


def above(scores: Array, threshold: float) -> Array:
    """Say which scores are above a threshold, or raise `NotFiniteError`."""
    if not np.isfinite(scores).all():
        raise NotFiniteError
    return scores > threshold


def logit(probability: float) -> float:
    """Invert the sigmoid. The result is finite also for 0 and 1."""
    return math.log(max(probability, 1e-30)) - math.log(max(1 - probability, 1e-30))
