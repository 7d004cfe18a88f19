"""Chooses the paths of the files that predict and track save."""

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

_STREAM_ENDINGS = (".mp4", ".mot.txt", ".counts.csv", ".crossings.csv", ".zone.csv", ".events.csv", "_frames")


class OutputFolders:
    """The run folders that one model's calls share, in which each input gets a name of its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may close an abandoned stream at any moment
        self._active_calls = 0
        self._locked_folders: set[Path] = set()
        self._folder_locks = ExitStack()
        self._folders: dict[tuple[Path, str, str | None, str | None], Path] = {}
        self._image_stems: set[str] = set()
        self._repeats: dict[Path, int] = {}
        self._targets: dict[tuple[Path, str], Path] = {}
        self._streams: dict[tuple[Path, str], tuple[Path, set[str]]] = {}
        # The first frame of a video `a` and an image `a_1` would share a label file, so the later one is renamed.
        self._stream_stems: set[str] = set()
        self._numbered_stems: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolders, ()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Mark a call as active. A folder stays locked from its first file until the model has no active call."""
        with self._lock:
            self._active_calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_calls -= 1
                if not self._active_calls:
                    self._locked_folders.clear()
                    self._folder_locks.close()

    def image_path(self, source: str, options: PredictOptions, task: str, *, reuse_name: bool) -> Path:
        """Choose the path of an annotated image, whose stem its label file and crops share.

        With `reuse_name`, a source that was saved before gets the same path again.
        """
        with self._lock:
            folder = self._folder(options, task)
            if not reuse_name:
                return self._free_name(folder, source, keep_existing=True)
            if (folder, source) not in self._targets:
                # Files in the input's own folder may be other inputs and their labels, which must not be replaced.
                holds_input = Path(source).resolve().is_relative_to(folder.resolve())
                self._targets[folder, source] = self._free_name(folder, source, keep_existing=holds_input)
            return self._targets[folder, source]

    def stream(
        self, source: str, part: Literal["images", "records"], options: PredictOptions, task: str, *, is_live: bool
    ) -> Path:
        """Choose the path, without a suffix, of a video's files.

        Both parts of one pass over the video get the same path. A part that asks again gets a new one.
        """
        with self._lock:
            folder = self._folder(options, task)
            if (folder, source) not in self._streams or part in self._streams[folder, source][1]:
                # Cameras differ by their host or their query, and often not by their path.
                address = source.partition("://")[2] or source
                name = re.sub(r"[^\w.-]+", "_", address)[:120] if is_live else None
                first = folder / (name or file_stem(source))
                stem = next(filter(self._is_free, (_numbered(first, repeat) for repeat in count(1))))
                self._stream_stems.add(_key(stem))
                self._streams[folder, source] = stem, set()
            stem, parts = self._streams[folder, source]
            parts.add(part)
            return stem

    def _folder(self, options: PredictOptions, task: str) -> Path:
        """Return the locked run folder for these options, which is made on first use."""
        run = (Path.cwd(), options.mode, options.project, options.name)
        if run not in self._folders:
            self._folders[run] = new_run_folder(
                options.project, options.name, options.exist_ok, task=task, mode=options.mode
            )
        folder = self._folders[run]
        if (resolved := folder.resolve()) not in self._locked_folders:
            self._folder_locks.enter_context(locked(folder))
            self._locked_folders.add(resolved)
        return folder

    def _is_free(self, stem: Path) -> bool:
        is_taken = _key(stem) in self._stream_stems or _key(stem) in self._numbered_stems
        return not (is_taken or any(Path(f"{stem}{ending}").exists() for ending in _STREAM_ENDINGS))

    def _free_name(self, folder: Path, source: str, *, keep_existing: bool) -> Path:
        first = folder / file_stem(source)
        for repeat in count(self._repeats.get(first, 1)):
            stem = _numbered(first, repeat)
            key = _key(stem)
            target = Path(f"{stem}.jpg")
            prefix, _, suffix = key.rpartition("_")
            video_stem = prefix if suffix.isdecimal() else ""  # of a video that would have a frame of this name
            is_taken = key in self._image_stems or video_stem in self._stream_stems
            if not is_taken and not (keep_existing and (target.exists() or labels_path(target).exists())):
                break
        self._repeats[first] = repeat
        self._image_stems.add(key)
        self._numbered_stems.add(video_stem)
        return target


def _numbered(first: Path, repeat: int) -> Path:
    return first if repeat == 1 else Path(f"{first}-{repeat}")


def _key(stem: Path) -> str:
    return str(stem).casefold()  # file systems may ignore case


def labels_path(target: Path) -> Path:
    """Return the path of the label file that goes with the annotated image `target`."""
    return target.parent / "labels" / f"{target.stem}.txt"
