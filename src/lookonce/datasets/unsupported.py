"""Naming labels that no format has found. This is tried only after every registered format has declined."""

import os
import re

from lookonce.datasets.parsing.folders import stem_of
from lookonce.datasets.parsing.format import SNIFFED_FILES
from lookonce.support.documents import DocumentError, read_start

_CELL = re.compile(r"[^\s,;\"'/\\]+")  # or the last part of a path in one
_YOLO_ROW = r"\A\s*\d+([ \t]+[01]?\.\d+){4}"


def refuse_unsupported_labels(files: list[str], images: list[str]) -> None:
    """Raise a DocumentError if a file is a table that names the images, or has YOLO rows in an unusual folder."""
    stems = set(map(stem_of, images))
    image_folders = set(map(os.path.dirname, images))
    for table in [file for file in files if file.lower().endswith(".csv")][:SNIFFED_FILES]:
        if not set(map(os.path.basename, images)).isdisjoint(_CELL.findall(read_start(table))):
            remedy = "Its first row must be the titles, such as `filename,class,xmin,ymin,xmax,ymax`."
            raise DocumentError(
                table, "this table names the images, but it is in doubt which columns are a box", remedy
            )

    texts = [file for file in files if file.lower().endswith(".txt") and stem_of(file) in stems]
    elsewhere = [file for file in texts if os.path.dirname(file) not in image_folders]
    misplaced = [file for file in elsewhere if "labels" not in file.lower().split(os.sep)]
    if file := _first_match(misplaced, _YOLO_ROW):
        cause = f"the labels are YOLO rows, but in the folder `{os.path.basename(os.path.dirname(file))}`"
        raise DocumentError(file, cause, "Put them beside the images, or in a `labels` folder that mirrors `images`.")


def _first_match(files: list[str], pattern: str) -> str | None:
    return next((file for file in files[:SNIFFED_FILES] if re.search(pattern, read_start(file))), None)
