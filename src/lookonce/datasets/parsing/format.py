"""The base class of every dataset format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Layout
from lookonce.datasets.parsing.data_yaml import DataYaml
from lookonce.datasets.parsing.folders import DatasetFolder
from lookonce.support.documents import read_start

SNIFFED_FILES = 20  # of one suffix: how many are looked into, to tell their format


class DatasetFormat(ABC):
    """A way to store labels.

    Most formats subclass `PerImageFormat` or `PerSplitFormat`, which find the files and leave only `recognises` and
    `parse` to write. The `open_` methods return None where the data is not in this format.
    """

    name: str  # as messages and `lookonce check` show it
    suffix: str = ""  # of the label files, in lower case and with the dot; empty for a format without label files
    in_fractions = False  # whether coordinates are fractions of the image, and not pixels
    takes_data_yaml = True  # whether a data.yaml may give the splits and the class names
    is_default = False  # whether it gets the files of its suffix that no other format recognises

    def recognises(self, text: str) -> bool:
        """Return whether a file of `suffix` that starts with this text holds labels in this format."""
        return False

    @abstractmethod
    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout | None:
        """Open a folder that has no data.yaml."""

    def open_file(self, path: Path, findings: Findings) -> Layout | None:
        """Open a file of `suffix` that the user passed as the dataset."""
        return None

    def open_yaml(self, data_yaml: DataYaml, nearby_files: list[str], findings: Findings) -> Layout | None:
        """Open the dataset that a data.yaml describes.

        `nearby_files` is empty at first. If the images then prove to have no YOLO labels, this is called again with
        the files around them. So a YOLO dataset is never searched, and never mistaken for the one it was made from.
        """
        return None

    def recognised(self, files: Iterable[str]) -> Iterable[str]:
        """Yield the files whose content this format recognises."""
        return (file for file in files if self.recognises(read_start(file)))

    def recognises_any(self, files: list[str]) -> bool:
        """Return whether this format recognises one of a few files, from all through the list."""
        return any(self.recognised(files[:: max(len(files) // SNIFFED_FILES, 1)]))
