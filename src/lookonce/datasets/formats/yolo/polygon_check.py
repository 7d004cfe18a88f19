"""Telling YOLO polygons from boxes with extra columns. One row may be either, so a split's are checked together."""

from collections.abc import Iterable

import numpy as np

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.rows import TRACKER_COLUMNS
from lookonce.datasets.layout import Label
from lookonce.geometry.types import Array

ROWS_TO_CHECK = 200
_FEW_ROWS = 10  # fewer polygons than this may have one length, and fit a box, by chance
_MARGIN = 0.02  # how far a box may leave its image, or a keypoint its box, as a share of the image
_LEAST_FITTING = 0.75  # of the rows; real polygons, spread over their images, fit by chance in about a third
_LEAST_CROSSING = 0.1  # of the rows
_TANGLED_EDGES = 1 / 3  # of an outline's; a slip in drawing or tracing makes fewer cross
_SHORT_EDGE = 0.25  # of the diagonal of a polygon's box


def check_polygons(labels: list[Label], other_labels: Iterable[Label], task: str, findings: Findings) -> None:
    """Report a split's rows, which were read as polygons, if they are a tracker's output or poses.

    Such rows all have one length. Where there are few, that says little, so `other_labels`, the rows of the other
    splits, are read too, and the segment task accepts any that are not tangled.
    """
    lengths = {len(label.polygons[0]) if label.polygons else 0 for label in labels}
    if len(lengths) != 1 or 0 in lengths:
        return
    rows = np.array([label.polygons[0] for label in labels])
    is_tracked = _is_tracker_output(rows)
    shapes = _keypoint_shapes(rows)
    if not is_tracked and not shapes:
        return
    is_few = len(rows) < _FEW_ROWS
    if is_few and any(label.polygons and len(label.polygons[0]) not in lengths for label in other_labels):
        return

    place = labels[0].place
    if is_tracked:
        cause, remedy = TRACKER_COLUMNS
        findings.add("error", cause, place, remedy, "row")
        return
    settings = " or ".join(f"`kpt_shape: {shape}`" for shape in shapes)
    outlines = (_without_repeats(row.reshape(-1, 2)) for row in rows)
    may_be_polygons = is_few and max(map(_crossing_share, outlines)) < _TANGLED_EDGES
    if may_be_polygons and task == "segment":
        cause = "the rows are read as polygons, though they also look like boxes with keypoints"
        findings.add("warning", cause, place, f"If they are keypoints, add {settings} to data.yaml.")
    else:
        remedy = f"Add {settings} to data.yaml."
        if may_be_polygons:
            remedy += " If they are polygons, label more objects in this split, or use the segment task."
        elif is_few:
            remedy += " If they are polygons, draw them so that their edges do not cross or touch."
        findings.add("error", "the rows look like boxes with keypoints, not like polygons", place, remedy)


def _is_tracker_output(rows: Array) -> bool:
    """Return whether the rows read as a box, a score and a whole track id."""
    if rows.shape[1] != 6 or (rows[:, 5] % 1).any():
        return False
    return _fitting_share(rows[:, :4], 2) >= _LEAST_FITTING


def _keypoint_shapes(rows: Array) -> list[list[int]]:
    """Return each `kpt_shape` that explains the rows, unless they are also sound polygons."""
    extra = rows.shape[1] - 4
    fitting = [size for size in (2, 3) if extra % size == 0 and _fitting_share(rows, size) >= _LEAST_FITTING]
    if not fitting:
        return []
    outlines = [_without_repeats(row.reshape(-1, 2)) for row in rows]
    if len(rows) < _FEW_ROWS and all(map(_is_traced, outlines)):
        return []
    # A triangle cannot cross itself, and no dataset outlines every object with one.
    if extra == 2 or np.mean([_crossing_share(outline) > 0 for outline in outlines]) >= _LEAST_CROSSING:
        return [[extra // size, size] for size in fitting]
    return []


def _without_repeats(outline: Array) -> Array:
    """Drop each corner of a closed P × 2 outline that equals the next."""
    return outline[(outline != np.roll(outline, -1, axis=0)).any(axis=1)]


def _is_traced(outline: Array) -> bool:
    """Return whether a P × 2 outline moves in short steps, as one that was traced from a mask does.

    Such outlines often touch themselves at thin parts. A pose's "outline" jumps, above all to its second corner,
    which is the box's width and height.
    """
    has_unlabelled_keypoint = (outline <= 0).all(axis=1).any()
    if len(outline) < 4 or has_unlabelled_keypoint:
        return False
    diagonal = np.linalg.norm(np.ptp(outline, axis=0))
    edges = np.linalg.norm(np.roll(outline, -1, axis=0) - outline, axis=1)
    jumps_to_second_corner = edges[:2].min() > edges[2:].max()
    return bool(edges.mean() < _SHORT_EDGE * diagonal and not jumps_to_second_corner)


def _fitting_share(rows: Array, dimensions: int) -> float:
    """Return the share of rows that read as a box inside the image, with most of its labelled keypoints in it."""
    centres = rows[:, :2]
    half_sides = rows[:, 2:4] / 2
    in_image = (np.abs(centres - 0.5) + half_sides <= 0.5 + _MARGIN).all(axis=1)
    points = rows[:, 4:].reshape(len(rows), -1, dimensions)[..., :2]
    outside = (np.abs(points - centres[:, None]) > half_sides[:, None] + _MARGIN).any(axis=2)
    labelled = (points > 0).any(axis=2)
    in_box = (outside & labelled).sum(axis=1) <= labelled.sum(axis=1) // 5
    return float(np.mean(in_image & in_box))


def _crossing_share(outline: Array) -> float:
    """Return the share of a closed P × 2 outline's edges that cross or touch another that is not their neighbour."""
    if len(outline) < 4:
        return 0.0
    edges = np.roll(outline, -1, axis=0) - outline
    offsets = outline - outline[:, None]
    sides = edges[:, None, 0] * offsets[..., 1] - edges[:, None, 1] * offsets[..., 0]  # edges × corners
    following = np.roll(sides, -1, axis=1)
    collinear = np.isclose(sides, 0) & np.isclose(following, 0)
    straddles = (sides * following <= 1e-18) & ~collinear  # edges × edges: the second meets the line of the first
    meeting = np.triu(straddles & straddles.T, k=2)
    meeting[:1, -1:] = False
    return float((meeting | meeting.T).any(axis=1).mean())
