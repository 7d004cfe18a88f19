"""KITTI: a text file for each image, whose rows are a name, three numbers, a box in pixels, and seven numbers in 3D."""

import os
import re

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, Layout
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.folders import DatasetFolder, group_by_split
from lookonce.datasets.parsing.per_image import PerImageFormat, labelled_splits
from lookonce.datasets.parsing.values import finite_numbers, parsing_row
from lookonce.support.documents import read_text

_ROW = re.compile(r"^[ \t]*[^\W\d][^\s:]*([ \t]+-?[\d.]+){14,15}[ \t\r]*$", re.MULTILINE)
_OTHER_FOLDERS = re.compile(r"calib|planes|image_3|prev_[23]")  # whose files have the names of the left camera's


class Kitti(PerImageFormat):
    name = "KITTI"
    suffix = ".txt"

    def recognises(self, text: str) -> bool:
        return _ROW.search(text) is not None

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        images, files = (
            [path for path in paths if not _OTHER_FOLDERS.fullmatch(path.split(os.sep)[-2])]
            for paths in (folder.images, folder.label_files(self.suffix))
        )
        splits = labelled_splits(group_by_split(images, folder.root, findings), files, findings)
        return self.read_splits(folder.root, images, splits, files, findings)

    def parse(self, file: str, findings: Findings) -> Annotation:
        labels = []
        for number, row in enumerate(read_text(file).splitlines(), start=1):
            if words := row.split():
                place = f"{file}:{number}"
                with parsing_row(findings, place, row, "name truncation occlusion angle x1 y1 x2 y2, and 7 numbers"):
                    if len(numbers := finite_numbers(words[1:])) not in (14, 15):  # the last may be a score
                        raise ValueError
                    x1, y1, x2, y2 = numbers[3:7]
                    labels.append(Label(place, words[0], (x1, y1, x2, y2), crowd=words[0].lower() == "dontcare"))
        return Annotation(labels)
