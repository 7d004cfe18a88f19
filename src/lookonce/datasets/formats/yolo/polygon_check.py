"""Telling YOLO polygons from boxes with extra columns. A split's rows are judged together: one may be either."""

import numpy as np

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.rows import TRACKER_COLUMNS
from lookonce.datasets.layout import Label
from lookonce.geometry.types import Array

ROWS_TO_JUDGE = 200
_MARGIN = 0.02  # how far a box may leave its image, or a keypoint its box, as a share of the image
_LEAST_FITTING = 0.75  # of the rows; real polygons, spread over their images, fit by chance in about a third
_LEAST_TANGLED = 0.1


def check_outlines(labels: list[Label], findings: Findings) -> None:
    """Report an error if the rows, which were read as polygons, are a tracker's output or poses."""
    lengths = {len(label.polygons[0]) if label.polygons else 0 for label in labels}
    if len(lengths) != 1 or 0 in lengths:
        return
    rows = np.array([label.polygons[0] for label in labels])
    if rows.shape[1] == 6 and (rows[:, 5] % 1 == 0).all() and _fitting_share(rows[:, :4], 2) >= _LEAST_FITTING:
        cause, remedy = TRACKER_COLUMNS
        findings.add("error", cause, labels[0].place, remedy, "row")
    elif shapes := _keypoint_shapes(rows):
        remedy = f"Add `kpt_shape: {'` or `kpt_shape: '.join(map(str, shapes))}` to data.yaml."
        findings.add("error", "the rows look like boxes with keypoints, not like polygons", labels[0].place, remedy)


def _keypoint_shapes(rows: Array) -> list[list[int]]:
    """Return each `kpt_shape` that explains the rows, unless they are also sound polygons."""
    extra = rows.shape[1] - 4
    fitting = [size for size in (2, 3) if extra % size == 0 and _fitting_share(rows, size) >= _LEAST_FITTING]
    # A triangle cannot cross itself, and no dataset outlines every object with one.
    if fitting and (extra == 2 or np.mean([_crosses_itself(row.reshape(-1, 2)) for row in rows]) >= _LEAST_TANGLED):
        return [[extra // size, size] for size in fitting]
    return []


def _fitting_share(rows: Array, dimensions: int) -> float:
    """Return the share of rows that read as a box inside the image, with most of its labelled keypoints in it."""
    centres, reaches = rows[:, :2], rows[:, 2:4] / 2
    in_image = (np.abs(centres - 0.5) + reaches <= 0.5 + _MARGIN).all(axis=1)
    points = rows[:, 4:].reshape(len(rows), -1, dimensions)[..., :2]
    outside = (np.abs(points - centres[:, None]) > reaches[:, None] + _MARGIN).any(axis=2)
    labelled = (points > 0).any(axis=2)
    in_box = (outside & labelled).sum(axis=1) <= labelled.sum(axis=1) // 5
    return float(np.mean(in_image & in_box))


def _crosses_itself(outline: Array) -> bool:
    """Whether two edges of a closed P × 2 outline cross or touch, other than at the corner that they share."""
    starts = outline[(outline != np.roll(outline, -1, axis=0)).any(axis=1)]
    edges = np.roll(starts, -1, axis=0) - starts
    offsets = starts - starts[:, None]
    sides = edges[:, None, 0] * offsets[..., 1] - edges[:, None, 1] * offsets[..., 0]  # edges × corners
    following = np.roll(sides, -1, axis=1)
    collinear = np.isclose(sides, 0) & np.isclose(following, 0)
    straddles = (sides * following <= 1e-18) & ~collinear  # edges × edges: the second meets the line of the first
    meeting = np.triu(straddles & straddles.T, k=2)
    meeting[:1, -1:] = False
    return bool(meeting.any())
