"""One training sample. Mosaic, zoom, rotation and flips are one matrix per image, so each pixel is resampled once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import numpy as np
from numpy.random import Generator

from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import Sample
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.letterbox import GREY
from lookonce.geometry.matrices import shift, stretch
from lookonce.geometry.types import Array, Shape
from lookonce.geometry.warping import move_objects, paint, transform_objects
from lookonce.options.train import TrainOptions
from lookonce.tasks import task_named
from lookonce.training.data.copy_paste import paste_objects
from lookonce.training.recipe import Recipe

_QUADRANTS = ((1, 1), (0, 1), (1, 0), (0, 0))  # which of its corners each image brings to the meeting point


def canvas_shape(samples: Sequence[Sample], weights: Weights, *, square: bool) -> Shape:
    """Return the least shape that holds every image as prediction will see it. More padding only costs time."""
    shapes = {sample.shape for sample in samples}
    framing = task_named(weights.task).framing
    size, stride = weights.image_size, weights.largest_stride
    if weights.tile:
        shapes = {(min(height, weights.tile), min(width, weights.tile)) for height, width in shapes}
    heights, widths = zip(*(framing.fit(shape, (size, size), stride).padded for shape in shapes), strict=True)
    # BatchNorm needs more than one value per channel at the coarsest level.
    return (size, size) if square else (max(*heights, 2 * stride), max(*widths, 2 * stride))


@dataclass(frozen=True)
class Augmenter:
    """Makes augmented samples, for the tasks with objects."""

    samples: Sequence[Sample]
    pixels_of: Callable[[Sample], Array]
    canvas: Shape
    options: TrainOptions
    recipe: Recipe
    columns: tuple[str, ...] = ()  # of the objects, beside boxes and classes
    keypoints: KeypointScheme | None = None

    detail: ClassVar[float] = 1.0  # the size at which it wants the images, as a multiple of the run's

    def sample(self, index: int, random: Generator, *, mixing: bool) -> tuple[Array, Instances]:
        """Return an image of RGB bytes in the canvas's shape, and its objects. `mixing` allows mosaic and mixup."""
        image, objects = self._scene(index, random, mixing)
        if self.options.copy_paste:
            donor, offered = self._donor(image, objects, random)
            objects = paste_objects(image, objects, donor, offered, self.options.copy_paste, random)
        if mixing and random.random() < self.options.mixup:
            other, more = self._scene(int(random.integers(len(self.samples))), random, mixing)
            share = random.beta(32, 32)
            image = cv2.addWeighted(image, share, other, 1 - share, 0)
            objects = Instances.concatenate([objects, more])
        image = self._recoloured(image, random)
        return image[..., ::-1] if random.random() < self.options.bgr else image, objects

    def _donor(self, image: Array, objects: Instances, random: Generator) -> tuple[Array, Instances]:
        """Return the scene that copy-paste takes objects from: this one's mirror image, or another."""
        if self.options.copy_paste_mode == "flip":
            mirror = shift(self.canvas[1], 0) @ stretch(-1, 1)
            return image[:, ::-1].copy(), transform_objects(objects, mirror, self.canvas)
        return self._scene(int(random.integers(len(self.samples))), random, mixing=False)

    def _scene(self, index: int, random: Generator, mixing: bool) -> tuple[Array, Instances]:
        """Warp one image, or a mosaic of four, onto the canvas. Returns BGR bytes and the objects."""
        height, width = self.canvas
        view = self._view(random)
        placed = [(index, (0.5, 0.5))]
        if mixing and random.random() < self.recipe.mosaic:
            view = view @ shift(*random.uniform(-0.5, 0.5, 2) * (width, height))
            indices = random.permutation([index, *random.integers(len(self.samples), size=3)])
            placed = list(zip(indices, _QUADRANTS, strict=True))

        canvas = np.full((height, width, 3), GREY[0], np.uint8)
        parts = []
        for number, (anchor_x, anchor_y) in placed:
            sample = self.samples[number]
            image = self.pixels_of(sample)
            rows, columns = image.shape[:2]
            matrix = view @ shift(-anchor_x * columns, -anchor_y * rows)
            paint(canvas, image, matrix)
            from_original = stretch(columns / sample.shape[1], rows / sample.shape[0])
            parts.append(move_objects(sample.objects.for_training(self.columns), matrix @ from_original, self.canvas))
        return canvas, self._mirrored(Instances.concatenate(parts), view)

    def _mirrored(self, objects: Instances, view: Array) -> Instances:
        if objects.keypoints is not None and np.linalg.det(view) < 0:  # in a mirror, a left hand is a right hand
            assert self.keypoints and self.keypoints.flip_index
            objects = replace(objects, keypoints=objects.keypoints[:, self.keypoints.flip_index])
        return objects

    def _view(self, random: Generator) -> Array:
        """Draw a random 3 × 3 matrix, from a plane whose origin is the scene's centre to the canvas."""
        options = self.options
        height, width = self.canvas
        zoom, angle, *pairs = random.uniform(-1, 1, 8)
        shear, tilt, offset = np.reshape(pairs, (3, 2))
        zoom = max(1 + zoom * self.recipe.scale, 0.05)
        angle = math.radians(angle * options.degrees)
        cosine, sine = zoom * math.cos(angle), zoom * math.sin(angle)
        shear_x, shear_y = np.tan(np.radians(shear * options.shear))
        flips = np.where(random.random(2) < (options.fliplr, options.flipud), -1, 1)
        return (
            shift(*(0.5 + offset * options.translate) * (width, height))
            @ stretch(*flips)
            @ np.array([[1, shear_x, 0], [shear_y, 1, 0], [0, 0, 1]])
            @ np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
            @ np.array([[1, 0, 0], [0, 1, 0], [*tilt * options.perspective, 1]])
        )

    def _recoloured(self, image: Array, random: Generator) -> Array:
        """Change the hue, saturation and value at random, and convert BGR to RGB."""
        changes = random.uniform(-1, 1, 3) * (self.options.hsv_h, self.options.hsv_s, self.options.hsv_v)
        if not changes.any():
            return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        levels = np.arange(256)
        hues = np.rint(levels + changes[0] * 180) % 180
        saturations, values = (np.rint(levels * (1 + change)).clip(0, 255) for change in changes[1:])
        table = np.stack([hues, saturations, values], axis=1).astype(np.uint8)
        hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table[None])
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
