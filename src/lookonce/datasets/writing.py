"""Writing a dataset into a new folder, in any format that has a writer, and counting what that cannot hold."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.joining import identities
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.folders import natural_order
from lookonce.datasets.parsing.writable import Contents, Feature, WritableFormat, WrittenImage
from lookonce.errors import DataError, UsageError
from lookonce.geometry import rotated
from lookonce.geometry.masks import joined_outline
from lookonce.geometry.run_lengths import decode_mask, encode_mask
from lookonce.geometry.types import Shape
from lookonce.media.output import write_image
from lookonce.support.archives import is_zip
from lookonce.support.console import plural, progress, warn
from lookonce.support.files import writing
from lookonce.support.pool import ThreadPool

_WEB_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif")
_DATA_FOLDERS = ("images", "train")
_PROGRESS_FROM = 500
_CHUNK_BYTES = 64 << 10


def require_new_folder(folder: Path, sources: list[Path]) -> None:
    """Refuse a folder that holds anything, or that lies in one of the datasets that are read."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already, and nothing is ever replaced. Give a new folder as out=.")
    for source in sources:
        # A data.yaml or a label file may also lie in a project's folder, far from its images.
        has_images = not is_zip(source) and any(path.name.lower() in _DATA_FOLDERS for path in source.parent.glob("*"))
        home = source.parent if source.is_file() and has_images else source
        if folder.resolve().is_relative_to(home.resolve()):
            raise UsageError(f"{folder} lies in {home}, which would then hold its images twice. Give another out=.")


def write_dataset(dataset: Dataset, target: WritableFormat, folder: Path, more_files: Mapping[str, str] = {}) -> None:
    """Write a dataset with copies of its images. The folder appears only once it is whole."""
    losses: Counter[str] = Counter()
    keypoints = dataset.keypoints if "keypoints" in target.holds else None
    holds = target.holds - {"polygons", "rotated"} if keypoints and target.has_one_shape else target.holds
    samples = [sample for members in dataset.splits.values() for sample in members]
    contents, taken = Contents(dataset.names, {}, keypoints, any(sample.grey for sample in samples)), set[str]()
    for split, members in dataset.splits.items():
        images, contents.splits[split] = Path(target.image_folder(split)), []
        for sample in members:
            path = images / _free_name(sample, images, taken, target)
            labels = [held for label in labels_of(sample) for held in _held(label, sample.shape, holds, losses)]
            contents.splits[split].append(WrittenImage(path, sample.shape, labels, sample.unreviewed))
    try:
        target.write(contents)
    except ValueError as error:  # as for a control character in XML
        raise DataError(f"{target.name} cannot hold one of the names of classes or images ({error}).") from None
    for name, text in more_files.items():
        contents.save(name, text)
    with writing(folder):
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".staging", dir=folder.absolute().parent) as scratch:
            _fill(staged := Path(scratch, "dataset"), contents, samples, target)
            if folder.exists():
                folder.rmdir()
            staged.rename(folder)
    for loss, amount in losses.items():
        warn(f"{target.name} cannot hold everything: {loss} ({plural(amount, 'label')}).")
    for loss in _losses_of_the_whole(contents, holds):
        warn(f"{target.name} cannot hold everything: {loss}.")


def _fill(folder: Path, contents: Contents, samples: list[Sample], target: WritableFormat) -> None:
    """Write the label files in one thread, and the images in another.

    Both do little but wait for the system. With more work in Python, each would wait for the other.
    """
    for subfolder in {*map(target.image_folder, contents.splits), *map(os.path.dirname, contents.files)}:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    label_files = [(f"{folder}/{path}", content) for path, content in contents.files.items()]
    image_paths = [f"{folder}/{image.path}" for images in contents.splits.values() for image in images]

    def write_labels() -> None:
        for path, content in label_files:
            _create(path, [content])

    with (
        progress("Writing", len(samples), visible=len(samples) >= _PROGRESS_FROM) as update,
        closing(ThreadPool(1)) as label_writer,
    ):
        labels_written = label_writer.submit(write_labels)
        for done, (sample, path) in enumerate(zip(samples, image_paths, strict=True)):
            if done % 16 == 0:
                update(done)
            _copy_image(sample, path, target)
        labels_written.result()


def _create(path: str, chunks: Iterable[bytes]) -> None:
    """Write a new file. For a small one, a buffer or `shutil.copyfile` would take twice the calls to the system."""
    with open(path, "xb", buffering=0) as file:
        for chunk in chunks:
            while chunk:
                chunk = chunk[file.write(chunk) :]


def _is_copied(sample: Sample, target: WritableFormat) -> bool:
    """Labels that were made without the EXIF orientation would lie wrong in a tool that applies it."""
    return sample.upright and (sample.path.lower().endswith(_WEB_SUFFIXES) or not target.needs_web_images)


def _copy_image(sample: Sample, path: str, target: WritableFormat) -> None:
    if _is_copied(sample, target):
        with open(sample.path, "rb", buffering=0) as source:
            _create(path, iter(partial(source.read, _CHUNK_BYTES), b""))
    else:
        write_image(Path(path), replace(sample, grey=False).read().pixels)


def _free_name(sample: Sample, folder: Path, taken: set[str], target: WritableFormat) -> str:
    """Name an image as no other in its folder is named, since label files go by that."""
    stem, suffix = os.path.splitext(os.fsencode(os.path.basename(sample.path)).decode(errors="replace"))
    suffix = suffix if _is_copied(sample, target) else f".was-{identities([sample])[0]}.png"
    names = (f"{stem.strip()}{f'-{repeat}' if repeat > 1 else ''}{suffix}" for repeat in count(1))
    name = next(name for name in names if _key(folder, name) not in taken)
    taken.add(_key(folder, name))
    return name


def _key(folder: Path, name: str) -> str:
    """Return what two images must not share: their label files would be one, at least on Windows and macOS."""
    return f"{folder}/{os.path.splitext(name)[0]}".casefold()


def labels_of(sample: Sample) -> Iterator[Label]:
    """Turn a sample's objects back into labels, in pixels."""
    objects, is_crowd = sample.objects, sample.objects.is_crowd.tolist()
    for index, (number, (x1, y1, x2, y2)) in enumerate(
        zip(objects.classes.tolist(), objects.boxes.tolist(), strict=True)
    ):
        label = Label("", number, (x1, y1, x2, y2), crowd=is_crowd[index])
        if objects.rotated is not None and not _is_skewed(sample, index):
            label.polygons = [rotated.corners(objects.rotated[index : index + 1])[0, ::-1].ravel().tolist()]
            label.rotated = True
        elif objects.polygons is not None and objects.polygons[index]:
            label.polygons = [part.ravel().tolist() for part in objects.polygons[index]]
        elif objects.masks is not None and objects.masks[index] is not None:
            label.encoded_mask = encode_mask(objects.masks[index], sample.shape)
        if objects.keypoints is not None:
            label.keypoints = objects.keypoints[index].ravel().tolist()
        label.difficult = objects.difficult is not None and bool(objects.difficult[index])
        label.area = None if objects.areas is None else float(objects.areas[index])
        yield label


def _is_skewed(sample: Sample, index: int) -> bool:
    """Say whether a rotated box was drawn as four corners that are no rectangle, as in DOTA, within the image."""
    objects = sample.objects
    if objects.rotated is None or objects.polygons is None or len(objects.polygons[index]) != 1:
        return False
    [drawn], [fitted] = objects.polygons[index], rotated.corners(objects.rotated[index : index + 1])
    is_unclipped = len(drawn) == 4 and (drawn > 0).all() and (drawn < sample.shape[::-1]).all()
    return bool(is_unclipped and np.abs(fitted[:, None] - drawn).max(axis=2).min(axis=1).max() > 0.25)


def _held(label: Label, shape: Shape, holds: frozenset[Feature], losses: Counter[str]) -> list[Label]:
    """Return as much of a label as a format holds, which may be nothing, and count what is lost."""
    if label.crowd and "crowds" not in holds:
        losses["crowd regions and regions to ignore are left out"] += 1
        return []
    if label.difficult and "difficult" not in holds:
        losses["difficult objects become ordinary ones"] += 1
    if label.keypoints and "keypoints" not in holds:
        if any(label.keypoints):
            losses["keypoints are left out"] += 1
        label.keypoints = ()
    if (label.polygons or label.encoded_mask) and "polygons" not in holds:
        losses["polygons, masks and rotated boxes become upright boxes"] += 1
        label.polygons, label.encoded_mask, label.rotated = (), None, False
    if label.encoded_mask and "masks" not in holds:
        losses["masks become polygons, without their holes"] += 1
        label.polygons = [part.ravel().tolist() for part in decode_mask(label.encoded_mask, shape).outer_edges()]
        label.encoded_mask = None
    if len(label.polygons) > 1 and "parts" not in holds:
        losses["the parts of an object are joined by bridges of no width"] += 1
        label.polygons = [joined_outline([np.reshape(part, (-1, 2)) for part in label.polygons]).ravel().tolist()]
    return [label]


def _losses_of_the_whole(contents: Contents, holds: frozenset[Feature]) -> Iterator[str]:
    if contents.grey and "grey" not in holds:
        yield "the images are no longer read in grey"
    images = [image for images in contents.splits.values() for image in images]
    if "class order" not in holds and not all(image.unreviewed for image in images):  # a model keeps its own classes
        used = {contents.name_of(label) for image in images for label in image.labels}
        if unused := len(set(contents.names) - used):
            yield f"classes without objects are left out ({plural(unused, 'class')})"
        if [name for name in contents.names if name in used] != sorted(used, key=natural_order):
            yield "the classes are numbered in the order of their names"
    scheme = contents.keypoints
    if scheme and (scheme.stated_sigmas or scheme.skeleton) and "skeleton" not in holds:
        yield "the keypoints' skeleton and sigmas are left out"
