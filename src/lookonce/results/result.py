"""What was found in one image."""

import copy
import json
import os
import re
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from lookonce.addresses import without_secrets
from lookonce.errors import UsageError
from lookonce.geometry.boxes import clip
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import Skeleton
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.media.output import show_image, write_image
from lookonce.results.arrays import lend
from lookonce.results.boxes import OBB, Boxes
from lookonce.results.drawing import Style, draw_objects, draw_ranking
from lookonce.results.overlay import Overlay
from lookonce.results.probs import Probs
from lookonce.results.records import label_rows, records
from lookonce.results.shapes import Keypoints, Masks
from lookonce.support.files import append_text

# The video frames that were read again, for as long as their users hold them.
_LENT_FRAMES: "weakref.WeakKeyDictionary[Result, weakref.ref[Array]]" = weakref.WeakKeyDictionary()


class Result:
    """Coordinates are in the pixels of the original image, upright. `speed` is in milliseconds."""

    def __init__(
        self,
        picture: LoadedImage,
        found: Instances,
        names: dict[int, str],
        speed: dict[str, float],
        skeleton: Skeleton | None = None,
    ) -> None:
        self._pixels: Array | None = picture.pixels
        self._read_again, self._skeleton, frame_info = picture.again, skeleton, picture.frame_info
        self.frame = frame_info.number if frame_info else None
        self.timestamp = frame_info.seconds if frame_info else None
        self.dropped = frame_info.dropped if frame_info else None
        self.counts: dict[str, dict[str, int]] = {}  # from `track`: by class, the counts so far
        self.overlay: Overlay | None = None
        self.path = picture.name
        self.orig_shape = shape = picture.shape
        self.names = names
        self.speed = speed
        self.save_dir: str | None = None
        ending = [np.ones(len(found)) if found.scores is None else found.scores, found.classes]
        coordinates = found.boxes if found.rotated is None else found.rotated
        rows = np.column_stack([coordinates, *([] if found.ids is None else [found.ids]), *ending]).astype(np.float32)
        # A part that the task lacks is None. Typed loosely, since a script knows which model it runs.
        self.probs: Any = None if found.probabilities is None else Probs(found.probabilities[0], shape)
        self.obb: Any = None if found.rotated is None else OBB(rows, shape)
        self.boxes: Any = Boxes(rows, shape) if self.probs is None and self.obb is None else None
        self.masks: Any = Masks(found.masks, shape) if found.masks is not None and len(found) else None
        self.keypoints: Any = None if found.keypoints is None else Keypoints(found.keypoints, shape)

    def _objects(self) -> Instances:
        """From the parts as they are now, since scripts replace them."""
        if (scored := self.obb if self.boxes is None else self.boxes) is None:
            return Instances(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
        for name, part in (("masks", self.masks), ("keypoints", self.keypoints)):
            if part is not None and len(part) != len(scored):
                raise UsageError(
                    f"This result has {len(scored)} boxes but {len(part)} {name}, so they cannot be paired. "
                    "Select from all its parts at once, as in result = result[keep]."
                )
        return Instances(
            scored.xyxy.numpy(),
            scored.cls.numpy().astype(int),
            scored.conf.numpy(),
            masks=None if self.masks is None else self.masks.compact,
            keypoints=None if self.keypoints is None else self.keypoints.data.numpy(),
            rotated=None if self.obb is None else self.obb.xywhr.numpy(),
            ids=scored.id.numpy().astype(int) if scored.is_track else None,
        )

    def _likeliest(self) -> list[tuple[int, float]]:
        return [] if self.probs is None else list(zip(self.probs.top5, self.probs.top5conf.tolist(), strict=True))

    @property
    def orig_img(self) -> Array:
        """The BGR pixels. A frame of a video file may be read again, and is then kept only if it is changed."""
        if (held := _LENT_FRAMES.get(self)) and (lent := held()) is not None:
            return lent
        if self._pixels is not None:
            return self._pixels
        assert self._read_again is not None
        self._pixels = pixels = np.ascontiguousarray(self._read_again())
        checksum = zlib.crc32(pixels.data)

        def let_go_if_unchanged() -> None:
            if self._pixels is pixels and zlib.crc32(pixels.data) == checksum:
                self.release_pixels()

        lent = lend(pixels, let_go_if_unchanged)
        _LENT_FRAMES[self] = weakref.ref(lent)
        return lent

    @orig_img.setter
    def orig_img(self, pixels: Array) -> None:
        _LENT_FRAMES.pop(self, None)
        self._pixels, self._read_again = pixels, None

    def release_pixels(self) -> None:
        """Where they can be read again."""
        self._pixels = None if self._read_again else self._pixels

    def __len__(self) -> int:
        return len(next(part for part in (self.boxes, self.obb, self.probs) if part is not None))

    def __getitem__(self, rows: Any) -> Self:
        part = copy.copy(self)
        for name in ("boxes", "obb", "masks", "keypoints"):
            setattr(part, name, None if (whole := getattr(self, name)) is None else whole[rows])
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self) if self.probs is None else 1))

    def __repr__(self) -> str:
        return f"<Result of {self.path}, {self.orig_shape[1]}×{self.orig_shape[0]}: {self.verbose()}>"

    def cpu(self) -> Self:
        return self

    numpy = cpu

    def verbose(self) -> str:
        """Such as "2 person, 1 dog"."""
        if self.probs is not None:
            return ", ".join(f"{self.names[number]} {score:.2f}" for number, score in self._likeliest())
        scored = self.obb if self.boxes is None else self.boxes
        counts = Counter(self.names[int(number)] for number in ([] if scored is None else scored.cls.tolist()))
        return ", ".join(f"{amount} {name}" for name, amount in counts.most_common()) or "nothing found"

    def plot(
        self,
        conf: bool = True,
        line_width: int | None = None,
        font_size: int | None = None,
        *,
        labels: bool = True,
        boxes: bool = True,
        img: Array | None = None,
        pil: bool = False,
        show: bool = False,
        save: bool = False,
        filename: str | os.PathLike[str] | None = None,
        masks: bool = True,
        probs: bool = True,
        kpt_radius: int | None = None,
        kpt_line: bool = True,
    ) -> Any:
        """A copy of the image, or of `img`, with the objects drawn: a BGR array or, with `pil`, a PIL image."""
        canvas = np.array(self.orig_img if img is None else img, order="C")
        objects = self._objects()
        objects = replace(objects, scores=objects.scores if conf else None, masks=objects.masks if masks else None)
        style = Style(line_width, font_size, kpt_radius, self._skeleton if kpt_line else (), boxes)
        if self.overlay and objects.ids is not None:
            self.overlay.draw_trails(canvas, objects.ids.tolist(), style)
        draw_objects(canvas, objects, self.names if labels and boxes else None, style)
        draw_ranking(canvas, self._likeliest() if probs else [], self.names, style)
        if self.overlay:
            self.overlay.draw_counts(canvas, self.counts, style)
        if show:
            show_image(canvas, "lookonce", 0)
        if save:
            write_image(Path(filename or self._free_filename()), canvas)
        return Image.fromarray(canvas[..., ::-1]) if pil else canvas

    def show(self, **drawing: Any) -> None:
        self.plot(show=True, **drawing)

    def save(self, filename: str | os.PathLike[str] | None = None, **drawing: Any) -> str:
        filename = filename or self._free_filename()
        self.plot(save=True, filename=filename, **drawing)
        return os.fspath(filename)

    def _free_filename(self) -> Path:
        return _free_picture_path(
            Path(), f"results_{file_stem(self.path)}{'' if self.frame is None else f'_{self.frame}'}"
        )

    def save_txt(self, txt_file: str | os.PathLike[str], save_conf: bool = False) -> str:
        """Append a YOLO label row for each object. With no objects, no file is made."""
        rows = label_rows(self._objects(), self.orig_shape, save_conf)
        if rows := rows or [f"{score:.2f} {self.names[number]}" for number, score in self._likeliest()]:
            append_text(Path(txt_file), "".join(f"{row}\n" for row in rows))
        return os.fspath(txt_file)

    def save_crop(self, save_dir: str | os.PathLike[str], file_name: str | os.PathLike[str] = "im.jpg") -> None:
        """Save each object, with a small margin, in a folder named after its class. No file is replaced."""
        stem, objects, image = Path(file_name).stem, self._objects(), self.orig_img
        margins = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * 0.01 + 5
        reaches = clip(objects.boxes + np.hstack([-margins, margins]), self.orig_shape).astype(int)
        for (left, top, right, bottom), number in zip(reaches, objects.classes.tolist(), strict=True):
            if not (crop := image[top:bottom, left:right]).size:  # a rotated box may lie outside
                continue
            folder = Path(save_dir, _safe_name(self.names[number]))
            write_image(_free_picture_path(folder, stem), crop)

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        return records(self._objects(), self.names, self.orig_shape if normalize else (1, 1), decimals) or [
            {"name": self.names[number], "class": number, "confidence": round(score, decimals)}
            for number, score in self._likeliest()
        ]

    def to_json(self, normalize: bool = False, decimals: int = 5) -> str:
        return json.dumps(self.summary(normalize, decimals), indent=2, ensure_ascii=False)


def file_stem(source: str) -> str:
    """The name of a path or a URL, without its suffix, fit to name a file."""
    return _safe_name(Path(without_secrets(source).partition("?")[0] if "://" in source else source).stem)


def _free_picture_path(folder: Path, stem: str) -> Path:
    """Find the first of `stem.jpg`, `stem-2.jpg` and so on that does not exist."""
    paths = (folder / f"{stem}{'' if repeat == 1 else f'-{repeat}'}.jpg" for repeat in count(1))
    return next(path for path in paths if not path.exists())


def _safe_name(name: str) -> str:
    """A class name comes from a checkpoint, and must not lead out of the folder."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.*$', "_", name)
