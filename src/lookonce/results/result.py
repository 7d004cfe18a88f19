"""The result of one image."""

import copy
import os
import re
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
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
from lookonce.media.output import free_image_path, write_image
from lookonce.media.windows import notebook_jpeg, show_image
from lookonce.results.arrays import lend
from lookonce.results.boxes import OBB, Boxes
from lookonce.results.drawing import Style, draw_objects, draw_ranking
from lookonce.results.events import Event
from lookonce.results.keypoints import Keypoints
from lookonce.results.masks import Masks
from lookonce.results.overlay import Overlay
from lookonce.results.probs import Probs
from lookonce.results.records import label_rows, records
from lookonce.results.tables import Tabular
from lookonce.support.files import append_text

# The video frames that were read again, for as long as their users hold them.
_LENT_FRAMES: "weakref.WeakKeyDictionary[Result, weakref.ref[Array]]" = weakref.WeakKeyDictionary()


class Result(Tabular):
    """What a model found in one image or video frame.

    Coordinates are in the pixels of the original image, turned upright, from its top left corner. A result has a
    length, and indexing it selects the same objects from all its parts.

    Attributes:
        boxes: `Boxes`, or None for the obb and classify tasks.
        masks: `Masks` for the segment task. None for other tasks, and where nothing was found.
        keypoints: `Keypoints` for the pose task, or None.
        obb: `OBB` for the obb task, or None.
        probs: `Probs` for the classify task, or None.
        names: The name of each class number.
        path: The file or address that the image came from, or a made-up name for an array.
        orig_shape: The image's height and width.
        speed: The milliseconds spent on "preprocess", "inference" and "postprocess". With `motion`, also the
            "share" of a whole frame's work that was done.
        save_dir: The folder that the call saved its files in, or None.
        frame: The number of a video's frame, from 1. None for a still image.
        timestamp: The seconds from the start of a video file, or the Unix time at which a live frame arrived.
        dropped: How many frames of a live source have been passed over so far. None for other sources.
        counts: After `track` with a line or a zone, the totals so far, such as `{"car": {"in": 2, "out": 1}}`.
            Where they have names, such totals under each name.
        events: The `Event` tuples that this frame has made certain: who entered, left or crossed what, and when.
        dwell: For each zone, the seconds that each track has been in it on this visit, such as `{"door": {7: 2.5}}`.

    Example:
        >>> result = YOLO("yolov8n.pt")("street.jpg")[0]
        >>> people = result[result.boxes.cls == 0]
        >>> print(len(people), people.boxes.xyxy)
        >>> people.save("people.jpg")
    """

    def __init__(
        self,
        image: LoadedImage,
        objects: Instances,
        names: dict[int, str],
        speed: dict[str, float],
        skeleton: Skeleton | None = None,
    ) -> None:
        self._pixels: Array | None = image.pixels
        self._reload = image.reload
        self._skeleton = skeleton
        frame_info = image.frame_info
        self.frame = frame_info.number if frame_info else None
        self.timestamp = frame_info.seconds if frame_info else None
        self.dropped = frame_info.dropped if frame_info else None
        self.counts: dict[str, dict[str, Any]] = {}
        self.events: list[Event] = []
        self.dwell: dict[str, dict[int, float]] = {}
        self.overlay: Overlay | None = None
        self.path = image.name
        self.orig_shape = shape = image.shape
        self.names = names
        self.speed = speed
        self.save_dir: str | None = None
        rows = _detection_rows(objects)
        # A part that the task lacks is None. Typed loosely, since a script knows which model it runs.
        self.probs: Any = None if objects.probabilities is None else Probs(objects.probabilities[0], shape)
        self.obb: Any = None if objects.rotated is None else OBB(rows, shape)
        self.boxes: Any = Boxes(rows, shape) if self.probs is None and self.obb is None else None
        self.masks: Any = Masks(objects.masks, shape) if objects.masks is not None and len(objects) else None
        self.keypoints: Any = None if objects.keypoints is None else Keypoints(objects.keypoints, shape)

    def _objects(self) -> Instances:
        """Collect the objects from the parts as they are now, since scripts change and replace them."""
        if (detections := self.obb if self.boxes is None else self.boxes) is None:
            return Instances(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
        for name, part in (("masks", self.masks), ("keypoints", self.keypoints)):
            if part is not None and len(part) != len(detections):
                raise UsageError(
                    f"This result has {len(detections)} boxes but {len(part)} {name}, so they cannot be paired. "
                    "Select from all its parts at once, as in result = result[keep]."
                )
        return Instances(
            detections.xyxy.numpy(),
            detections.cls.numpy().astype(int),
            detections.conf.numpy(),
            masks=None if self.masks is None else self.masks.compact,
            keypoints=None if self.keypoints is None else self.keypoints.data.numpy(),
            rotated=None if self.obb is None else self.obb.xywhr.numpy(),
            ids=detections.id.numpy().astype(int) if detections.is_track else None,
        )

    def _top_classes(self) -> list[tuple[int, float]]:
        """List a classifier's five best classes with their probabilities. Other tasks have none."""
        return [] if self.probs is None else list(zip(self.probs.top5, self.probs.top5conf.tolist(), strict=True))

    @property
    def orig_img(self) -> Array:
        """The original image: height × width × 3 bytes, in BGR order.

        A frame of a video file may be read again from the file, and is then kept only if it is changed.

        Raises:
            DataError: If the frame must be read again, and its file has changed or gone.
        """
        if (held := _LENT_FRAMES.get(self)) and (lent := held()) is not None:
            return lent
        if self._pixels is not None:
            return self._pixels
        assert self._reload is not None
        self._pixels = pixels = np.ascontiguousarray(self._reload())
        checksum = zlib.crc32(pixels.data)

        def release_if_unchanged() -> None:
            if self._pixels is pixels and zlib.crc32(pixels.data) == checksum:
                self.release_pixels()

        lent = lend(pixels, release_if_unchanged)
        _LENT_FRAMES[self] = weakref.ref(lent)
        return lent

    @orig_img.setter
    def orig_img(self, pixels: Array) -> None:
        _LENT_FRAMES.pop(self, None)
        self._pixels, self._reload = pixels, None

    def release_pixels(self) -> None:
        """Free the image's memory, if it can be read again."""
        if self._reload:
            self._pixels = None

    def __len__(self) -> int:
        """Count the objects or, for a classifier, the classes."""
        return len(next(part for part in (self.boxes, self.obb, self.probs) if part is not None))

    def __getitem__(self, rows: Any) -> Self:
        """Select objects from all parts. A number or a slice gives views, and a list or a boolean array copies."""
        part = copy.copy(self)
        for name in ("boxes", "obb", "masks", "keypoints"):
            setattr(part, name, None if (whole := getattr(self, name)) is None else whole[rows])
        return part

    def __iter__(self) -> Iterator[Self]:
        """Yield a result for each object. A classifier's result yields one."""
        return (self[row] for row in range(len(self) if self.probs is None else 1))

    def __repr__(self) -> str:
        return f"<Result of {self.path}, {self.orig_shape[1]}×{self.orig_shape[0]}: {self.verbose()}>"

    def cpu(self, *_: Any, **__: Any) -> Self:
        """Return this result. Its values stay NumPy arrays, so `cpu`, `numpy`, `cuda` and `to` have nothing to do."""
        return self

    numpy = cuda = to = cpu

    def update(self, boxes: Any = None, obb: Any = None) -> None:
        """Replace the boxes, or the rotated boxes, by rows as their `data` has them."""
        if boxes is not None:
            self.boxes = Boxes(boxes, self.orig_shape)
        if obb is not None:
            self.obb = OBB(obb, self.orig_shape)

    def verbose(self) -> str:
        """Describe the result in one line, such as "2 person, 1 dog"."""
        if self.probs is not None:
            return ", ".join(f"{self.names[number]} {score:.2f}" for number, score in self._top_classes())
        detections = self.obb if self.boxes is None else self.boxes
        counts = Counter(self.names[int(number)] for number in ([] if detections is None else detections.cls.tolist()))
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
        font: str = "",
        color_mode: str = "",
    ) -> Any:
        """Draw the objects on a copy of the image.

        Args:
            conf: Whether captions show the score.
            line_width: In pixels. By default it follows the image's size.
            font_size: In pixels. By default it follows `line_width` or the image's size.
            labels: Whether to draw captions.
            boxes: Whether to draw boxes and their captions.
            img: A BGR image of the same size to draw on a copy of, in place of `orig_img`.
            pil: Whether to return a PIL image.
            show: Whether to show the drawing too, as `show` does.
            save: Whether to write the drawing too, as `save` does.
            filename: Where `save=True` writes it.
            masks: Whether to tint the masks.
            probs: Whether to list a classifier's best classes.
            kpt_radius: The radius of a keypoint, in pixels.
            kpt_line: Whether to join keypoints by their skeleton.
            font, color_mode: Accepted as in ultralytics, without effect. Colours go by track id, or else by class.

        Returns:
            Height × width × 3 bytes in BGR order or, with `pil`, an RGB PIL image.

        Raises:
            UsageError: If `boxes` was replaced by a selection, and no longer pairs with `masks` or `keypoints`.

        Example:
            >>> cv2.imwrite("drawn.jpg", result.plot(conf=False, line_width=2))
        """
        canvas = np.array(self.orig_img if img is None else img, order="C")
        objects = self._objects()
        objects = replace(objects, scores=objects.scores if conf else None, masks=objects.masks if masks else None)
        style = Style(line_width, font_size, kpt_radius, self._skeleton if kpt_line else (), boxes)
        if self.overlay and objects.ids is not None:
            self.overlay.draw_trails(canvas, objects.ids.tolist(), style)
        draw_objects(canvas, objects, self.names if labels and boxes else None, style)
        draw_ranking(canvas, self._top_classes() if probs else [], self.names, style)
        if self.overlay:
            self.overlay.draw_counts(canvas, style)
        if show:
            show_image(canvas, "lookonce", 0)
        if save:
            write_image(Path(filename or self._free_filename()), canvas)
        return Image.fromarray(canvas[..., ::-1]) if pil else canvas

    def show(self, **drawing: Any) -> None:
        """Show the drawing in a window until a key is pressed, or in a notebook's cell.

        Args:
            **drawing: The keywords of `plot`.

        Raises:
            LookonceError: If there is no display.
        """
        self.plot(show=True, **drawing)

    def save(self, filename: str | os.PathLike[str] | None = None, **drawing: Any) -> str:
        """Write the drawing to an image file, and return its path.

        Args:
            filename: Its suffix chooses the format. By default it is `results_NAME.jpg` in the current folder, with a
                number if that exists.
            **drawing: The keywords of `plot`.

        Raises:
            LookonceError: If the suffix names no image format, or the file cannot be written.
        """
        filename = filename or self._free_filename()
        self.plot(save=True, filename=filename, **drawing)
        return os.fspath(filename)

    def _free_filename(self) -> Path:
        frame = "" if self.frame is None else f"_{self.frame}"
        return free_image_path(Path(), f"results_{file_stem(self.path)}{frame}")

    def save_txt(self, txt_file: str | os.PathLike[str], save_conf: bool = False) -> str:
        """Append a YOLO label row for each object to a file, and return its path.

        A row is the class and the task's normalised coordinates, and ends with the track id if there is one. A
        classifier writes the probability and name of its five best classes. With no objects, no file is made.

        Args:
            txt_file: The label file. Missing folders are made.
            save_conf: Whether the score follows the coordinates.
        """
        rows = label_rows(self._objects(), self.orig_shape, save_conf)
        rows += [f"{score:.2f} {self.names[number]}" for number, score in self._top_classes()]
        if rows:
            append_text(Path(txt_file), "".join(f"{row}\n" for row in rows))
        return os.fspath(txt_file)

    def save_crop(self, save_dir: str | os.PathLike[str], file_name: str | os.PathLike[str] = "im.jpg") -> None:
        """Save each object's box, with a small margin, as `save_dir/CLASS/NAME.jpg`.

        Args:
            save_dir: The folder that gets a subfolder for each class.
            file_name: Its stem names the crops. No file is replaced: later ones are `NAME-2.jpg` and so on.
        """
        stem = Path(file_name).stem
        objects = self._objects()
        image = self.orig_img
        margins = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * 0.01 + 5
        windows = clip(objects.boxes + np.hstack([-margins, margins]), self.orig_shape).astype(int)
        for (left, top, right, bottom), number in zip(windows, objects.classes.tolist(), strict=True):
            if not (crop := image[top:bottom, left:right]).size:  # a rotated box may lie outside
                continue
            folder = Path(save_dir, _safe_name(self.names[number]))
            write_image(free_image_path(folder, stem), crop)

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        """List the objects as plain dictionaries.

        Args:
            normalize: Whether to divide coordinates by the image's width and height.
            decimals: The digits to round to.

        Returns:
            For each object its "name", "class", "confidence" and "box", and "track_id", "segments" and "keypoints"
            where it has them. A classifier gives the first three for its five best classes.

        Example:
            >>> result.summary(decimals=1)[0]
            {'name': 'dog', 'class': 16, 'confidence': 0.9, 'box': {'x1': 10.0, 'y1': 20.0, 'x2': 50.0, 'y2': 80.0}}
        """
        if entries := records(self._objects(), self.names, self.orig_shape if normalize else (1, 1), decimals):
            return entries
        return [
            {"name": self.names[number], "class": number, "confidence": round(score, decimals)}
            for number, score in self._top_classes()
        ]

    def _repr_jpeg_(self) -> bytes:
        """Give a notebook the drawing."""
        return notebook_jpeg(self.plot())


def _detection_rows(objects: Instances) -> Array:
    """Lay objects out as `Boxes.data` and `OBB.data` hold them."""
    columns = [objects.boxes if objects.rotated is None else objects.rotated]
    if objects.ids is not None:
        columns.append(objects.ids)
    scores = np.ones(len(objects)) if objects.scores is None else objects.scores
    return np.column_stack([*columns, scores, objects.classes]).astype(np.float32)


def file_stem(source: str) -> str:
    """Return the name of a path or a URL without its suffix, made safe as a file name."""
    return _safe_name(Path(without_secrets(source).partition("?")[0] if "://" in source else source).stem)


def _safe_name(name: str) -> str:
    """Replace what a file name cannot hold. A class name from a checkpoint must not lead out of the folder."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.*$', "_", name)
