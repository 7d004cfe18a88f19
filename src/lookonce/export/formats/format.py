"""What a format of export is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lookonce.checkpoints.exported import METADATA_FILE
from lookonce.export.job import ExportJob


@dataclass(frozen=True)
class ExportFormat:
    name: str
    ending: str  # of the file or folder, after the weights' stem
    write: Callable[[Path, ExportJob], Path]  # makes that file or folder, and returns the file that holds the graph
    lacks: tuple[str, ...] = ()  # of the options half, int8, nms, dynamic and batch
    packages: tuple[str, ...] = ()  # that writing needs
    extra: str | None = None  # of lookonce, which installs those
    calibrates_itself: bool = False  # whether its INT8 takes the images, and not the ranges that lookonce measures


def make_folder(folder: Path, metadata: dict[str, Any]) -> None:
    """Create an export's folder, with its metadata."""
    folder.mkdir()
    (folder / METADATA_FILE).write_text(yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True), "utf-8")
