"""DOTA: a text file for each image, whose rows are four corners in pixels, a class name and a difficulty."""

import re

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.named_labels import MALFORMED, Annotation, finite_numbers
from lookonce.support.documents import read_text

_HEADERS = ("imagesource:", "gsd:", "acquisition dates:")
_ROW = re.compile(r"^[ \t]*(?:[-\d.,]+[ \t]+){8}[^\W\d]", re.MULTILINE)


def is_dota(text: str) -> bool:
    return text.startswith(_HEADERS) or _ROW.search(text) is not None


def parse(file: str, findings: Findings) -> Annotation:
    labels = []
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if not (words := line.split()) or line.strip().lower().startswith(_HEADERS):
            continue
        difficulty = words.pop() if len(words) > 9 and words[-1].isdigit() else "0"
        try:
            corners, name = finite_numbers(words[:8]), " ".join([words[8], *words[9:]])
            box, difficult = enclosing_box(corners), difficulty != "0"
            labels.append(Label(f"{file}:{number}", name, box, [corners], rotated=True, difficult=difficult))
        except MALFORMED:
            place, remedy = f"{file}:{number}: {line[:60]!r}", "A row is `x1 y1 x2 y2 x3 y3 x4 y4 name difficulty`."
            findings.add("error", "a row is not a rotated box with a name", place, remedy, "row")
    return Annotation(labels)
