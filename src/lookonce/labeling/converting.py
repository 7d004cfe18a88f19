"""`convert`: reads datasets, changes their classes and splits, and writes a new one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.datasets.class_names import class_numbers, numbers_of
from lookonce.datasets.dataset import ANY_TASK, Dataset, Sample
from lookonce.datasets.formats import writer_named
from lookonce.datasets.holdout import hold_out
from lookonce.datasets.joining import with_classes
from lookonce.datasets.parsing.folders import SINGLE_SPLIT, in_split_order
from lookonce.datasets.reading import read_dataset
from lookonce.datasets.writing import require_new_folder, write_dataset
from lookonce.errors import DataError, UsageError
from lookonce.options.keywords import function_keywords_of
from lookonce.options.labeling import ConvertOptions
from lookonce.support.console import format_table, notice, plural, print_result, verbosity, warn
from lookonce.support.files import parts_of
from lookonce.support.threads import without_collections

# The columns beyond boxes that each task's labels have.
_SHAPES = {"detect": (), "segment": ("polygons", "masks"), "pose": ("keypoints",), "obb": ("rotated",)}


@function_keywords_of(ConvertOptions)
def convert(**given: Any) -> Path:
    """Write a dataset, or several joined, into a new folder in another format. The old ones stay as they are.

    Returns:
        The new dataset's folder.

    Raises:
        UsageError: An option is unknown or invalid, or `out` holds something.
        DataError: A dataset cannot be read.

    Example:
        >>> lookonce.convert(data="old,corrected.zip", format="yolo", out="new", rename={"kitten": "cat"})
    """
    options = ConvertOptions.parse(given)
    target, folder = writer_named(options.format), Path(options.out or "").expanduser()
    require_new_folder(folder, parts_of(options.data) if options.data else [])
    with verbosity(options.verbose), without_collections():
        dataset = read_dataset(
            options.data,
            options.task or ANY_TASK,
            backgrounds=options.backgrounds,
            unreviewed="accept" if options.reviewed else "keep",
        )
        dataset.findings.enforce(dataset.source)
        if not options.task:
            _mention_unread_keypoints(dataset)
        dataset = _with_splits(_with_new_classes(_for_task(dataset, options), options), options)
        write_dataset(dataset, target, folder)
    if options.verbose:
        print_result(
            f"{summary_of(dataset)}\n\nWrote {plural(len(dataset.names), 'class')} as {target.name} to {folder}"
        )
    return folder


def summary_of(dataset: Dataset) -> str:
    """Tabulate each split's images and objects."""
    rows = [
        (
            split,
            len(samples),
            sum(int((~sample.objects.is_crowd).sum()) for sample in samples),
            sum(sample.unreviewed for sample in samples),
        )
        for split, samples in dataset.splits.items()
    ]
    columns = 4 if any(row[3] for row in rows) else 3
    return format_table(("split", "images", "objects", "unreviewed images")[:columns], [row[:columns] for row in rows])


def _mention_unread_keypoints(dataset: Dataset) -> None:
    """COCO keeps keypoints in a second file, with annotations of their own."""
    for file in {Path(sample.label_file) for samples in dataset.splits.values() for sample in samples[:1]}:
        if (other := file.with_name(file.name.replace("instances_", "person_keypoints_"))) != file and other.exists():
            warn(f"{other} is not read. For its keypoints, convert again with task=pose.")


def _for_task(dataset: Dataset, options: ConvertOptions) -> Dataset:
    """Drop the shapes of other tasks."""
    all_shapes = {name for names in _SHAPES.values() for name in names}
    dropped: dict[str, Any] = dict.fromkeys(all_shapes - set(_SHAPES[options.task]) if options.task else ())

    def changed(sample: Sample) -> Sample:
        return replace(sample, objects=replace(sample.objects, **dropped))

    if not dropped:
        return dataset
    splits = {split: list(map(changed, samples)) for split, samples in dataset.splits.items()}
    return replace(dataset, splits=splits, keypoints=None if "keypoints" in dropped else dataset.keypoints)


def _with_new_classes(dataset: Dataset, options: ConvertOptions) -> Dataset:
    old = dataset.names
    kept = set(range(len(old)) if options.classes is None else class_numbers(options.classes, old))
    kept -= set(() if options.drop is None else class_numbers(options.drop, old, "drop"))
    if not kept:
        raise UsageError("classes and drop leave no class. Keep at least one.")
    new = list(old)
    for written, name in (options.rename or {}).items():
        if not name.strip():
            raise UsageError(f"rename gives '{written}' no name. To leave it out, use drop.")
        for number in numbers_of(written, old) or class_numbers([written], old, "rename"):
            new[number] = name.strip()
    names = tuple(dict.fromkeys(new[number] for number in sorted(kept)))
    if names == old:
        return dataset
    numbers = np.array([names.index(new[number]) if number in kept else -1 for number in range(len(old))])
    splits = {split: [with_classes(sample, numbers) for sample in samples] for split, samples in dataset.splits.items()}
    before, after = (
        sum(len(sample.objects) for samples in own.values() for sample in samples) for own in (dataset.splits, splits)
    )
    if after < before:
        notice(f"Left out {plural(before - after, 'label')} of the other classes. Their images stay.")
    return replace(dataset, names=names, splits=splits)


def _with_splits(dataset: Dataset, options: ConvertOptions) -> Dataset:
    """Make the splits that are asked for and missing, by the rule that training holds images out by."""
    splits = dict(dataset.splits)
    for missing in (split for split in ("test", "val") if split in (options.splits or ()) and split not in splits):
        pool = splits.pop("train" if "train" in splits else SINGLE_SPLIT, [])
        if len(pool) < 2:
            raise DataError(f"{dataset.source} has too few training images to make a {missing} split of.")
        # With the same seed, the second draw would find none of the groups that it wants.
        made = hold_out(pool, options.seed + (missing == "test"))
        splits |= {"train": made.train, missing: made.val}
        notice(f"{missing} is {len(made.val)} of the {len(pool)} training images, {made.method}.")
    return replace(dataset, splits=in_split_order(splits))
