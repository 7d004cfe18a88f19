"""The base class of formats that have one label file for each image."""

import os
from abc import abstractmethod
from collections import defaultdict
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Layout, already_read
from lookonce.datasets.parsing.annotations import Annotation, number_classes
from lookonce.datasets.parsing.data_yaml import DataYaml
from lookonce.datasets.parsing.folders import DatasetFolder, group_by_split, is_label_file, split_of, stem_of
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.datasets.parsing.values import parsing_as
from lookonce.support.documents import DocumentError


class PairedFormat(DatasetFormat):
    """A format whose label files have the names of their images.

    Of these formats, a folder is read in the one that labels most of its images.
    """

    @abstractmethod
    def recognises(self, text: str) -> bool:
        """Return whether a file of `suffix` with this content holds labels in this format."""

    @abstractmethod
    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        """Open a folder whose labels were found to be in this format."""

    def holds_objects(self, text: str) -> bool:
        """Return whether a file with this content labels at least one object in this format."""
        return self.recognises(text)


class PerImageFormat(PairedFormat):
    """A format with one label file for each image, in which classes are named, such as Pascal VOC.

    A subclass sets `name` and `suffix`, and writes `recognises` and `parse`. Label files may lie in any folder, and
    are paired with the images by name. Splits come from folder names, or from a data.yaml.
    """

    @abstractmethod
    def parse(self, file: str, findings: Findings) -> Annotation:
        """Read one label file.

        A bad label may be added to `findings`, so that the others are still checked. A DocumentError, or one of
        `MALFORMED`, is reported as an error in the whole file.
        """

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        splits = group_by_split(folder.images, folder.root, findings)
        return self.read_splits(folder.root, folder.images, splits, folder.label_files(self.suffix), findings)

    def open_yaml(self, data_yaml: DataYaml, nearby_files: list[str], findings: Findings) -> Layout | None:
        label_files = self.label_files_for(data_yaml, nearby_files)
        if not label_files:
            return None
        splits = {split: data_yaml.images(split) for split in data_yaml.locations}
        images = [image for members in splits.values() for image in members]
        return self.read_splits(data_yaml.path.parent, images, splits, label_files, findings, data_yaml.names)

    def label_files_for(self, data_yaml: DataYaml, nearby_files: list[str]) -> list[str]:
        """Return the label files of the images that a data.yaml lists, or none if they are not in this format."""
        if not nearby_files:
            return []
        stems = {stem_of(image) for split in data_yaml.locations for image in data_yaml.images(split)}
        label_files = [file for file in nearby_files if is_label_file(file, self.suffix, stems)]
        paired_files = [file for file in label_files if stem_of(file) in stems]
        return label_files if self.recognises_any(paired_files) else []

    def read_splits(
        self,
        root: Path,
        images: list[str],
        splits: dict[str, list[str]],
        label_files: list[str],
        findings: Findings,
        stated_names: list[str] | None = None,
    ) -> Layout:
        """Parse the label files of every split at once, since class numbers depend on all the names that they use.

        `images` includes those that are in no split, so that their label files are not reported as strays.
        """
        by_stem = defaultdict(list)
        for file in label_files:
            by_stem[stem_of(file)].append(file)
        label_file_of = {image: _nearest(image, by_stem.get(stem_of(image), []), root) for image in images}
        strays = sorted(set(label_files) - set(label_file_of.values()))

        entries: dict[str, list[Entry]] = {split: [] for split in splits}
        for split, members in splits.items():
            for image in members:
                try:
                    entries[split].append(self._entry(image, label_file_of[image], findings.about(split)))
                except DocumentError as error:
                    findings.about(split).unreadable(error)

        layout = Layout(self.name, number_classes(entries, stated_names, findings), {}, self.in_fractions)
        for split in splits:
            own_strays = [file for file in strays if split_of(file, root) in (split, None)]
            layout.splits[split] = already_read(entries[split], own_strays)
        return layout

    def _entry(self, image: str, label_file: str | None, findings: Findings) -> Entry:
        if label_file is None:
            return Entry(image, None, f"{stem_of(image)}{self.suffix}")
        with parsing_as(self.name, label_file):
            annotation = self.parse(label_file, findings)
        return annotation.entry(image, label_file)


def labelled_splits(splits: dict[str, list[str]], label_files: list[str], findings: Findings) -> dict[str, list[str]]:
    """Leave out the test images of a benchmark that keeps their labels secret."""
    homes = {os.path.dirname(os.path.dirname(file)) for file in label_files}
    labelled = [image for image in splits.get("test", []) if os.path.dirname(os.path.dirname(image)) in homes]
    if "test" not in splits or len(splits) == 1 or len(labelled) == len(splits["test"]):
        return splits
    for image in sorted(set(splits["test"]) - set(labelled)):
        findings.add("note", "test images without a folder of labels are left out", image, unit="image")
    return {split: members for split, members in (splits | {"test": labelled}).items() if members}


def _nearest(image: str, candidates: list[str], root: Path) -> str | None:
    """Choose, among label files of an image's name, the one whose folders are most like the image's.

    `train/1.xml` is never the label of `val/1.jpg`, and `b/1.xml` is preferred to `a/1.xml` for `b/1.jpg`.
    """
    split = split_of(image, root)
    if split is not None:
        candidates = [file for file in candidates if split_of(file, root) in (split, None)]
    folders = set(image.split(os.sep)[:-1])
    return min(candidates, key=lambda file: len(folders ^ set(file.split(os.sep)[:-1])), default=None)
