"""What Pascal VOC, LabelMe and DOTA share: a label file for each image, whose classes are names."""

import math
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.folders import natural_order, split_of, stem_of
from lookonce.datasets.layout import Entry, Label, Layout, already_read
from lookonce.geometry.types import Shape
from lookonce.support.documents import DocumentError

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


@dataclass
class Annotation:
    labels: list[Label]
    stated_shape: Shape | None = None


def finite_numbers(values: Any) -> list[float]:
    """Raises one of MALFORMED for anything else."""
    numbers = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    if isinstance(values, str) or not all(abs(number) < 1e9 and math.isfinite(number) for number in numbers):
        raise ValueError("a number is out of range")
    return numbers


def stated_shape(height: Any, width: Any) -> Shape | None:
    """Labelling tools write 0, or nothing, where they could not tell."""
    try:
        rows, columns = map(round, finite_numbers([height, width]))
    except MALFORMED:
        return None
    return (rows, columns) if min(rows, columns) > 0 else None


def read_layout(
    format_name: str,
    root: Path,
    images: list[str],
    splits: dict[str, list[str]],
    label_files: list[str],
    parse: Callable[[str, Findings], Annotation],
    findings: Findings,
) -> Layout:
    """Every split is parsed, since class numbers come from all the names there are, in alphabetical order."""
    by_stem = defaultdict(list)
    for file in label_files:
        by_stem[stem_of(file)].append(file)
    paired = {image: _nearest(image, by_stem.get(stem_of(image), []), root) for image in images}
    strays = sorted(set(label_files) - set(paired.values()))
    suffix = os.path.splitext(label_files[0])[1]

    contents, names = {}, set()
    for split, members in splits.items():
        entries = []
        for image in members:
            if (label_file := paired[image]) is None:
                entries.append(Entry(image, None, f"{stem_of(image)}{suffix}"))
                continue
            try:
                annotation = parse(label_file, findings.about(split))
            except DocumentError as error:
                findings.about(split).unreadable(error)
                continue
            entries.append(Entry(image, annotation.labels, label_file, annotation.stated_shape))
            names |= {str(label.category) for label in annotation.labels}
        contents[split] = already_read(entries, [file for file in strays if split_of(file, root) in (split, None)])
    return Layout(format_name, sorted(names, key=natural_order), contents)


def _nearest(image: str, candidates: list[str], root: Path) -> str | None:
    """Names may repeat across folders: `train/1.xml` is not the label of `val/1.jpg`, nor `a/1.xml` of `b/1.jpg`."""
    split, folders = split_of(image, root), set(image.split(os.sep)[:-1])
    candidates = [file for file in candidates if None in (split, split_of(file, root)) or split_of(file, root) == split]
    return min(candidates, key=lambda file: len(folders ^ set(file.split(os.sep)[:-1])), default=None)
