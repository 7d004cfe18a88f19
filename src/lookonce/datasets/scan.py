"""Reading a split: each image's header and labels, and what is missing on either side. Nothing is cached."""

import os
import re

from lookonce.datasets.dataset import Sample
from lookonce.datasets.findings import Findings
from lookonce.datasets.formats import data_yaml_advice
from lookonce.datasets.layout import Entry, Layout
from lookonce.datasets.objects import ObjectBuilder
from lookonce.datasets.parsing.folders import stem_of
from lookonce.media.images import IMAGE_SUFFIXES, read_header
from lookonce.support.console import progress
from lookonce.support.documents import DocumentError

_MOST_UNLABELLED = 1 / 5
_PROGRESS_FROM = 2000
# What exports and renaming add to a name: Roboflow's hash, Label Studio's, a second suffix, a copy's number.
_DECORATION = re.compile(
    rf"\.rf\.[0-9a-f]+$|^[0-9a-f]{{8}}-|[._]({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)}|txt|xml|json)\b"
    r"|[ _-](labels?|gt|copy)$| \(\d+\)$|(?<!\d)0+(?=\d)"
)


def scan_split(layout: Layout, split: str, task: str, backgrounds: bool, findings: Findings) -> list[Sample]:
    """Return a split's readable samples, and add what is wrong with it to `findings`."""
    content = layout.splits[split]()
    builder = ObjectBuilder(layout, task, findings)
    samples = []
    unlabelled = []
    owners: dict[str, str] = {}  # the image of each label file
    with progress(f"Reading {split}", content.count, visible=content.count >= _PROGRESS_FROM) as update:
        for done, entry in enumerate(content.entries):
            if done % 256 == 0:
                update(done)
            if entry.labels is None:
                unlabelled.append(entry)
            elif layout.file_per_image and entry.label_file:
                _check_own_label(entry, owners, findings)
            try:
                samples.append(_sample(entry, builder, layout.grey))
            except DocumentError as error:
                findings.unreadable(error)
    builder.finish(content.stray_classes)
    _report_missing_labels(unlabelled, content.stray_labels, content.count, backgrounds, findings)
    if not findings.has_errors and not any(len(sample.objects) for sample in samples):
        cause = "no labels were found: not one image has an object" if samples else "there are no images"
        where = os.path.dirname(samples[0].path) if samples else None
        findings.add("error", cause, where, "Check the split's path, and that its labels were exported.")
    elif not findings.has_errors and all(sample.objects.is_ignored.all() for sample in samples):
        cause = "every label is a crowd region, an ignore region or a difficult object, so none counts"
        findings.add("warning", cause, samples[0].label_file, "Set `iscrowd` and `difficult` to 0 on ordinary objects.")
    return samples


def _sample(entry: Entry, builder: ObjectBuilder, grey: bool) -> Sample:
    """Check an entry against its image's header, and build its objects."""
    header = read_header(entry.image)
    stated = entry.stated_shape
    upright = stated in (None, header.shape)
    if not upright and not (header.turned and stated == header.shape[::-1]):
        assert stated is not None
        raise DocumentError(
            f"{entry.label_file} says {stated[1]}×{stated[0]}, {entry.image} is {header.shape[1]}×{header.shape[0]}",
            "labels were made for an image of another size",
            "Use the images that were labelled, or scale the labels and their stated size.",
        )
    shape = stated or header.shape
    objects = builder.build(entry.labels or [], shape)
    return Sample(entry.image, shape, objects, upright, entry.image_id, entry.label_file, grey, entry.unreviewed)


def _check_own_label(entry: Entry, owners: dict[str, str], findings: Findings) -> None:
    """Report a label file that an earlier image has used."""
    if (owner := owners.setdefault(entry.label_file, entry.image)) != entry.image:
        place = f"{entry.label_file}: {owner} and {entry.image}"
        remedy = "Remove or rename the image that it is not for."
        findings.add("error", "two images of one name share a label file", place, remedy, "file")


def _report_missing_labels(
    unlabelled: list[Entry], strays: list[str], total: int, backgrounds: bool, findings: Findings
) -> None:
    """Report label files without an image, and images without a label file."""
    for file in strays:
        remedy = "They are left out. Restore their images, or remove them."
        findings.add("warning", "label files have no image", file, remedy, "file")
    if not unlabelled:
        return
    accept = "If they show no objects, pass backgrounds=True."
    if len(unlabelled) == total:
        first = unlabelled[0]
        remedy = f"Each image needs a label file of its own name there. {data_yaml_advice()}"
        findings.add("error", "no labels were found", f"{first.image} has no {first.label_file}", remedy)
        return

    lookalikes = {} if backgrounds else {_undecorated(file): file for file in strays}
    for entry in unlabelled:
        if lookalikes and (stray := lookalikes.get(_undecorated(entry.image))):
            cause = "images have no label file, but one of a similar name lies near"
            findings.add("error", cause, f"{entry.image}: {stray}", f"Rename it. {accept}", "image")
    cause = f"{len(unlabelled):,} of the {total:,} images have no label file"
    for entry in unlabelled:
        if len(unlabelled) > _MOST_UNLABELLED * total and not backgrounds:
            remedy = (
                f"That is over a fifth, so labels have probably been lost: restore them, or remove the images. {accept}"
            )
            findings.add("error", cause, f"{entry.image} has no {entry.label_file}", remedy)
        else:
            findings.add("note", f"{cause}, and count as backgrounds", entry.image)


def _undecorated(path: str) -> str:
    """Return a file's name without its case, its punctuation and what exports add to it."""
    return re.sub(r"[\W_]", "", _DECORATION.sub("", stem_of(path).casefold()))
