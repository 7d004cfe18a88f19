"""The names of the files that predicting saves."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

from lookonce.options.modes import PredictOptions
from lookonce.results.result import file_stem
from lookonce.support.files import locked, new_run_folder

_STREAM_ENDINGS = (".mp4", ".mot.txt", ".counts.csv", ".crossings.csv", ".zone.csv", "_frames")


class OutputFolders:
    """A model's calls share a run folder, in which each input has a name of its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may close an abandoned stream at any moment
        self._calls_under_way = 0
        self._locked_folders: set[Path] = set()
        self._folder_locks = ExitStack()
        self._folders: dict[tuple[Path, str, str | None, str | None], Path] = {}
        self._taken: set[str] = set()
        self._repeats: dict[Path, int] = {}
        self._targets: dict[tuple[Path, str], Path] = {}
        self._streams: dict[tuple[Path, str], tuple[Path, set[str]]] = {}
        # A video `a` labels its first frame as an image `a_1` is labelled, so one of them must yield.
        self._stream_stems: set[str] = set()
        self._numbered_stems: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolders, ()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Enclose a call. A folder is locked from its first file until none of this model's calls is under way."""
        with self._lock:
            self._calls_under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls_under_way -= 1
                if not self._calls_under_way:
                    self._locked_folders.clear()
                    self._folder_locks.close()

    def image(self, source: str, options: PredictOptions, task: str, *, again: bool) -> Path:
        """Where an image's output goes; its other files take the same stem. With `again`, it keeps an earlier name."""
        with self._lock:
            folder = self._folder(options, task)
            if not again:
                return self._free_name(folder, source, spare_files=True)
            if (folder, source) not in self._targets:
                # What lies beside the input may be other inputs and their labels, and not an earlier run's output.
                beside = Path(source).resolve().is_relative_to(folder.resolve())
                self._targets[folder, source] = self._free_name(folder, source, spare_files=beside)
            return self._targets[folder, source]

    def stream(
        self, source: str, part: Literal["images", "records"], options: PredictOptions, task: str, *, is_live: bool
    ) -> Path:
        """The stem of a video's files. Both parts get the same; one that asks a second time gets a new one."""
        with self._lock:
            folder = self._folder(options, task)
            if (folder, source) not in self._streams or part in self._streams[folder, source][1]:
                # Cameras differ by their host or their query, and often not by their path.
                name = re.sub(r"[^\w.-]+", "_", source.partition("://")[2] or source)[:120] if is_live else None
                first = folder / (name or file_stem(source))
                stem = next(stem for repeat in count(1) if self._is_free(stem := _repeated(first, repeat)))
                self._stream_stems.add(_key(stem))
                self._streams[folder, source] = stem, set()
            stem, parts = self._streams[folder, source]
            parts.add(part)
            return stem

    def _folder(self, options: PredictOptions, task: str) -> Path:
        run = (Path.cwd(), options.mode, options.project, options.name)
        if run not in self._folders:
            self._folders[run] = new_run_folder(*run[2:], options.exist_ok, task=task, mode=options.mode)
        folder = self._folders[run]
        if (resolved := folder.resolve()) not in self._locked_folders:
            self._folder_locks.enter_context(locked(folder))
            self._locked_folders.add(resolved)
        return folder

    def _is_free(self, stem: Path) -> bool:
        is_taken = _key(stem) in self._stream_stems or _key(stem) in self._numbered_stems
        return not (is_taken or any(Path(f"{stem}{ending}").exists() for ending in _STREAM_ENDINGS))

    def _free_name(self, folder: Path, source: str, *, spare_files: bool) -> Path:
        first = folder / file_stem(source)
        for repeat in count(self._repeats.get(first, 1)):
            key, target = _key(stem := _repeated(first, repeat)), Path(f"{stem}.jpg")
            numbered = key.rpartition("_")[0] if key.rpartition("_")[2].isdecimal() else ""
            is_taken = key in self._taken or numbered in self._stream_stems
            if not is_taken and not (spare_files and (target.exists() or labels_path(target).exists())):
                break
        self._repeats[first] = repeat
        self._taken.add(key)
        self._numbered_stems.add(numbered)
        return target


def _repeated(first: Path, repeat: int) -> Path:
    return first if repeat == 1 else Path(f"{first}-{repeat}")


def _key(stem: Path) -> str:
    return str(stem).casefold()  # file systems may ignore case


def labels_path(target: Path) -> Path:
    return target.parent / "labels" / f"{target.stem}.txt"
