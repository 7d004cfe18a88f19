"""Rotated boxes, as N × 5 arrays of centre x, centre y, width, height, and radians clockwise on screen."""

import math

import cv2
import numpy as np

from lookonce.geometry.boxes import intersection as upright_intersection
from lookonce.geometry.types import Array

CORNER_SIGNS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)], np.float32) / 2
_SUPPRESSION_CHUNK = 512


def axes(angles: Array) -> Array:
    """N × 2 × 2: the directions of each box's width and height."""
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.stack([cosine, sine, -sine, cosine], axis=1).reshape(-1, 2, 2)


def corners(boxes: Array) -> Array:
    """N × 4 × 2."""
    return boxes[:, None, :2] + (CORNER_SIGNS * boxes[:, None, 2:4]) @ axes(boxes[:, 4])


def upright_boxes(boxes: Array) -> Array:
    points = corners(boxes)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def least_rectangle(points: Array) -> tuple[float, ...]:
    """Around P × 2 points. Its width is the long side, and its angle is in [-π/4, 3π/4)."""
    (x, y), (width, height), degrees = cv2.minAreaRect(points.astype(np.float32))
    return regular(x, y, width, height, math.radians(degrees))


def regular(x: float, y: float, width: float, height: float, angle: float) -> tuple[float, ...]:
    angle += math.pi / 2 * (height > width)
    return x, y, max(width, height), min(width, height), (angle + math.pi / 4) % math.pi - math.pi / 4


def intersection(first: Array, second: Array) -> Array:
    """The area shared by every pair, N × M."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    shared = upright_intersection(upright_boxes(first), upright_boxes(second))
    rows, columns = np.nonzero(shared)
    shared[rows, columns] = paired_intersection(first[rows], second[columns])
    return shared


def paired_intersection(first: Array, second: Array) -> Array:
    """In the second box's frame, the area under each edge of the first, with x and y held inside the second.

    Unlike clipping polygons, this has no special cases where edges or corners coincide.
    """
    start = (corners(first) - second[:, None, :2]) @ axes(second[:, 4]).transpose(0, 2, 1)
    (x1, y1), (x2, y2) = start.transpose(2, 0, 1), np.roll(start, -1, axis=1).transpose(2, 0, 1)
    reach_x, reach_y = second[:, 2:3] / 2, second[:, 3:4] / 2
    left, right = x1.clip(-reach_x, reach_x), x2.clip(-reach_x, reach_x)
    run = np.where(np.abs(x2 - x1) < 1e-12, 1, x2 - x1)
    ends = [y1 + (y2 - y1) * ((x - x1) / run).clip(0, 1) for x in (left, right)]
    low, high = np.minimum(*ends), np.maximum(*ends)
    held_low, held_high = low.clip(-reach_y, reach_y), high.clip(-reach_y, reach_y)
    # Along an edge, y is held at the lower limit, then free, then held at the upper one.
    total = (held_low - low) * held_low + (held_high**2 - held_low**2) / 2 + (high - held_high) * held_high
    mean = np.where(high - low > 1e-6, total / np.maximum(high - low, 1e-6), held_low)
    return np.abs(((right - left) * mean).sum(axis=1))


def area(boxes: Array) -> Array:
    return boxes[:, 2].astype(np.float64) * boxes[:, 3]


def suppress_overlaps(boxes: Array, groups: Array, threshold: float, limit: int) -> Array:
    """As `boxes.suppress_overlaps`, by the true overlap of the rotated boxes."""
    kept = np.empty(0, np.intp)
    for start in range(0, len(boxes), _SUPPRESSION_CHUNK):
        rivals = np.concatenate([kept, np.arange(start, min(start + _SUPPRESSION_CHUNK, len(boxes)))])
        chunk = boxes[rivals].astype(np.float64)
        upright, areas = upright_boxes(chunk), area(chunk)
        # Overlap over union passes the threshold where the shared area passes this.
        needed = (areas[:, None] + areas) * threshold / (1 + threshold)
        possible = (upright_intersection(upright, upright) > needed) & (groups[rivals, None] == groups[rivals])
        possible[:, : len(kept)] = False
        better, worse = np.nonzero(np.triu(possible, 1))
        beaten = paired_intersection(chunk[better], chunk[worse]) > needed[better, worse]
        alive = [True] * len(rivals)
        for winner, loser in zip(better[beaten].tolist(), worse[beaten].tolist(), strict=True):
            alive[loser] &= not alive[winner]
        if len(kept := rivals[alive]) >= limit:
            break
    return kept[:limit]
