"""From `data=` to a dataset."""

import os
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.findings import Findings
from lookonce.datasets.recognition import recognise
from lookonce.datasets.scan import scan_split
from lookonce.errors import DataError, UsageError
from lookonce.support.documents import DocumentError
from lookonce.support.files import missing


def read_dataset(
    data: str | os.PathLike[str] | None,
    task: str | None = "detect",
    choose: Callable[[Sequence[str]], Sequence[str]] = tuple,
    *,
    backgrounds: bool = False,
) -> Dataset:
    """Read the splits that `choose` picks from those there are. Faults are gathered in `findings`, not raised.

    Only what leaves nothing to read raises: a missing file, or a broken data.yaml or COCO JSON.
    """
    if data is None:
        raise UsageError("Give the dataset, as in data=data.yaml. A COCO JSON or a folder will do too.")
    if not os.path.exists(written := Path(data).expanduser()):
        raise missing(written, "dataset")
    source, findings = Path(os.path.abspath(written)), Findings()
    splits: dict[str, list[Sample]] = {}
    try:
        layout = recognise(source, task or "detect", findings)
        task = task or ("classify" if layout.format == "class folders" else "detect")
        for split in choose(tuple(layout.splits)):
            try:
                splits[split] = scan_split(layout, split, task, backgrounds, findings.about(split))
            except DocumentError as error:
                findings.about(split).unreadable(error)
                splits[split] = []
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or source}: {error.strerror}. Check the path and its rights."
        ) from error
    findings.keep_splits(set(splits))
    _warn_of_shared_images(splits, findings)

    names = layout.names
    if names is None:
        highest = max(
            (int(sample.objects.classes.max(initial=0)) for samples in splits.values() for sample in samples), default=0
        )
        names = [str(number) for number in range(layout.stated_classes or highest + 1)]
        findings.add(
            "note", "the classes have no names, only numbers", remedy="List them under `names` in a data.yaml."
        )
    return Dataset(
        source,
        layout.format,
        task,
        tuple(names),
        splits,
        tuple(layout.splits),
        findings,
        layout.names is not None,
        layout.category_ids,
        layout.keypoints,
    )


def _warn_of_shared_images(splits: dict[str, list[Sample]], findings: Findings) -> None:
    paths = {split: {sample.path for sample in samples} for split, samples in splits.items()}
    for first, second in combinations(paths, 2):
        shared = paths[first] & paths[second]
        cause = (
            f"{second} is the same as {first}"
            if paths[first] == paths[second]
            else f"{first} and {second} share images"
        )
        for path in sorted(shared):
            remedy = "A score on images that the model trained on, or was chosen by, is too high. Keep them apart."
            findings.add("warning", cause, path, remedy, "image")
