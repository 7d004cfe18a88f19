"""Reading the dataset that `data=` names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Literal

from lookonce.datasets.dataset import ANY_TASK, Dataset, Sample
from lookonce.datasets.findings import Findings, Level
from lookonce.datasets.formats.yolo import Yolo
from lookonce.datasets.joining import join
from lookonce.datasets.layout import Layout
from lookonce.datasets.parsing.folders import files_under
from lookonce.datasets.recognition import recognise, recognise_nearby
from lookonce.datasets.scan import scan_split
from lookonce.datasets.tutorial_sets import tutorial_set
from lookonce.datasets.unsupported import refuse_unsupported_labels
from lookonce.errors import DataError, UsageError
from lookonce.support.archives import is_zip, unpacked
from lookonce.support.documents import DocumentError
from lookonce.support.files import missing, parts_of
from lookonce.support.threads import without_collections


def read_dataset(
    data: str | os.PathLike[str] | None,
    task: str | None = "detect",
    choose: Callable[[Sequence[str]], Sequence[str]] = tuple,
    *,
    backgrounds: bool = False,
    unreviewed: Literal["guard", "keep", "accept"] = "guard",
) -> Dataset:
    """Read a dataset in any registered format.

    Args:
        data: A data.yaml, a label file such as a COCO JSON, a folder, a zip file, or a name such as "coco8.yaml".
            Several of these, between commas, are joined.
        task: What the labels must serve. With None, the format decides between detect and classify. With
            `ANY_TASK`, every shape is kept.
        choose: Given the names of all the splits, returns those to read.
        backgrounds: Accept any number of images without a label file.
        unreviewed: What to do with the model-labelled images that no person has checked: "guard" leaves them out of
            val and test, "keep" keeps them with their marks, and "accept" removes the marks.

    Returns:
        The dataset. Its errors are gathered in its `findings`, and `findings.enforce` raises them.

    Raises:
        DataError: Nothing can be read, as with a missing file or a broken data.yaml.
    """
    if data is None:
        raise UsageError("Give the dataset, as in data=data.yaml. A COCO JSON or a folder will do too.")
    sources = [_located(part) for part in parts_of(data)]
    with without_collections():
        parts = [_read_one(source, task, choose if len(sources) == 1 else tuple, backgrounds) for source in sources]
    if unreviewed == "accept":  # before joining, where a mark decides whose labels count
        parts = list(map(_as_reviewed, parts))
    if len(parts) == 1:
        [dataset] = parts
    else:
        joined = join(Path(",".join(map(str, sources))), parts)
        dataset = replace(joined, splits={split: joined.splits[split] for split in choose(joined.split_names)})
        dataset.findings.keep_splits(set(dataset.splits))
    return _without_unreviewed_scoring(dataset) if unreviewed == "guard" else dataset


def _located(written: Path) -> Path:
    if (found := written if os.path.exists(written) else tutorial_set(written)) is None:
        raise missing(written, "dataset")
    return Path(os.path.abspath(found))


def _as_reviewed(dataset: Dataset) -> Dataset:
    splits = {split: [replace(own, unreviewed=False) for own in samples] for split, samples in dataset.splits.items()}
    return replace(dataset, splits=splits)


def _without_unreviewed_scoring(dataset: Dataset) -> Dataset:
    """Take the model-labelled images that no person has checked out of val and test, and say where there are any.

    Those without objects go from every split: nobody has said that they are backgrounds.
    """
    remedy = "Correct them or, if you have checked them, convert the data with reviewed=True."
    splits: dict[str, list[Sample]] = {split: [] for split in dataset.splits}
    for split, samples in dataset.splits.items():
        findings, is_scored = dataset.findings.about(split), split in ("val", "test")
        level: Level = "error" if is_scored and all(sample.unreviewed for sample in samples) else "warning"
        for sample in samples:
            if sample.unreviewed and (is_scored or not len(sample.objects)):
                kind = "images" if is_scored else "images without objects"
                findings.add(
                    level, f"{kind} are model-labelled and unreviewed, and are left out", sample.path, remedy, "image"
                )
                continue
            if sample.unreviewed:
                cause = "images are model-labelled and unreviewed, so they may be trained on and are never scored"
                findings.add("note", cause, sample.path, remedy, "image")
            splits[split].append(sample)
    return replace(dataset, splits=splits)


def _read_one(
    given: Path, task: str | None, choose: Callable[[Sequence[str]], Sequence[str]], backgrounds: bool
) -> Dataset:
    source = unpacked(given) if is_zip(given) else given
    looked_for = "detect" if task in (None, ANY_TASK) else str(task)

    def scan(layout: Layout, findings: Findings) -> Dataset:
        return _scan_layout(given, layout, task or layout.task, choose(tuple(layout.splits)), backgrounds, findings)

    try:
        findings = Findings()
        layout = recognise(source, looked_for, findings)
        dataset = scan(layout, findings)
        samples = [sample for members in dataset.splits.values() for sample in members]
        if layout.format != Yolo.name or not samples or any(len(sample.objects) for sample in samples):
            return dataset

        # YOLO is also what is assumed when nothing else is seen. It found no object, so look for other labels.
        images = [sample.path for sample in samples]
        nearby_files = _files_near(images, source)
        findings = Findings()
        if layout.data_yaml and (other := recognise_nearby(layout.data_yaml, looked_for, nearby_files, findings)):
            return scan(other, findings)
        refuse_unsupported_labels(nearby_files, images)
        return dataset
    except OSError as error:
        path = error.filename or source
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from error


def _scan_layout(
    source: Path, layout: Layout, task: str, chosen: Sequence[str], backgrounds: bool, findings: Findings
) -> Dataset:
    """Read the chosen splits of an opened dataset."""
    splits: dict[str, list[Sample]] = {}
    for split in chosen:
        try:
            splits[split] = scan_split(layout, split, task, backgrounds, findings.about(split))
        except DocumentError as error:
            findings.about(split).unreadable(error)
            splits[split] = []
    findings.keep_splits(set(splits))
    _separate_splits(splits, findings)

    names = layout.names
    if names is None:
        samples = [sample for members in splits.values() for sample in members]
        highest = max((int(sample.objects.classes.max(initial=0)) for sample in samples), default=0)
        names = [str(number) for number in range(layout.stated_classes or highest + 1)]
        remedy = "List them under `names` in a data.yaml."
        findings.add("note", "the classes have no names, only numbers", remedy=remedy)
    return Dataset(
        source=source,
        format=layout.format,
        task=task,
        names=tuple(names),
        splits=splits,
        split_names=tuple(layout.splits),
        findings=findings,
        has_names=layout.names is not None,
        category_ids=layout.category_ids,
        keypoints=layout.keypoints,
    )


def _files_near(images: list[str], source: Path) -> list[str]:
    """List the files under the images' common folder, or under its parent or grandparent within the dataset."""
    top = source if source.is_dir() else source.parent
    common = Path(os.path.commonpath(list(map(os.path.dirname, images))))
    # A data.yaml may lie far above its images, among files that have nothing to do with them.
    nearby = [folder for folder in (common.parent.parent, common.parent, common) if folder.is_relative_to(top)]
    return files_under(nearby[0] if nearby else common)


def _separate_splits(splits: dict[str, list[Sample]], findings: Findings) -> None:
    """Take the validation images out of `train`, and warn of images that other splits share."""
    real_folder = cache(os.path.realpath)

    def real_path(sample: Sample) -> str:
        folder, name = os.path.split(sample.path)
        return os.path.join(real_folder(folder), name)

    paths = {split: set(map(real_path, samples)) for split, samples in splits.items()}
    if leaked := paths.get("train", set()) & paths.get("val", set()):
        if leaked == paths["train"]:
            remedy = "Remove the val split, and a part of the images is held out for it."
            findings.add("error", "every training image is also in val", remedy=remedy)
        else:
            splits["train"] = [sample for sample in splits["train"] if real_path(sample) not in leaked]
            for path in sorted(leaked):
                findings.add("note", "images that are also in val are left out of train", path, unit="image")
        paths["train"] -= leaked
    for first, second in combinations(paths, 2):
        for path in sorted(paths[first] & paths[second]):
            remedy = "A score on images that the model trained on, or was chosen by, is too high. Keep them apart."
            findings.add("warning", f"{first} and {second} share images", path, remedy, "image")
