"""Draws a small synthetic dataset of shapes, for the demo."""

import math
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from lookonce.geometry.boxes import intersection
from lookonce.geometry.types import Array
from lookonce.media.output import write_image
from lookonce.support.files import write_whole

# Each shape's corners, as distances from its centre.
SHAPES = {"circle": [1.0] * 40, "triangle": [1.2] * 3, "square": [1.1] * 4, "star": [1.2, 0.5] * 5}


def draw_dataset(folder: Path, counts: dict[str, int], side: int, seed: int = 0) -> Path:
    """Write `counts[split]` square images with YOLO labels for each split, and return the path of the data.yaml."""
    random = np.random.default_rng(seed)
    for split, count in counts.items():
        for number in range(count):
            image, rows = _draw_image(random, side)
            write_whole(folder / "labels" / split / f"{number:03}.txt", "".join(rows).encode(), sync=False)
            write_image(folder / "images" / split / f"{number:03}.jpg", image)
    lines = [*(f"{split}: images/{split}" for split in counts), f"names: [{', '.join(SHAPES)}]", ""]
    write_whole(folder / "data.yaml", "\n".join(lines).encode())
    return folder / "data.yaml"


def _draw_image(random: Generator, side: int) -> tuple[Array, list[str]]:
    """Draw up to eight shapes that do not overlap, and return the image with the rows of its label file."""
    image = cv2.resize(random.integers(20, 110, (4, 4, 3), np.uint8), (side, side), interpolation=cv2.INTER_CUBIC)
    boxes = np.zeros((0, 4))
    rows = []
    for _ in range(8):
        number = int(random.integers(len(SHAPES)))
        radius = random.uniform(0.08, 0.17) * side
        distances = np.array(list(SHAPES.values())[number]) * radius
        angles = random.uniform(0, math.tau) + np.arange(len(distances)) * math.tau / len(distances)
        centre = random.uniform(distances.max(), side - distances.max(), 2)
        corners = centre + distances[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        box = np.concatenate([corners.min(axis=0), corners.max(axis=0)])[None]
        if not intersection(box, boxes).any():
            colour = random.permutation([255, *random.integers(60, 256, 2)]).tolist()
            cv2.fillPoly(image, [np.rint((corners - 0.5) * 16).astype(np.int32)], colour, cv2.LINE_AA, shift=4)
            boxes = np.concatenate([boxes, box])
            x, y = (box[0, :2] + box[0, 2:]) / 2 / side
            width, height = (box[0, 2:] - box[0, :2]) / side
            rows.append(f"{number} {x:.5f} {y:.5f} {width:.5f} {height:.5f}\n")
    return image, rows
