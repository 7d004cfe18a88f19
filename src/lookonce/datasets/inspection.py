"""The costly checks, which only `lookonce check` makes: every image is decoded, and compared with the others."""

import hashlib
from collections import defaultdict
from itertools import chain

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.support.console import progress
from lookonce.support.documents import DocumentError
from lookonce.support.threads import in_groups, map_ahead, usable_cores

_IMAGES_A_TASK = 16  # handing a small image to a thread takes as long as decoding it


def inspect_images(dataset: Dataset, *, visible: bool) -> set[str]:
    """Add broken and duplicated images to the dataset's findings, and return the paths of the broken ones."""
    members = [(split, sample) for split, samples in dataset.splits.items() for sample in samples]
    copies: dict[bytes, dict[str, str]] = defaultdict(dict)  # by pixels: the split of each path
    broken = set()
    with progress("Decoding images", len(members), visible=visible) as update:
        groups = in_groups((sample for _, sample in members), _IMAGES_A_TASK)
        digests = chain.from_iterable(map_ahead(lambda group: list(map(_digest, group)), groups, usable_cores()))
        for done, ((split, sample), digest) in enumerate(zip(members, digests, strict=True)):
            update(done)
            if isinstance(digest, DocumentError):
                dataset.findings.about(split).unreadable(digest)
                broken.add(sample.path)
            else:
                copies[digest].setdefault(sample.path, split)

    for split_by_path in copies.values():
        if len(split_by_path) < 2:
            continue
        place = " = ".join(split_by_path)
        splits = list(dict.fromkeys(split_by_path.values()))
        if len(splits) > 1:
            cause = f"images are duplicated across {' and '.join(splits)}"
            remedy = "A score on images that the model has seen is too high. Keep one copy of each."
            dataset.findings.add("warning", cause, place, remedy, "set")
        else:
            dataset.findings.about(splits[0]).add("warning", "images are duplicated", place, "Keep one of each.", "set")
    return broken


def _digest(sample: Sample) -> bytes | DocumentError:
    """Hash an image's pixels, so that a copy with other metadata or in another lossless format matches."""
    try:
        pixels = sample.read().pixels
    except DocumentError as error:
        return error
    return hashlib.sha256(pixels.data).digest() + repr(pixels.shape).encode()
