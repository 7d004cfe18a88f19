"""Applies `mask`, which greys a part of the picture out, and `roi`, which keeps only the objects in a part."""

from functools import partial

import cv2
import numpy as np

from lookonce.errors import UsageError
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import GREY
from lookonce.geometry.polygons import holds_centres, in_pixels, why_misplaced
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import LoadedImage
from lookonce.media.sources import Input
from lookonce.options.modes import RegionOptions
from lookonce.options.shapes import Shapes, by_name


class Regions:
    """Coordinates are fractions, or the pixels of a still image or of a video's first frame."""

    def __init__(self, options: RegionOptions) -> None:
        self._mask, self._roi = options.mask, options.roi
        self._first_shapes: dict[str, Shape] = {}

    def read(self, item: Input) -> LoadedImage:
        """Read an image, with the mask painted over it."""
        image = item.read()
        return image.edited(partial(greyed, polygons=self._polygons(self._mask, image))) if self._mask else image

    def kept(self, objects: Instances, image: LoadedImage) -> Instances:
        """Keep the objects whose box's centre is in the region of interest, and not in the mask."""
        for shapes, is_wanted in ((self._roi, True), (self._mask, False)):
            if shapes:
                inside = [holds_centres(polygon, objects.boxes) for polygon in self._polygons(shapes, image)]
                objects = objects[np.any(inside, axis=0) == is_wanted]
        return objects

    def _polygons(self, shapes: Shapes, image: LoadedImage) -> list[Array]:
        """Raises if one misses the image: such a mask would hide nothing."""
        first = self._first_shapes.setdefault(image.name, image.shape) if image.frame_info else image.shape
        polygons = {name: in_pixels(points, first, image.shape) for name, points in by_name(shapes).items()}
        for name, polygon in polygons.items():
            subject = f"{image.name}: {'mask' if shapes is self._mask else 'roi'} {name}".strip()
            if reason := why_misplaced(subject, polygon, image.shape):
                raise UsageError(reason)
        return list(polygons.values())


def greyed(pixels: Array, polygons: list[Array]) -> Array:
    """Return a copy of an image with each P × 2 polygon filled in."""
    pixels = np.array(pixels, order="C")
    for polygon in polygons:  # one by one, or those that overlap would cancel out
        cv2.fillPoly(pixels, [np.rint(polygon - 0.5).astype(np.int32)], GREY)
    return pixels
