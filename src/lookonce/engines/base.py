"""What an engine is, and how one is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import cv2
import numpy as np

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.options.modes import Precision


@dataclass(frozen=True)
class EngineSettings:
    name: str
    device: str  # cpu, mps or cuda:N
    precision: Precision
    threads: int  # in all
    lanes: int  # how many calls run side by side, each on its share of the threads


def planes_of(image: Array) -> Array:
    """From height × width × 3 to 1 × 3 × height × width, which OpenCV does several times as fast as an engine."""
    planes = np.empty((1, 3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes[0]))
    return planes


class Engine(Protocol):
    precision: str  # what "auto" came to

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        """Each image is height × width × 3 RGB bytes, of its own shape. Any thread may call this."""


@runtime_checkable
class DeviceEngine(Protocol):
    """An engine whose device can also do the work before and after the network."""

    def find(self, images: Sequence[Array], letterboxes: Sequence[Letterbox], selection: Selection) -> list[Candidates]:
        """Each image is BGR, and not yet fitted. Candidates that cannot become objects may be left out."""
