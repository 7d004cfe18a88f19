"""VisDrone's detection sets: a text file for each image, whose rows are eight whole numbers between commas."""

import re
from collections import defaultdict

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, Layout
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.folders import DatasetFolder, group_by_split, in_split_order
from lookonce.datasets.parsing.per_image import PerImageFormat, labelled_splits
from lookonce.datasets.parsing.values import finite_numbers, parsing_row
from lookonce.support.documents import read_text

# Categories 1 to 10. Category 0 is a region to ignore, and 11 is "others", which the benchmark does not score.
_CLASSES = tuple("pedestrian people bicycle car van truck tricycle awning-tricycle bus motor".split())
_ROW = re.compile(r"^[ \t]*-?\d+(, ?-?\d+){3}, ?[01], ?(\d|1[01])(, ?-?\d){2},?[ \t\r]*$", re.MULTILINE)
_SPLIT_FOLDER = re.compile(r"-DET-(train|val|test)", re.IGNORECASE)


class VisDrone(PerImageFormat):
    name = "VisDrone"
    suffix = ".txt"

    def recognises(self, text: str) -> bool:
        return _ROW.search(text) is not None

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        named = defaultdict(list)
        for image in folder.images:
            match = _SPLIT_FOLDER.search(image, len(str(folder.root)))
            named[match and match[1].lower()].append(image)
        splits = group_by_split(folder.images, folder.root, findings) if None in named else in_split_order(named)
        files = folder.label_files(self.suffix)
        return self.read_splits(folder.root, folder.images, labelled_splits(splits, files, findings), files, findings)

    def parse(self, file: str, findings: Findings) -> Annotation:
        labels = []
        for number, row in enumerate(read_text(file).splitlines(), start=1):
            if row.strip():
                place = f"{file}:{number}"
                with parsing_row(findings, place, row, "left,top,width,height,score,category,truncation,occlusion"):
                    x, y, width, height, counts, category, _, _ = finite_numbers(row.strip().rstrip(",").split(","))
                    if counts not in (0, 1) or category not in range(12):
                        raise ValueError
                    is_ignored = not counts or category in (0, 11)
                    name = "" if is_ignored else _CLASSES[int(category) - 1]
                    labels.append(Label(place, name, (x, y, x + width, y + height), crowd=is_ignored))
        return Annotation(labels, classes=_CLASSES)
