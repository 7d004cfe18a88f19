"""Naming label formats that cannot be read. This is tried only after every registered format has declined."""

import os
import re
from contextlib import suppress

from lookonce.datasets.formats import export_advice
from lookonce.datasets.parsing.folders import stem_of
from lookonce.datasets.parsing.format import SNIFFED_FILES
from lookonce.support.documents import DocumentError, read_text

_SNIFFED_CHARACTERS = 4096
# By suffix: the pattern of a file's start, and what it shows.
_SIGNATURES = {
    ".csv": [(r"\A.*(x_?min|bbox|\bx1\b|x_?cent|region_shape)|\.[a-z]+([,;][\d.]+){4}", "a CSV table of boxes")],
    ".xml": [(r"<annotations[\s>]", "CVAT's XML")],
    ".txt": [
        (r"\A\s*[a-z_]+( +-?[\d.]+){14}", "KITTI's rows"),
        (r"\A\s*\d+(,-?\d+){7}", "VisDrone's rows"),
    ],
}
_YOLO_ROW = r"\A\s*\d+([ \t]+[01]?\.\d+){4}"


def refuse_unsupported_labels(files: list[str], images: list[str]) -> None:
    """Raise a DocumentError that names the format, if some of the files are such labels."""
    stems = set(map(stem_of, images))
    image_folders = set(map(os.path.dirname, images))
    candidates = [file for file in files if not file.lower().endswith(".txt") or stem_of(file) in stems]
    for suffix, signatures in _SIGNATURES.items():
        of_suffix = [file for file in candidates if file.lower().endswith(suffix)]
        for pattern, description in signatures:
            if file := _first_match(of_suffix, pattern):
                cause = f"the labels are {description}, which lookonce does not read"
                raise DocumentError(file, cause, export_advice())

    texts = [file for file in candidates if file.lower().endswith(".txt")]
    elsewhere = [file for file in texts if os.path.dirname(file) not in image_folders]
    misplaced = [file for file in elsewhere if "labels" not in file.lower().split(os.sep)]
    if file := _first_match(misplaced, _YOLO_ROW):
        cause = f"the labels are YOLO rows, but in the folder `{os.path.basename(os.path.dirname(file))}`"
        raise DocumentError(file, cause, "Put them beside the images, or in a `labels` folder that mirrors `images`.")


def _first_match(files: list[str], pattern: str) -> str | None:
    for file in files[:SNIFFED_FILES]:
        with suppress(DocumentError):
            if re.search(pattern, read_text(file)[:_SNIFFED_CHARACTERS], re.IGNORECASE):
                return file
    return None
