"""Finding the images that a split's label file names."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from lookonce.datasets.parsing.folders import child_named, files_under, split_among, split_named
from lookonce.media.images import is_image_name

_WORD_BREAK = re.compile(r"[_. -]")


def split_of_label_file(file: Path, root: Path) -> str | None:
    """Return the split that a label file's name, or else one of its folders under `root`, stands for."""
    folders = file.relative_to(root).parts[:-1]
    words = _WORD_BREAK.split(file.stem.replace("trainval", "train"))
    return split_among(reversed([*folders, *words]))


class ImageLookup:
    """Resolves image names: from a folder named like the label file's split, from its own folder, or from `images`."""

    def __init__(self, label_file: Path) -> None:
        folder = label_file.parent
        is_subfolder = folder.name.lower() in ("annotations", "annotation", "labels") or split_named(folder.name)
        roots = [folder, folder.parent] if is_subfolder else [folder]
        bases: list[Path] = []
        for root in roots:
            bases += filter(None, [root, child_named(root, "images"), child_named(root, "data")])
        split_folders = [child for base in bases for child in _split_folders(base, label_file)]
        image_folders = filter(None, (child_named(child, "images") for child in split_folders))
        self._folders = [*split_folders, *image_folders, *bases]
        self._searched = split_folders or roots[-1:]

    def find(self, name: str) -> str | None:
        """Return the path of an image, or None if it is missing or ambiguous."""
        name = name.replace("\\", "/")
        for folder in self._folders:
            if os.path.isfile(file := os.path.join(folder, name)):
                return os.path.normpath(file)
        # A path from another machine: take the one file that shares the longest ending with it.
        parts = name.split("/")
        namesakes = self._by_name.get(parts[-1], [])
        for length in range(len(parts), 0, -1):
            if matches := [file for file in namesakes if file.split(os.sep)[-length:-1] == parts[-length:-1]]:
                return matches[0] if len(matches) == 1 else None
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for folder in self._searched:
            for file in files_under(folder):
                if is_image_name(name := os.path.basename(file)):
                    found[name].append(file)
                    found[name.rpartition(".")[0]].append(file)  # tables and CVAT may leave the suffix out
        return found


def _split_folders(base: Path, label_file: Path) -> list[Path]:
    """List the subfolders that are named after the label file's split. Those that the file's name holds come first."""
    if not base.is_dir():
        return []
    split = split_of_label_file(label_file, label_file.parent.parent)
    words = _WORD_BREAK.split(label_file.stem)
    children = sorted(base.iterdir(), key=lambda child: (child.name not in words, child.name))
    named = [child for child in children if child.name == words[-1] or (split and split_named(child.name) == split)]
    return [child for child in named if child.is_dir()]
