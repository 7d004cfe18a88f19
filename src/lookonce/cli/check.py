"""`lookonce check`: what a dataset holds, and all that is wrong with it."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lookonce.datasets.coverage import report_untrained_classes
from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.inspection import inspect_images
from lookonce.datasets.reading import read_dataset
from lookonce.datasets.sizes import TINY, short_sides, tiny_objects
from lookonce.geometry.instances import Instances
from lookonce.media.loaded import LoadedImage
from lookonce.media.output import write_image
from lookonce.options.modes import CheckOptions
from lookonce.results.contact_sheet import contact_sheet
from lookonce.support.console import format_table, plural
from lookonce.support.files import locked, new_run_folder, write_whole

_SHEET_IMAGES = 24
_SIZE_EDGES = (TINY, 16, 32, 96)


def check(options: CheckOptions) -> int:
    """Print a report on a dataset, save it with a contact sheet, and return the exit status: 1 if it has errors."""
    dataset = read_dataset(options.data, options.task, backgrounds=options.backgrounds)
    broken = inspect_images(dataset, visible=options.verbose)
    if (train := dataset.splits.get("train")) and not dataset.findings.about("train").has_errors:
        for split, samples in dataset.splits.items():
            report_untrained_classes(dataset.names, train, samples, dataset.findings.about(split))
    sections = [
        f"{dataset.source}\nFormat: {dataset.format}. Checked for the {dataset.task} task.",
        _split_table(dataset),
        _class_table(dataset),
    ]
    if dataset.task != "classify":
        sections.append(_size_table(dataset, options.imgsz))

    folder = new_run_folder(options.project, options.name, options.exist_ok, task=dataset.task, mode="check")
    report = "\n\n".join([*sections, dataset.findings.describe(None)]) + "\n"
    saved = f"Every place is listed in {folder / 'check.txt'}"
    skeleton = dataset.keypoints.skeleton if dataset.keypoints else None
    with locked(folder):
        write_whole(folder / "check.txt", report.encode(errors="backslashreplace"))
        if entries := list(_sheet_entries(dataset, broken)):
            write_image(folder / "labels.jpg", contact_sheet(entries, dict(enumerate(dataset.names)), skeleton))
            saved += f"\nLook at the labels in {folder / 'labels.jpg'}"

    errors = len(dataset.findings.of_level("error"))
    warnings = len(dataset.findings.of_level("warning"))
    summary = f"{plural(errors, 'error')}, {plural(warnings, 'warning')}.\n{saved}"
    home = dataset.source if dataset.source.is_dir() else dataset.source.parent
    findings = dataset.findings.describe(3).replace(f"{home}{os.sep}", "")
    print("\n\n".join(filter(None, [*sections, findings, summary])))
    return 1 if errors else 0


def _objects(sample: Sample) -> Instances:
    """Return an image's labels without its crowd and ignore regions."""
    objects = sample.objects
    return objects if objects.crowd is None else objects[~objects.crowd]


def _split_table(dataset: Dataset) -> str:
    rows = []
    for split, samples in dataset.splits.items():
        counts = [len(_objects(sample)) for sample in samples]
        rows.append((split, len(counts), counts.count(0), sum(counts), max(counts, default=0)))
    return format_table(("split", "images", "without objects", "objects", "most in an image"), rows)


def _class_table(dataset: Dataset) -> str:
    counts = []
    for samples in dataset.splits.values():
        counts.append(Counter(number for sample in samples for number in _objects(sample).classes.tolist()))
    rows = [(number, name, *(count[number] for count in counts)) for number, name in enumerate(dataset.names)]
    return format_table(("id", "class", *dataset.splits), rows, left=2)


def _size_table(dataset: Dataset, size: int) -> str:
    rows = []
    for split, samples in dataset.splits.items():
        sides = short_sides(samples, size)
        counts = np.bincount(np.digitize(sides, _SIZE_EDGES), minlength=len(_SIZE_EDGES) + 1)
        rows.append((split, *counts, f"{np.median(sides):.0f}" if len(sides) else "-"))
    bands = [f"{low}-{high}" for low, high in pairwise(_SIZE_EDGES)]
    table = format_table(("split", f"under {_SIZE_EDGES[0]}", *bands, f"over {_SIZE_EDGES[-1]}", "median"), rows)
    tiny = tiny_objects([sample for samples in dataset.splits.values() for sample in samples], size)
    advice = f"\n{tiny[0]:.0%} are too small to find reliably. {tiny[1]}" if tiny else ""
    return f"Objects by their shorter side, in pixels at imgsz={size}:\n{table}{advice}"


def _sheet_entries(dataset: Dataset, broken: set[str]) -> Iterator[tuple[str, LoadedImage, Instances]]:
    """Yield the contact sheet's caption, image and labels, for images spread evenly over each split."""
    for split, samples in dataset.splits.items():
        readable = [sample for sample in samples if sample.path not in broken]
        shown = [sample for sample in readable if len(sample.objects)] or readable
        count = min(_SHEET_IMAGES // len(dataset.splits), len(shown))
        for index in range(count):
            sample = shown[index * len(shown) // count]
            yield f"{split}: {os.path.basename(sample.path)}", sample.read(), _objects(sample)
