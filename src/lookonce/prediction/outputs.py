"""The files that predicting saves, and their names."""

import threading
from itertools import count
from pathlib import Path
from typing import Any

from lookonce.geometry.types import Array
from lookonce.media.output import write_image
from lookonce.media.sources import Input
from lookonce.options.modes import PredictOptions
from lookonce.results.result import Result, file_stem
from lookonce.support.files import new_run_folder


class OutputFolders:
    """A model's calls share a run folder, in which each input has a name of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: dict[tuple[Path, str | None, str | None], Path] = {}
        self._taken: set[str] = set()
        self._repeats: dict[Path, int] = {}
        self._targets: dict[tuple[Path, str], Path] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolders, ()

    def claim(self, source: Input, options: PredictOptions, task: str) -> Path:
        """Where the input's picture goes; its labels and crops take the same stem. A file keeps its name."""
        with self._lock:
            run = (Path.cwd(), options.project, options.name)
            if run not in self._folders:
                self._folders[run] = new_run_folder(*run[1:], options.exist_ok, task=task, mode="predict")
            folder = self._folders[run]
            if source.pixels is not None:
                return self._free_name(folder, source)
            if (folder, source.name) not in self._targets:
                self._targets[folder, source.name] = self._free_name(folder, source)
            return self._targets[folder, source.name]

    def _free_name(self, folder: Path, source: Input) -> Path:
        stem = file_stem(source.name)
        first = folder / stem
        # What lies beside the input may be other inputs and their labels, and not an earlier run's output.
        spare_files = Path(source.name).resolve().is_relative_to(folder.resolve()) or source.pixels is not None
        for repeat in count(self._repeats.get(first, 1)):
            target = folder / f"{stem}{'' if repeat == 1 else f'-{repeat}'}.jpg"
            key = str(target).casefold()  # file systems may ignore case
            if key not in self._taken and not (spare_files and (target.exists() or _labels_path(target).exists())):
                break
        self._repeats[first] = repeat
        self._taken.add(key)
        return target


def _labels_path(target: Path) -> Path:
    return target.parent / "labels" / f"{target.stem}.txt"


def drawn(result: Result, options: PredictOptions) -> Array:
    return result.plot(options.show_conf, options.line_width, labels=options.show_labels, boxes=options.show_boxes)


def save_outputs(result: Result, target: Path, options: PredictOptions) -> None:
    result.save_dir = str(target.parent)
    if options.save:
        write_image(target, drawn(result, options))
    if options.save_txt:
        _labels_path(target).unlink(missing_ok=True)  # `save_txt` appends
        result.save_txt(_labels_path(target), options.save_conf)
    if options.save_crop:
        result.save_crop(target.parent / "crops", target.name)
