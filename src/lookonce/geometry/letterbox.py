"""Fitting an image into the network's input, and taking coordinates back out."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookonce.geometry.boxes import clip
from lookonce.geometry.types import Array, Shape

GREY = (114, 114, 114)


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def fitted_shape(original: Shape, size: Shape) -> Shape:
    """The largest shape of the original's proportions that fits in `size`."""
    ratio = min(size[0] / original[0], size[1] / original[1])
    return max(round(original[0] * ratio), 1), max(round(original[1] * ratio), 1)


def resize(image: Array, shape: Shape) -> Array:
    return image if image.shape[:2] == shape else cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    original: Shape
    resized: Shape
    padded: Shape

    @staticmethod
    def fit(original: Shape, size: Shape, stride: int, *, rectangular: bool = True) -> "Letterbox":
        """Pad only to the next multiple of the stride or, unless `rectangular`, to the whole of `size`."""
        resized = fitted_shape(original, size)
        height, width = resized if rectangular else size
        return Letterbox(original, resized, (round_up(height, stride), round_up(width, stride)))

    @property
    def offset(self) -> Shape:
        """The padding above and to the left. An odd pixel goes below and to the right."""
        return (self.padded[0] - self.resized[0]) // 2, (self.padded[1] - self.resized[1]) // 2

    def apply(self, image: Array) -> Array:
        """From the BGR image, at any resolution, to the network's RGB bytes."""
        top, left = self.offset
        bottom, right = self.padded[0] - self.resized[0] - top, self.padded[1] - self.resized[1] - left
        padded = cv2.copyMakeBorder(
            resize(image, self.resized), top, bottom, left, right, cv2.BORDER_CONSTANT, value=GREY
        )
        return cv2.cvtColor(padded, cv2.COLOR_BGR2RGB, dst=padded)

    def place(self, boxes: Array) -> Array:
        """From the original's pixels to the input's."""
        return boxes / self._scale + self.offset[::-1] * 2

    def undo(self, boxes: Array) -> Array:
        """From the input's pixels to the original's."""
        return clip((boxes - self.offset[::-1] * 2) * self._scale, self.original).astype(boxes.dtype)

    @property
    def _scale(self) -> Array:
        """Rounding gives each axis a scale of its own."""
        return np.array([self.original[1] / self.resized[1], self.original[0] / self.resized[0]] * 2)
