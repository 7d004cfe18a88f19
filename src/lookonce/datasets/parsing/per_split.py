"""The base class of formats in which one file holds the labels of many images."""

import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Container, Mapping
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.keypoint_names import mirror_of
from lookonce.datasets.layout import Entry, Layout, already_read
from lookonce.datasets.parsing.annotations import Annotation, number_classes
from lookonce.datasets.parsing.data_yaml import DataYaml
from lookonce.datasets.parsing.folders import (
    DatasetFolder,
    group_by_split,
    in_split_order,
    mention_unlisted,
    split_of,
    stem_of,
)
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.datasets.parsing.image_lookup import ImageLookup, split_of_label_file
from lookonce.datasets.parsing.values import parsing_as
from lookonce.geometry.keypoints import KeypointScheme


class ListingFormat(DatasetFormat):
    """A format whose label files name the images that they label."""

    outranks_paired_files = False  # whether it is read even where images have label files of their own


class PerSplitFormat(ListingFormat):
    """A format with one label file for a split or for the whole dataset, in which classes are named, such as a CSV.

    A subclass sets `name` and `suffix`, and writes `recognises` and `parse`. Splits come from the names and folders
    of the label files, or else from the folders of the images, or from a data.yaml.
    """

    @abstractmethod
    def recognises(self, text: str) -> bool:
        """Return whether a file of `suffix` with this content holds labels in this format."""

    @abstractmethod
    def parse(self, file: str, findings: Findings) -> Mapping[str, Annotation]:
        """Read one label file, and return the annotation of each image by its name or path, as the file writes it.

        A bad label may be added to `findings`, so that the others are still checked. A DocumentError, or one of
        `MALFORMED`, stops the reading.
        """

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout | None:
        files = self._label_files(folder.files)
        if not files:
            return None
        splits = self._read_splits(files, folder.root, findings, folder.image_stems)
        mention_unlisted(folder.images, {entry.image for entries in splits.values() for entry in entries}, findings)
        return self._layout(splits, None, findings)

    def open_file(self, path: Path, findings: Findings) -> Layout | None:
        if not self.recognises_any([str(path)]):
            return None
        return self._layout(self._read_splits([str(path)], path.parent.parent, findings), None, findings)

    def open_yaml(self, data_yaml: DataYaml, nearby_files: list[str], findings: Findings) -> Layout | None:
        files = self._label_files(nearby_files)
        if not files:
            return None
        entries = self._read_entries(files, findings)
        splits = {}
        for split in data_yaml.locations:
            images = data_yaml.images(split)
            splits[split] = [entries.get(image) or Entry(image, None, f"labels in {files[0]}") for image in images]
        return self._layout(splits, data_yaml.names, findings)

    def _label_files(self, files: list[str]) -> list[str]:
        return list(self.recognised(file for file in files if file.lower().endswith(self.suffix)))

    def _read_splits(
        self, files: list[str], root: Path, findings: Findings, image_stems: Container[str] = ()
    ) -> dict[str, list[Entry]]:
        files_by_split = defaultdict(list)
        for file in files:
            is_one_images = stem_of(file) in image_stems  # `train_1.json` may then label a train
            files_by_split[split_of(file, root) if is_one_images else split_of_label_file(Path(file), root)].append(
                file
            )
        unnamed = files_by_split.pop(None, [])
        if not files_by_split:
            entries = self._read_entries(unnamed, findings)
            stated = defaultdict(list)
            for image, entry in entries.items():
                stated[entry.split].append(image)
            images = group_by_split(entries, root, findings) if None in stated or not stated else in_split_order(stated)
            return {split: [entries[image] for image in members] for split, members in images.items()}

        for file in unnamed:
            findings.add("warning", f"a {self.name} file that names no split is left out", file)
        return {
            split: list(self._read_entries(own_files, findings.about(split)).values())
            for split, own_files in in_split_order(files_by_split).items()
        }

    def _read_entries(self, files: list[str], findings: Findings) -> dict[str, Entry]:
        """Parse label files, and return their entries by the path of the image."""
        entries: dict[str, Entry] = {}
        lookups: dict[tuple[str, str | None], ImageLookup] = {}  # a tool may write a file for each image
        for file in files:
            with parsing_as(self.name, file):
                annotations = self.parse(file, findings)
            home = os.path.dirname(file), split_of_label_file(Path(file), Path(file).parent)
            lookup = lookups.get(home) or lookups.setdefault(home, ImageLookup(Path(file)))
            for name, annotation in annotations.items():
                image = lookup.find(name)
                if image is None:
                    remedy = "Put them beside the label file, in `images`, or in a folder named after the split."
                    findings.add("error", "listed images cannot be found", f"{file}: {name}", remedy, "image")
                elif image in entries:
                    place = f"{file}: {name}, and {entries[image].label_file}"
                    remedy = "Keep one set of labels for each, or pass the file that you mean as data."
                    findings.add("error", "images are labelled twice", place, remedy, "image")
                else:
                    entries[image] = annotation.entry(image, file)
        return entries

    def _layout(self, splits: dict[str, list[Entry]], stated_names: list[str] | None, findings: Findings) -> Layout:
        names = number_classes(splits, stated_names, findings)
        readers = {split: already_read(entries) for split, entries in splits.items()}
        schemes = {entry.points: entry.label_file for entries in splits.values() for entry in entries if entry.points}
        if len(schemes) > 1:
            place = " and ".join(schemes.values())
            findings.add("error", "the files' keypoints differ", place, "Export them from one project.")
        keypoints = next((KeypointScheme(len(points), 3, mirror_of(points)) for points in schemes), None)
        return Layout(self.name, names, readers, self.in_fractions, keypoints=keypoints, file_per_image=False)
