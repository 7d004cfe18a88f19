"""One training sample of a classifier: a random crop, flipped, recoloured and partly erased."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageOps

from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape
from lookonce.training.data.augmentation import Augmenter

_STRENGTH = 0.3  # RandAugment's magnitude 9 of 30
_BILINEAR = Image.Resampling.BILINEAR


def _affine(*terms: float) -> Callable[[Image.Image, float], Image.Image]:
    """Make an affine change from the terms of a 2 × 3 matrix to add to the identity. Shifts are shares of a side."""

    def change(image: Image.Image, amount: float) -> Image.Image:
        matrix = np.eye(2, 3) + amount * np.reshape(terms, (2, 3)) * [[1, 1, image.width], [1, 1, image.height]]
        return image.transform(image.size, Image.Transform.AFFINE, matrix.ravel().tolist(), _BILINEAR)

    return change


# RandAugment's changes (Cubuk and others, 2020), each for an amount from -1 to 1.
_CHANGES: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, amount: image,
    _affine(0, 0.3, 0, 0, 0, 0),
    _affine(0, 0, 0, 0.3, 0, 0),
    _affine(0, 0, 0.45, 0, 0, 0),
    _affine(0, 0, 0, 0, 0, 0.45),
    lambda image, amount: image.rotate(30 * amount, _BILINEAR),
    lambda image, amount: ImageEnhance.Brightness(image).enhance(1 + 0.9 * amount),
    lambda image, amount: ImageEnhance.Color(image).enhance(1 + 0.9 * amount),
    lambda image, amount: ImageEnhance.Contrast(image).enhance(1 + 0.9 * amount),
    lambda image, amount: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * amount),
    lambda image, amount: ImageOps.posterize(image, 8 - round(4 * abs(amount))),
    lambda image, amount: ImageOps.solarize(image, round(255 * (1 - abs(amount)))),
    lambda image, amount: ImageOps.autocontrast(image),
    lambda image, amount: ImageOps.equalize(image),
]


class CropAugmenter(Augmenter):
    detail = 1.5  # so that the smallest crop is still not enlarged

    def sample(self, index: int, random: Generator, *, mixing: bool) -> tuple[Array, Instances]:
        sample, options = self.samples[index], self.options
        height, width = self.canvas
        pixels = self.pixels_of(sample)
        region = _region(pixels.shape[:2], random.uniform(1 - self.recipe.scale, 1), 4 / 3, random)
        crop = Image.fromarray(pixels).resize((width, height), _BILINEAR, region)
        if self.recipe.auto_augment == "randaugment":
            for change in random.integers(len(_CHANGES), size=2):
                crop = _CHANGES[change](crop, _STRENGTH * random.choice([-1, 1]))
        down, across = np.where(random.random(2) < (options.flipud, options.fliplr), -1, 1)
        image = self._recoloured(np.ascontiguousarray(np.asarray(crop)[::down, ::across]), random)
        if random.random() < self.recipe.erasing:
            left, top, right, bottom = map(round, _region(self.canvas, random.uniform(0.02, 1 / 3), 3.3, random))
            image[top:bottom, left:right] = 0
        return image, replace(sample.objects, boxes=np.array([[0.0, 0, width, height]]))


def _region(shape: Shape, share: float, most_oblong: float, random: Generator) -> tuple[float, float, float, float]:
    """Draw a random box as x1, y1, x2, y2. It has this share of the image's area, unless that does not fit."""
    proportion = most_oblong ** random.uniform(-1, 1)
    height = min(math.sqrt(share * shape[0] * shape[1] / proportion), shape[0], shape[1] / proportion)
    width = min(height * proportion, shape[1])
    left, top = random.uniform(0, shape[1] - width), random.uniform(0, shape[0] - height)
    return left, top, min(left + width, shape[1]), min(top + height, shape[0])
