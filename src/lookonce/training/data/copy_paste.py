"""Pasting segmented objects from one scene into another."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lookonce.geometry.boxes import area, intersection
from lookonce.geometry.instances import Instances
from lookonce.geometry.masks import PixelMask
from lookonce.geometry.types import Array

_MOST_COVERED = 0.3  # of the box of an object that is there already


def paste_objects(
    image: Array, objects: Instances, donor: Array, offered: Instances, probability: float, random: Generator
) -> Instances:
    """Paste some of the `offered` objects from `donor` into `image`, in place, and return all of the image's objects.

    What a pasted object hides is removed from the others' masks.
    """
    covered = intersection(offered.boxes, objects.boxes) / np.maximum(area(objects.boxes), 1e-9)
    pasted = offered[(covered < _MOST_COVERED).all(axis=1) & (random.random(len(offered)) < probability)]
    if pasted.masks is None or not len(pasted):
        return objects
    hidden = np.zeros(image.shape[:2], bool)
    for mask in pasted.masks:
        hidden[mask.window.within()] |= mask.pixels()
    np.copyto(image, donor, where=hidden[..., None])
    if objects.masks is not None:
        masks, boxes = objects.masks.copy(), objects.boxes.copy()
        for index, mask in enumerate(objects.masks):
            if hidden[mask.window.within()].any():
                masks[index] = PixelMask(mask.pixels() & ~hidden[mask.window.within()], *mask.window[:2])
                boxes[index] = masks[index].window
        objects = replace(objects, boxes=boxes, masks=masks)[area(boxes) > 0]
    return Instances.concatenate([objects, pasted])
