"""Cutting a large image into overlapping tiles, and merging their detections. Nothing here knows of a model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import area, intersection, to_centre_size
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import JoinedMask, ShiftedMask, Window
from lookonce.geometry.types import Array, Shape

OVERLAP = 0.2  # the least share of its side that a tile has in common with its neighbour
_SEAM = 0.01  # of a tile's side: the box of a cut object may stop so far short of the edge
_MATCH_IOU = 0.5  # above which two views show one object
_SAME_PIECE_IOU = 0.7  # the same, for a cut piece of another class


def tile_windows(shape: Shape, side: int) -> list[Window]:
    """List the square tiles of an image, row by row: evenly spaced, all of one shape, and inside it."""

    def starts(length: int) -> list[int]:
        spare = max(length - side, 0)
        return np.linspace(0, spare, math.ceil(spare / (side * (1 - OVERLAP))) + 1).round().astype(int).tolist()

    height, width = min(shape[0], side), min(shape[1], side)
    return [Window(left, top, left + width, top + height) for top in starts(shape[0]) for left in starts(shape[1])]


def from_tile(objects: Instances, window: Window) -> Instances:
    """Move objects from a tile's pixels to the image's."""

    def moved(rows: Array | None, coordinates: int = 2) -> Array | None:
        if rows is None:
            return None
        offset = np.zeros(rows.shape[-1], rows.dtype)
        offset[:coordinates] = np.resize(window[:2], coordinates)
        return rows + offset

    masks = None if objects.masks is None else object_column([ShiftedMask(mask, *window[:2]) for mask in objects.masks])
    boxes = np.asarray(moved(objects.boxes, 4))
    return replace(
        objects, boxes=boxes, masks=masks, keypoints=moved(objects.keypoints), rotated=moved(objects.rotated)
    )


def join_tiles(parts: Sequence[Instances], tiles: Sequence[Window], whole: Instances, shape: Shape) -> Instances:
    """Merge the detections of the tiles and of the whole image, so that each object is there once, best first.

    `parts` are the tiles' detections, and `whole` those of the whole image, all in the image's pixels. Two detections
    are one object if they are from different views, and match where both views could see them. An object has at most
    one detection from each view, so what one tile tells apart stays apart.
    """
    views = np.array([*tiles, (0, 0, shape[1], shape[0])], float)
    # What a view can be trusted to hold entirely: all but its seams. The image's own edges cut nothing.
    margin = _SEAM * max(tiles[0].shape) * np.array([1, 1, -1, -1])
    interiors = np.where(views == views[-1], -np.inf * margin, views + margin)
    whole = whole[_contains(interiors[:-1], whole.boxes).sum(axis=1) == 0]  # a tile has seen the others better
    detections = Instances.concatenate([*parts, whole])
    owners = np.repeat(np.arange(len(views)), [*map(len, parts), len(whole)])
    assert detections.scores is not None

    is_cut = ((detections.boxes - interiors[owners]) * margin < 0).any(axis=1)
    rows, scores, joined = [], [], []
    for group in _groups(detections, owners, views):
        best = group[0]
        pieces = [row for row in group if owners[row] < len(tiles)]
        if len(group) == 1:
            if is_cut[best] and _contains(interiors[:-1], detections.boxes[best : best + 1]).any():
                continue  # a scrap, of which the neighbour had the better view and found nothing
        else:
            reach = _enclosing_box(detections.boxes[pieces])
            fitting = _contains(interiors[owners[pieces]], reach)[0]
            is_closed = _contains(_enclosing_box(interiors[owners[pieces]]), reach).all()
            if not fitting.any() and (is_closed or len(pieces) == len(group)):
                joined.append(
                    replace(_merge_pieces(detections[np.array(pieces)]), scores=detections.scores[best : best + 1])
                )
                continue
            # Take a tile that holds it all, or else the whole image's detection, which has the last row.
            best = pieces[int(fitting.argmax())] if fitting.any() else max(group)
        rows.append(best)
        scores.append(detections.scores[group[0]])
    kept = replace(detections[np.array(rows, int)], scores=np.array(scores, detections.scores.dtype))
    objects = Instances.concatenate([kept, *joined])
    cut_in = np.append(np.where(is_cut, owners, -1)[rows], [-1] * len(joined))
    objects = objects[~_misclassified_pieces(objects, cut_in, views, interiors)]
    return objects[np.argsort(-np.asarray(objects.scores), kind="stable")]


def _misclassified_pieces(objects: Instances, cut_in: Array, views: Array, interiors: Array) -> Array:
    """Flag the cut pieces of larger objects that a tile took for another class.

    `cut_in` is the tile that cut each object, or -1.
    """
    misclassified = np.zeros(len(objects), bool)
    for tile in np.unique(cut_in[cut_in >= 0]).astype(int):
        seen = objects.boxes.clip(np.tile(views[tile, :2], 2), np.tile(views[tile, 2:], 2))
        larger = (area(seen) > 0) & (cut_in < 0) & ~_contains(interiors[tile : tile + 1], objects.boxes)[:, 0]
        pieces = cut_in == tile
        common = intersection(seen[pieces], seen[larger])
        fits = common > _SAME_PIECE_IOU * (area(seen[pieces])[:, None] + area(seen[larger]) - common)
        misclassified[pieces] = (fits & (objects.classes[pieces, None] != objects.classes[larger])).any(axis=1)
    return misclassified


def _contains(windows: Array, boxes: Array) -> Array:
    """Return boxes × windows flags for whether each box lies within each window."""
    return np.minimum(boxes[:, None, :2] - windows[:, :2], windows[:, 2:] - boxes[:, None, 2:]).min(axis=2) >= 0


def _enclosing_box(boxes: Array) -> Array:
    """Return the 1 × 4 box around all the boxes."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])[None]


def _groups(detections: Instances, owners: Array, views: Array) -> list[list[int]]:
    """Group the rows that show one object, best first. The most certain pairs are joined first."""
    scores = np.asarray(detections.scores)
    rows = np.split(np.arange(len(detections)), np.searchsorted(owners, np.arange(1, len(views))))
    pairs: list[tuple[float, int, int]] = []
    for first, second in np.argwhere(np.triu(intersection(views, views) > 0, 1)):
        shared = np.concatenate([np.maximum(*views[[first, second], :2]), np.minimum(*views[[first, second], 2:])])
        ones, others, ious = _matching_pairs(detections, rows[first], rows[second], shared)
        certainty = ious * np.minimum(scores[ones], scores[others])
        pairs += zip((-certainty).tolist(), ones.tolist(), others.tolist(), strict=True)
    groups = [{view: row} for row, view in enumerate(owners.tolist())]
    for _, one, other in sorted(pairs):
        if groups[one].keys().isdisjoint(groups[other]):
            both = groups[one] | groups[other]
            for row in both.values():
                groups[row] = both
    distinct_groups = {id(group): group for group in groups}.values()
    return [sorted(group.values(), key=lambda row: -scores[row]) for group in distinct_groups]


def _matching_pairs(detections: Instances, ones: Array, others: Array, shared: Array) -> tuple[Array, Array, Array]:
    """Find the pairs of one class with a high IoU inside the `shared` window. Returns both rows and the IoU."""

    def inside(rows: Array) -> tuple[Array, Array]:
        boxes = detections.boxes[rows].clip(np.tile(shared[:2], 2), np.tile(shared[2:], 2))
        return rows[area(boxes) > 0], boxes[area(boxes) > 0]

    ones, first = inside(ones)
    others, second = inside(others)
    common = intersection(first, second)
    same_class = detections.classes[ones, None] == detections.classes[others]
    ious = common / (area(first)[:, None] + area(second) - common) * same_class
    # Rotated boxes that matching have upright ones that matching somewhat.
    rows, columns = np.nonzero(ious > _MATCH_IOU / (1 if detections.rotated is None else 2))
    ones, others, ious = ones[rows], others[columns], ious[rows, columns]
    if detections.rotated is not None:
        first, second = (detections.rotated[side].astype(np.float64) for side in (ones, others))
        window = np.tile([*to_centre_size(shared[None])[0], 0], (len(first), 1))
        one, other = (rotated.paired_intersection(side, window) for side in (first, second))
        common = np.minimum(rotated.paired_intersection(first, second), np.minimum(one, other))
        ious = common / np.maximum(one + other - common, 1e-9)
    matching = ious > _MATCH_IOU
    return ones[matching], others[matching], ious[matching]


def _merge_pieces(pieces: Instances) -> Instances:
    """Merge the pieces of one object, the best of which is the first."""
    one = replace(pieces[:1], boxes=_enclosing_box(pieces.boxes))
    if pieces.masks is not None:
        one = replace(one, masks=object_column([JoinedMask(pieces.masks.tolist())]))
    if pieces.keypoints is not None:
        points = pieces.keypoints
        # A tile puts a point that it cannot see on its edge. So each comes from where it is surest, or deepest inside.
        depths = np.minimum(points[..., :2] - pieces.boxes[:, None, :2], pieces.boxes[:, None, 2:] - points[..., :2])
        merits = points[..., 2] if points.shape[2] > 2 else np.abs(depths.min(axis=2))
        one = replace(one, keypoints=points[merits.argmax(axis=0), np.arange(points.shape[1])][None])
    if pieces.rotated is not None:
        box = np.array([rotated.min_area_rectangle(rotated.corners(pieces.rotated).reshape(-1, 2))], np.float32)
        one = replace(one, rotated=box, boxes=rotated.upright_boxes(box))
    return one
