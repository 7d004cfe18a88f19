"""What an engine is, and how one is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

import cv2
import numpy as np

from lookonce.geometry.candidates import Candidates
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.options.modes import Precision

# Runs a whole ONNX or exported model: from its input, batch × 3 × height × width, to its outputs.
Runtime: TypeAlias = Callable[[Array], list[Array]]


@dataclass(frozen=True)
class EngineSettings:
    name: str
    device: str  # cpu, mps or cuda:N
    precision: Precision
    threads: int  # in all
    streams: int  # how many calls run side by side, each on its share of the threads
    one_to_one: bool = False  # whether to run the branches that need no NMS


class Engine(Protocol):
    precision: str  # what "auto" came to

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        """Find the points that score above `conf`. Each image is height × width × 3 RGB bytes, of its own shape.

        Any thread may call this.
        """


@runtime_checkable
class DeviceEngine(Protocol):
    """An engine whose device can also letterbox the images."""

    def letterbox_and_run(
        self, images: Sequence[Array], letterboxes: Sequence[Letterbox], conf: float
    ) -> list[Candidates]:
        """As `Engine.run`, on BGR images at their original size."""


def channels_first(image: Array) -> Array:
    """Turn height × width × 3 into 1 × 3 × height × width, which OpenCV does several times as fast as an engine."""
    tensor = np.empty((1, 3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(tensor[0]))
    return tensor
