"""The rows of a YOLO label file: boxes, polygons and poses, in fractions of the image."""

import math

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box

# Beyond this, a number cannot be a fraction that has slipped over the edge.
_LARGEST_FRACTION = 2.0
_FORMS = "A row is `class cx cy w h`, or `class x1 y1 x2 y2 x3 y3 ...` for a polygon, separated by spaces."
TRACKER_COLUMNS = ("rows end in two extra columns, a score and a track id", "Remove the last two numbers of each.")


def parse_rows(text: str, file: str, keypoint_shape: tuple[int, int] | None, findings: Findings) -> list[Label]:
    """Parse a label file's text, and report each bad row. `keypoint_shape` is the data.yaml's `kpt_shape`."""
    labels = []
    for number, line in enumerate(text.splitlines(), start=1):
        if words := line.partition("#")[0].replace(",", ".").split():
            place = f"{file}:{number}"
            try:
                labels.append(_parse_row(words, place, keypoint_shape))
            except _BadRowError as error:
                cause, remedy = error.args
                findings.add("error", cause, f"{place}: {line.strip()[:60]!r}", remedy, "row")
    return labels


class _BadRowError(Exception):
    """A row that cannot be read. The arguments are the cause and the remedy."""


def _parse_row(words: list[str], place: str, keypoint_shape: tuple[int, int] | None) -> Label:
    try:
        category, *values = map(float, words)
    except ValueError:
        raise _BadRowError("a row holds something other than numbers", f"{_FORMS} The class is its number.") from None
    if not math.isfinite(category + sum(values)):
        raise _BadRowError("a row holds a number that is not finite", "Label the object again, or remove the row.")
    if category < 0 or not category.is_integer():
        raise _BadRowError("a class id is not a whole number from 0", f"{_FORMS} The class comes first.")

    keypoints: list[float] = []
    if keypoint_shape is not None and len(values) != 4:
        keypoints = _keypoints(values[4:], keypoint_shape)
        values = values[:4]
    elif len(values) != 4 and (len(values) < 6 or len(values) % 2):
        if len(values) == 5:
            hint = "A sixth number is a saved prediction's score or track id: remove it."
        else:
            hint = "For keypoints, set kpt_shape in data.yaml."
        raise _BadRowError("a row is neither a box nor a polygon", f"{_FORMS} {hint}")
    if len(values) > 4 and values[-1] > _LARGEST_FRACTION and values[-1].is_integer() and max(values[:-1]) <= 1:
        raise _BadRowError(*TRACKER_COLUMNS)
    if max(values + keypoints[::3] + keypoints[1::3]) > _LARGEST_FRACTION:
        remedy = "Divide x and width by the image's width, and y and height by its height."
        raise _BadRowError("coordinates are in pixels, where fractions from 0 to 1 belong", remedy)

    if len(values) > 4:
        if len(values) % 3 == 1 and 2 in values[6::3] and set(values[6::3]) <= {0, 1, 2}:
            raise _BadRowError("a row looks like a box with keypoints", "Set kpt_shape in data.yaml.")
        return Label(place, int(category), enclosing_box(values), [values])
    x, y, width, height = values
    return Label(place, int(category), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), (), keypoints)


def _keypoints(values: list[float], shape: tuple[int, int]) -> list[float]:
    """Return x, y and visibility of each keypoint. Without a visibility, negative coordinates mean unlabelled."""
    count, dimensions = shape
    if len(values) != count * dimensions:
        cause = f"a row lacks the {5 + count * dimensions} numbers that kpt_shape [{count}, {dimensions}] asks for"
        raise _BadRowError(cause, "Correct kpt_shape or the row: a class, a box, and then every keypoint.")
    if dimensions == 3:
        return values
    keypoints = []
    for x, y in zip(values[::2], values[1::2], strict=True):
        keypoints += [x, y, 2 if min(x, y) >= 0 else 0]
    return keypoints
