"""Overlapping tiles of a large image, and joining what was found in them. Nothing here knows of a model."""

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
_AGREEMENT, _SAME_PIECE = 0.5, 0.7


def tile_windows(shape: Shape, side: int) -> list[Window]:
    """Row by row, evenly spaced, all of one shape and inside the image."""

    def starts(length: int) -> list[int]:
        spare = max(length - side, 0)
        return np.linspace(0, spare, math.ceil(spare / (side * (1 - OVERLAP))) + 1).round().astype(int).tolist()

    height, width = min(shape[0], side), min(shape[1], side)
    return [Window(left, top, left + width, top + height) for top in starts(shape[0]) for left in starts(shape[1])]


def from_tile(objects: Instances, window: Window) -> Instances:
    """From a tile's pixels to the image's."""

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
    """Each object once, best first. `parts` are the tiles' objects and `whole` those of a look at the whole image, all
    in the image's pixels.

    Two finds are one object if they are from different views, and agree where both views could see them. An object has
    at most one find from each view, so what one tile tells apart stays apart.
    """
    views = np.array([*tiles, (0, 0, shape[1], shape[0])], float)
    # What a view can be trusted to hold entirely: all but its seams. The image's own edges cut nothing.
    margin = _SEAM * max(tiles[0].shape) * np.array([1, 1, -1, -1])
    insides = np.where(views == views[-1], -np.inf * margin, views + margin)
    whole = whole[_holds(insides[:-1], whole.boxes).sum(axis=1) == 0]  # a tile has seen the others better
    found = Instances.concatenate([*parts, whole])
    owners = np.repeat(np.arange(len(views)), [*map(len, parts), len(whole)])
    assert found.scores is not None

    is_cut = ((found.boxes - insides[owners]) * margin < 0).any(axis=1)
    rows, scores, joined = [], [], []
    for group in _groups(found, owners, views):
        best, pieces = group[0], [row for row in group if owners[row] < len(tiles)]
        if len(group) == 1:
            if is_cut[best] and _holds(insides[:-1], found.boxes[best : best + 1]).any():
                continue  # a scrap, of which the neighbour had the better view and found nothing
        else:
            reach = _around(found.boxes[pieces])
            fitting = _holds(insides[owners[pieces]], reach)[0]
            is_closed = _holds(_around(insides[owners[pieces]]), reach).all()
            if not fitting.any() and (is_closed or len(pieces) == len(group)):
                joined.append(replace(_of_pieces(found[np.array(pieces)]), scores=found.scores[best : best + 1]))
                continue
            best = pieces[int(fitting.argmax())] if fitting.any() else max(group)
        rows.append(best)
        scores.append(found.scores[group[0]])
    kept = replace(found[np.array(rows, int)], scores=np.array(scores, found.scores.dtype))
    objects = Instances.concatenate([kept, *joined])
    cut_in = np.append(np.where(is_cut, owners, -1)[rows], [-1] * len(joined))
    objects = objects[~_misnamed_pieces(objects, cut_in, views, insides)]
    return objects[np.argsort(-np.asarray(objects.scores), kind="stable")]


def _misnamed_pieces(objects: Instances, cut_in: Array, views: Array, insides: Array) -> Array:
    """From a piece alone, a tile may take an object for another class. `cut_in` is each piece's tile, or -1."""
    misnamed = np.zeros(len(objects), bool)
    for tile in np.unique(cut_in[cut_in >= 0]).astype(int):
        seen = objects.boxes.clip(np.tile(views[tile, :2], 2), np.tile(views[tile, 2:], 2))
        larger = (area(seen) > 0) & (cut_in < 0) & ~_holds(insides[tile : tile + 1], objects.boxes)[:, 0]
        pieces = cut_in == tile
        common = intersection(seen[pieces], seen[larger])
        fits = common > _SAME_PIECE * (area(seen[pieces])[:, None] + area(seen[larger]) - common)
        misnamed[pieces] = (fits & (objects.classes[pieces, None] != objects.classes[larger])).any(axis=1)
    return misnamed


def _holds(windows: Array, boxes: Array) -> Array:
    """Boxes × windows."""
    return np.minimum(boxes[:, None, :2] - windows[:, :2], windows[:, 2:] - boxes[:, None, 2:]).min(axis=2) >= 0


def _around(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])[None]


def _groups(found: Instances, owners: Array, views: Array) -> list[list[int]]:
    """The rows of each object, best first. The surest pairs are joined first."""
    scores = np.asarray(found.scores)
    rows = np.split(np.arange(len(found)), np.searchsorted(owners, np.arange(1, len(views))))
    pairs: list[tuple[float, int, int]] = []
    for first, second in np.argwhere(np.triu(intersection(views, views) > 0, 1)):
        shared = np.concatenate([np.maximum(*views[[first, second], :2]), np.minimum(*views[[first, second], 2:])])
        ones, others, agreement = _agreeing(found, rows[first], rows[second], shared)
        pairs += zip(
            (-agreement * np.minimum(scores[ones], scores[others])).tolist(),
            ones.tolist(),
            others.tolist(),
            strict=True,
        )
    groups = [{view: row} for row, view in enumerate(owners.tolist())]
    for _, one, other in sorted(pairs):
        if groups[one].keys().isdisjoint(groups[other]):
            both = groups[one] | groups[other]
            for row in both.values():
                groups[row] = both
    return [sorted(group.values(), key=lambda row: -scores[row]) for group in {id(g): g for g in groups}.values()]


def _agreeing(found: Instances, ones: Array, others: Array, shared: Array) -> tuple[Array, Array, Array]:
    """The pairs of one class that overlap well inside the shared window, and that overlap."""

    def inside(rows: Array) -> tuple[Array, Array]:
        boxes = found.boxes[rows].clip(np.tile(shared[:2], 2), np.tile(shared[2:], 2))
        return rows[area(boxes) > 0], boxes[area(boxes) > 0]

    (ones, first), (others, second) = inside(ones), inside(others)
    common = intersection(first, second)
    overlaps = (
        common / (area(first)[:, None] + area(second) - common) * (found.classes[ones, None] == found.classes[others])
    )
    # Rotated boxes that agree have upright ones that agree somewhat.
    rows, columns = np.nonzero(overlaps > _AGREEMENT / (1 if found.rotated is None else 2))
    ones, others, overlaps = ones[rows], others[columns], overlaps[rows, columns]
    if found.rotated is not None:
        first, second = (found.rotated[side].astype(np.float64) for side in (ones, others))
        window = np.tile([*to_centre_size(shared[None])[0], 0], (len(first), 1))
        one, other = (rotated.paired_intersection(side, window) for side in (first, second))
        common = np.minimum(rotated.paired_intersection(first, second), np.minimum(one, other))
        overlaps = common / np.maximum(one + other - common, 1e-9)
    agree = overlaps > _AGREEMENT
    return ones[agree], others[agree], overlaps[agree]


def _of_pieces(pieces: Instances) -> Instances:
    """One object, from the best piece and what the others add."""
    one = replace(pieces[:1], boxes=_around(pieces.boxes))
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
