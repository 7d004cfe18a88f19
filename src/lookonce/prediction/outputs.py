"""The names of the files that predicting saves."""

import threading
from itertools import count
from pathlib import Path
from typing import Any

from lookonce.options.modes import PredictOptions
from lookonce.results.result import file_stem
from lookonce.support.files import new_run_folder


class OutputFolders:
    """A model's calls share a run folder, in which each input has a name of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: dict[tuple[Path, str, str | None, str | None], Path] = {}
        self._taken: set[str] = set()
        self._repeats: dict[Path, int] = {}
        self._targets: dict[tuple[Path, str], Path] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolders, ()

    def claim(self, source: str, ending: str, options: PredictOptions, task: str, *, again: bool) -> Path:
        """Where an input's output goes; its other files take the same stem. With `again`, it keeps an earlier name."""
        with self._lock:
            run = (Path.cwd(), options.mode, options.project, options.name)
            if run not in self._folders:
                self._folders[run] = new_run_folder(*run[2:], options.exist_ok, task=task, mode=options.mode)
            folder = self._folders[run]
            if not again:
                return self._free_name(folder, source, ending, spare_files=True)
            if (folder, source) not in self._targets:
                # What lies beside the input may be other inputs and their labels, and not an earlier run's output.
                beside = Path(source).resolve().is_relative_to(folder.resolve())
                self._targets[folder, source] = self._free_name(folder, source, ending, spare_files=beside)
            return self._targets[folder, source]

    def _free_name(self, folder: Path, source: str, ending: str, *, spare_files: bool) -> Path:
        stem = file_stem(source)
        first = folder / f"{stem}{ending}"
        for repeat in count(self._repeats.get(first, 1)):
            target = folder / f"{stem}{'' if repeat == 1 else f'-{repeat}'}{ending}"
            key = str(target).casefold()  # file systems may ignore case
            if key not in self._taken and not (spare_files and (target.exists() or labels_path(target).exists())):
                break
        self._repeats[first] = repeat
        self._taken.add(key)
        return target


def labels_path(target: Path) -> Path:
    return target.parent / "labels" / f"{target.stem}.txt"
