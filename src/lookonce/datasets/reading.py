"""From `data=` to a dataset."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.findings import Findings
from lookonce.datasets.parsing.folders import files_under
from lookonce.datasets.recognition import recognise
from lookonce.datasets.scan import scan_split
from lookonce.datasets.unsupported import refuse_unread_labels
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
    """Read the splits that `choose` picks from those there are. Errors are gathered in `findings`, not raised.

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
        if layout.format == "YOLO":
            _explain_lack_of_labels(source, [sample for samples in splits.values() for sample in samples])
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or source}: {error.strerror}. Check the path and its rights."
        ) from error
    findings.keep_splits(set(splits))
    _separate_splits(splits, findings)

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


def _explain_lack_of_labels(source: Path, samples: list[Sample]) -> None:
    """Where not one object was read, raise an error for labels nearby that are in another format or place."""
    if not samples or any(len(sample.objects) for sample in samples):
        return
    images = [sample.path for sample in samples]
    home = source if source.is_dir() else source.parent
    common = Path(os.path.commonpath(list(map(os.path.dirname, images))))
    # A data.yaml may lie far above its images, among files that have nothing to do with them.
    nearby = [folder for folder in (common.parent.parent, common.parent, common) if folder.is_relative_to(home)]
    refuse_unread_labels(files_under(nearby[0] if nearby else common), images)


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
