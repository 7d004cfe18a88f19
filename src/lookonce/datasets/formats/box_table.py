"""CSV files with a row for each box: TensorFlow's and Kaggle's columns by their titles, and RetinaNet's without any."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import NAMELESS_CLASS, Annotation
from lookonce.datasets.parsing.folders import split_named
from lookonce.datasets.parsing.image_lookup import ImageLookup
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.values import MALFORMED, class_name, finite_numbers, parsing_row, stated_shape
from lookonce.geometry.types import Shape
from lookonce.media.images import is_image_name, read_header
from lookonce.support.documents import DocumentError, read_table

Box = tuple[float, float, float, float]


class _Reading(NamedTuple):
    meaning: str
    titles: str  # that leave no doubt
    corners: Callable[..., Box]


_CORNERS = _Reading("two corners", "xyxy", lambda x1, y1, x2, y2: (x1, y1, x2, y2))
_CORNER_SIZE = _Reading("a top left corner and a size", "xywh", lambda x, y, w, h: (x, y, x + w, y + h))
_CENTRE_SIZE = _Reading(
    "a centre and a size", "cxcywh", lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
)
_QUADRILATERAL = _Reading("four corners", "", lambda *outline: enclosing_box(outline))

# Titles are compared in lower case and without punctuation. The first of these that fits counts.
_IMAGE = (
    "filename imagename imagepath imagefile filepath image img imgname imgpath file path imageid imgid patientid id"
)
_CLASS = "classname labelname categoryname class label category species name classid categoryid labels"
_LEFT, _TOP, _WIDTH, _HEIGHT = "xmin|minx|x1|left|xtl", "ymin|miny|y1|top|ytl", "w|width", "h|height"
_GEOMETRIES = (
    (tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy"), [_QUADRILATERAL]),
    ((_LEFT, _TOP, "xmax|maxx|x2|right|xbr", "ymax|maxy|y2|bottom|ybr"), [_CORNERS]),
    ((_LEFT, _TOP, _WIDTH, _HEIGHT), [_CORNER_SIZE]),
    (("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", _WIDTH, _HEIGHT), [_CENTRE_SIZE]),
    (("x", "y", _WIDTH, _HEIGHT), [_CORNER_SIZE, _CENTRE_SIZE]),
    *(((reading.titles,), [reading]) for reading in (_CORNERS, _CORNER_SIZE, _CENTRE_SIZE)),
    (("b?box(es)?|boundingbox",), [_CORNER_SIZE, _CORNERS, _CENTRE_SIZE]),
)
_RETINANET_TITLES = ["filename", "xmin", "ymin", "xmax", "ymax", "class"]
_CLASS_FIRST_TITLES = ["filename", "class", "xmin", "ymin", "xmax", "ymax"]
_UNTITLED_ROW = re.compile(r"\.[A-Za-z]{3,4}([,;\t][^,;\t]*)?([,;\t] ?-?[\d.]*){4}")
_ROWS_LOOKED_AT = 20
_LARGEST_FRACTION = 1.5
_OVERHANG = 0.02  # of the image: a reading under which boxes reach further out is not the right one


class _Columns(NamedTuple):
    image: int
    name: int | None
    box: list[int]
    size: list[int]  # the image's height and width, if they are there
    readings: list[_Reading]
    split: int | None


class _Row(NamedTuple):
    place: str
    image: str
    name: str
    numbers: list[float]


class BoxTable(PerSplitFormat):
    name = "CSV"
    suffix = ".csv"

    def recognises(self, text: str) -> bool:
        first = text.strip().partition("\n")[0]
        return bool(
            _UNTITLED_ROW.search(first.replace('"', "")) or _geometry(list(map(_plain, re.split(r"[,;\t]", first))))
        )

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        table = read_table(file)
        has_titles = not is_image_name(Path(table[0][1][0].strip()).name)
        titles = table.pop(0)[1] if has_titles else _untitled(file, [cells for _, cells in table])
        columns = _columns(file, titles)
        if columns.name is None:
            findings.add(
                "note", f"no column is titled `class` or `label`, so the one class is `{NAMELESS_CLASS}`", file
            )
        annotations: dict[str, Annotation] = {}
        rows = []
        for line, cells in table:
            with parsing_row(findings, f"{file}:{line}", ",".join(cells), ",".join(titles)):
                if len(cells) != len(titles) or not (image := cells[columns.image].strip()):
                    raise ValueError
                stated = stated_shape(*(cells[index] for index in columns.size)) if columns.size else None
                split = None if columns.split is None else split_named(cells[columns.split].strip())
                annotations.setdefault(image, Annotation(stated_shape=stated, split=split))
                if numbers := _numbers([cells[index] for index in columns.box]):
                    name = NAMELESS_CLASS if columns.name is None else class_name(cells[columns.name])
                    rows.append(_Row(f"{file}:{line}", image, name, numbers))

        in_fractions = all(value <= _LARGEST_FRACTION for row in rows for value in row.numbers)
        shapes = _shapes(file, annotations) if in_fractions or len(columns.readings) > 1 else {}
        if in_fractions:
            rows = [_in_pixels(row, shapes[row.image]) for row in rows if row.image in shapes]
        reading = _reading(file, [titles[index] for index in columns.box], columns.readings, rows, shapes, findings)
        if reading is _CORNER_SIZE and rows and _sizes_are_the_images(file, rows):
            sizes = ",".join(titles[index] for index in columns.box[2:])
            cause = f"it is in doubt whether `{sizes}` is the box's size or the image's"
            raise DocumentError(file, cause, "Title the box's columns xmin,ymin,xmax,ymax, or xmin,ymin,w,h.")
        for row in rows:
            outlines = [row.numbers] if reading is _QUADRILATERAL else []
            label = Label(row.place, row.name, reading.corners(*row.numbers), outlines, rotated=bool(outlines))
            annotations[row.image].labels.append(label)
        return annotations


def _untitled(file: str, rows: list[list[str]]) -> list[str]:
    """Give titles to a table that has none. Its class is the last column or the second, whichever leaves boxes."""

    def has_boxes(start: int) -> bool:
        with suppress(*MALFORMED):
            boxes = (_numbers(cells[start : start + 4]) for cells in rows)
            return all(box[0] <= box[2] and box[1] <= box[3] for box in boxes if box)
        return False

    if has_boxes(1) and has_boxes(2):
        cause = "it is in doubt whether the class is the second column or the last"
        raise DocumentError(file, cause, f"Add a first row of titles, such as `{','.join(_RETINANET_TITLES)}`.")
    return _CLASS_FIRST_TITLES if has_boxes(2) else _RETINANET_TITLES


def _sizes_are_the_images(file: str, rows: list[_Row]) -> bool:
    """Say whether each of the first boxes is as large as its image, and not all start in its corner."""
    rows = rows[:_ROWS_LOOKED_AT]
    shapes = _shapes(file, {row.image: Annotation() for row in rows})
    is_whole = all(tuple(row.numbers[:1:-1]) == shapes.get(row.image) for row in rows)
    return is_whole and any(any(row.numbers[:2]) for row in rows)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())


def _geometry(titles: list[str]) -> tuple[list[int], list[_Reading]] | None:
    """Find the columns of the box, and the ways in which they might be meant."""
    for patterns, readings in _GEOMETRIES:
        found = []
        for pattern in patterns:
            # `box_width`, and then `w`, come before `width`, which may be the image's.
            matches = [title for title in titles if re.fullmatch(f"(b?box)?({pattern})", title)]
            found += sorted(matches, key=lambda title: ("box" not in title, len(title)))[:1]
        if len(found) == len(patterns):
            return list(map(titles.index, found)), readings
    return None


def _columns(file: str, written: list[str]) -> _Columns:
    titles = list(map(_plain, written))
    image, name = (
        next((titles.index(own) for own in known.split() if own in titles), None) for known in (_IMAGE, _CLASS)
    )
    if image is None or (geometry := _geometry(titles)) is None:
        raise DocumentError(file, "it is in doubt which column names the image", "Give it the title `filename`.")
    box, readings = geometry
    split = next((index for index, title in enumerate(titles) if title in ("split", "set", "subset")), None)
    size = [
        index
        for side in ("height", "width")
        for index, title in enumerate(titles)
        if index not in box and re.fullmatch(f"(image|img)?{side}", title)
    ]
    return _Columns(image, name, box, size if len(size) == 2 else [], readings, split)


def _numbers(cells: list[str]) -> list[float]:
    """Read a box's cells, or one such as `[1, 2, 3, 4]`. Where they are empty, the image has no objects."""
    count = max(len(cells), 4)
    if len(cells) == 1:
        cells = re.findall(r"[^][(),;\s]+", cells[0])
    if all(cell.strip().lower() in ("", "nan") for cell in cells):
        return []
    if len(cells) != count:
        raise ValueError
    return finite_numbers(cells)


def _shapes(file: str, annotations: dict[str, Annotation]) -> dict[str, Shape]:
    """Read the size of each image that can be found."""
    lookup = ImageLookup(Path(file))
    paths = {image: lookup.find(image) for image in annotations}
    return {image: annotations[image].stated_shape or read_header(path).shape for image, path in paths.items() if path}


def _in_pixels(row: _Row, shape: Shape) -> _Row:
    return row._replace(numbers=[value * side for value, side in zip(row.numbers, shape[::-1] * 4, strict=False)])


def _reading(
    file: str,
    titles: list[str],
    readings: list[_Reading],
    rows: list[_Row],
    shapes: dict[str, Shape],
    findings: Findings,
) -> _Reading:
    """Choose the only reading under which every box lies in its image. If there is no such one, raise."""

    def fits(reading: _Reading, row: _Row) -> bool:
        (x1, y1, x2, y2), (height, width) = reading.corners(*row.numbers), shapes[row.image]
        return x1 <= x2 and y1 <= y2 and max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1) <= _OVERHANG

    if len(readings) == 1 or not (rows := [row for row in rows if row.image in shapes]):
        return readings[0]
    subject = f"`{','.join(titles)}`"
    if len(possible := [reading for reading in readings if all(fits(reading, row) for row in rows)]) == 1:
        findings.add("note", f"{subject} is read as {possible[0].meaning}, since only then do all boxes fit", file)
        return possible[0]
    in_doubt = possible or readings
    cause = f"it is in doubt whether {subject} is {', or '.join(reading.meaning for reading in in_doubt)}"
    if len(titles) == 1:
        raise DocumentError(file, cause, f"Title the column {' or '.join(reading.titles for reading in in_doubt)}.")
    raise DocumentError(file, cause, "Title the first two columns xmin,ymin for a corner, or cx,cy for a centre.")
