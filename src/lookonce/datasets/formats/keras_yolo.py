"""Keras-YOLO's lists: a line for each image, with its path and then `x1,y1,x2,y2,class` in pixels for each box."""

import re
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import MAX_CLASSES, Label
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.values import finite_numbers, parsing_row
from lookonce.support.documents import DocumentError, read_text

_LINE = re.compile(r"\s*(.+?\.[A-Za-z][A-Za-z0-9]{1,3})((?:\s+\S+,\S+)*)\s*")
_LINE_WITH_A_BOX = re.compile(r"\.[A-Za-z]{3,4}[ \t]+-?[\d.]+(,-?[\d.]+){3},\d+\b")


class KerasYolo(PerSplitFormat):
    name = "Keras-YOLO"
    suffix = ".txt"

    def recognises(self, text: str) -> bool:
        return _LINE_WITH_A_BOX.search(text) is not None

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        names = _class_names(Path(file).parent)
        if not names:
            remedy = "List the names in a classes.txt beside the list, one on each line."
            findings.add("note", "the classes have no names, only numbers", remedy=remedy)
        annotations: dict[str, Annotation] = {}
        for number, line in enumerate(read_text(file).splitlines(), start=1):
            if line.strip():
                place = f"{file}:{number}"
                with parsing_row(findings, place, line, "path x1,y1,x2,y2,class ..., with a class that has a name"):
                    image, boxes = _LINE.fullmatch(line).groups()  # type: ignore[union-attr]
                    labels = [_label(box, names, place) for box in boxes.split()]
                    annotations.setdefault(image, Annotation(classes=names)).labels.extend(labels)
        return annotations


def _label(written: str, names: tuple[str, ...], place: str) -> Label:
    x1, y1, x2, y2, number = finite_numbers(written.split(","))
    if not number.is_integer() or not 0 <= number < MAX_CLASSES:
        raise ValueError
    return Label(place, names[int(number)] if names else str(int(number)), (x1, y1, x2, y2))


def _class_names(folder: Path) -> tuple[str, ...]:
    """Read the file such as `_classes.txt` that lies beside the list, or in its `model_data`."""
    files = sorted([*folder.glob("*classes.txt"), *folder.glob("*.names")]) or sorted(
        folder.glob("model_data/*classes.txt")
    )
    lists = {tuple(line.strip() for line in read_text(file).strip().splitlines()) for file in files}
    if len(lists) > 1:
        raise DocumentError(files[0], f"this and {files[1].name} may both name the classes", "Keep only the right one.")
    return next(iter(lists), ())
