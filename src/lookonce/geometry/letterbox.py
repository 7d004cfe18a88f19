"""Fitting an image into the network's input, and taking coordinates back out."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np
from PIL import Image

from lookonce.geometry.boxes import clip
from lookonce.geometry.masks import Window
from lookonce.geometry.matrices import shift, stretch
from lookonce.geometry.types import Array, Shape

GREY = (114, 114, 114)


def round_up(length: int, multiple: int) -> int:
    """Round a length up to a multiple."""
    return -(-length // multiple) * multiple


def fitted_shape(original: Shape, size: Shape) -> Shape:
    """Return the largest shape of the original's proportions that fits in `size`."""
    ratio = min(size[0] / original[0], size[1] / original[1])
    return max(round(original[0] * ratio), 1), max(round(original[1] * ratio), 1)


def resize(image: Array, shape: Shape) -> Array:
    """Resize bilinearly to a height and width. An image that has them is returned itself."""
    return image if image.shape[:2] == shape else cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """How an image is resized, with its proportions, and padded to the network's input. Shapes are height, width."""

    original: Shape
    resized: Shape
    padded: Shape

    @staticmethod
    def fit(original: Shape, size: Shape, stride: int, *, rectangular: bool = True) -> "Letterbox":
        """Fit an image into `size`. Pad to the next multiple of the stride or, unless `rectangular`, to `size`."""
        resized = fitted_shape(original, size)
        height, width = resized if rectangular else size
        return Letterbox(original, resized, (round_up(height, stride), round_up(width, stride)))

    @property
    def offset(self) -> Shape:
        """The padding above and to the left. An odd pixel goes below and to the right."""
        return (self.padded[0] - self.resized[0]) // 2, (self.padded[1] - self.resized[1]) // 2

    def apply(self, image: Array) -> Array:
        """Turn the BGR image, at any resolution, into the network's input as height × width × 3 RGB bytes."""
        top, left = self.offset
        bottom, right = self.padded[0] - self.resized[0] - top, self.padded[1] - self.resized[1] - left
        padded = cv2.copyMakeBorder(self.resize(image), top, bottom, left, right, cv2.BORDER_CONSTANT, value=GREY)
        return cv2.cvtColor(padded, cv2.COLOR_BGR2RGB, dst=padded)

    def resize(self, image: Array) -> Array:
        return resize(image, self.resized)

    @property
    def matrix(self) -> Array:
        """The 3 × 3 transform from the original's pixels to the input's. Rounding gives each axis its own scale."""
        return shift(*self.offset[::-1]) @ stretch(*1 / self.scale)

    @property
    def scale(self) -> Array:
        """The original's pixels per pixel of the input, in x and in y."""
        return np.array([self.original[1] / self.resized[1], self.original[0] / self.resized[0]])

    def undo_points(self, points: Array) -> Array:
        """Map points, of any shape that ends in 2, from the input's pixels to the original's."""
        return ((points - self.offset[::-1]) * self.scale).astype(points.dtype)

    def undo(self, boxes: Array) -> Array:
        """Map N × 4 boxes (x1, y1, x2, y2) from the input's pixels to the original's, and clip them to it."""
        return clip(self.undo_points(boxes.reshape(-1, 2)).reshape(-1, 4), self.original)


@dataclass(frozen=True)
class LetterboxWindow(Letterbox):
    """Takes coordinates back out of a window that was cut from a letterboxed image. `padded` is the window's shape."""

    corner: Shape  # of the resized image, from the window's top left

    @staticmethod
    def of(letterbox: Letterbox, window: Window) -> "LetterboxWindow":
        top, left = letterbox.offset
        return LetterboxWindow(
            letterbox.original, letterbox.resized, window.shape, (top - window.top, left - window.left)
        )

    @property
    def offset(self) -> Shape:
        return self.corner


class CentreCrop(Letterbox):
    """A classifier's preprocessing: the image is resized to cover the input, and its centre is cropped."""

    @staticmethod
    def fit(original: Shape, size: Shape, stride: int, *, rectangular: bool = True) -> "CentreCrop":
        ratio = max(Fraction(size[0], original[0]), Fraction(size[1], original[1]))
        return CentreCrop(original, (int(original[0] * ratio), int(original[1] * ratio)), size)

    @property
    def offset(self) -> Shape:
        return round((self.padded[0] - self.resized[0]) / 2), round((self.padded[1] - self.resized[1]) / 2)

    def resize(self, image: Array) -> Array:
        """Resize with Pillow's filter, as classifiers are trained. Unlike OpenCV's, it averages when it shrinks."""
        return np.asarray(Image.fromarray(image).resize(self.resized[::-1], Image.Resampling.BILINEAR))

    def apply(self, image: Array) -> Array:
        top, left = self.offset
        crop = self.resize(image)[-top : self.padded[0] - top, -left : self.padded[1] - left]
        return cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)
