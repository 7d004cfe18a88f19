"""What was found in one image."""

import copy
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.media.output import show_image, write_image
from lookonce.media.sources import Picture
from lookonce.results.boxes import Boxes
from lookonce.results.drawing import draw_objects
from lookonce.support.files import writing


class Result:
    """Coordinates are in the pixels of the original image, upright. `speed` is in milliseconds."""

    masks = keypoints = obb = probs = None

    def __init__(self, picture: Picture, found: Instances, names: dict[int, str], speed: dict[str, float]) -> None:
        self._picture = picture
        self.path = picture.name
        self.orig_shape = picture.shape
        self.names = names
        self.speed = speed
        self.save_dir: str | None = None
        columns = [found.boxes, np.ones(len(found)) if found.scores is None else found.scores, found.classes]
        self.boxes = Boxes(np.column_stack(columns).astype(np.float32), picture.shape)

    @cached_property
    def orig_img(self) -> Array:
        """The BGR pixels. A large JPEG is decoded in full only when they are asked for."""
        return self._picture.full_pixels()

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Any) -> Self:
        part = copy.copy(self)
        part.boxes = self.boxes[rows]
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Result of {self.path}, {self.orig_shape[1]}×{self.orig_shape[0]}: {self.verbose()}>"

    def cpu(self) -> Self:
        return self

    numpy = cpu

    def verbose(self) -> str:
        """Such as "2 person, 1 dog"."""
        counts = Counter(self.names[int(number)] for number in self.boxes.cls.tolist())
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
    ) -> Any:
        """A copy of the image, or of `img`, with the objects drawn: a BGR array or, with `pil`, a PIL image."""
        canvas = np.array(self.orig_img if img is None else img, order="C")
        if boxes:
            data = self.boxes.data.numpy()
            found = Instances(data[:, :4], data[:, 5].astype(int), data[:, 4] if conf else None)
            draw_objects(canvas, found, self.names if labels else None, line_width, font_size)
        if show:
            show_image(canvas, "lookonce", 0)
        if save:
            write_image(Path(filename or self._default_filename), canvas)
        return Image.fromarray(canvas[..., ::-1]) if pil else canvas

    def show(self, **drawing: Any) -> None:
        self.plot(show=True, **drawing)

    def save(self, filename: str | os.PathLike[str] | None = None, **drawing: Any) -> str:
        self.plot(save=True, filename=filename, **drawing)
        return os.fspath(filename or self._default_filename)

    @property
    def _default_filename(self) -> str:
        return f"results_{file_stem(self.path)}.jpg"

    def save_txt(self, txt_file: str | os.PathLike[str], save_conf: bool = False) -> str:
        """Append a YOLO label row for each object. With no objects, no file is made."""
        columns = [self.boxes.cls, self.boxes.xywhn, *([self.boxes.conf] if save_conf else [])]
        if rows := np.column_stack(columns).tolist():
            path = Path(txt_file)
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("a") as file:
                    file.writelines(" ".join(f"{value:g}" for value in row) + "\n" for row in rows)
        return os.fspath(txt_file)

    def save_crop(self, save_dir: str | os.PathLike[str], file_name: str | os.PathLike[str] = "im.jpg") -> None:
        """Save each object, with a small margin, in a folder named after its class. No file is replaced."""
        stem = Path(file_name).stem
        for (x, y, width, height), number in zip(self.boxes.xywh.tolist(), self.boxes.cls.tolist(), strict=True):
            reach_x, reach_y = width * 0.51 + 5, height * 0.51 + 5
            crop = self.orig_img[
                max(int(y - reach_y), 0) : int(y + reach_y), max(int(x - reach_x), 0) : int(x + reach_x)
            ]
            folder = Path(save_dir, _safe_name(self.names[int(number)]))
            paths = (folder / f"{stem}{'' if repeat == 1 else f'-{repeat}'}.jpg" for repeat in count(1))
            write_image(next(path for path in paths if not path.exists()), crop)

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        corners = self.boxes.xyxyn if normalize else self.boxes.xyxy
        return [
            {
                "name": self.names[int(number)],
                "class": int(number),
                "confidence": round(score, decimals),
                "box": {key: round(value, decimals) for key, value in zip(("x1", "y1", "x2", "y2"), box, strict=True)},
            }
            for box, score, number in zip(
                corners.tolist(), self.boxes.conf.tolist(), self.boxes.cls.tolist(), strict=True
            )
        ]

    def to_json(self, normalize: bool = False, decimals: int = 5) -> str:
        return json.dumps(self.summary(normalize, decimals), indent=2, ensure_ascii=False)


def file_stem(source: str) -> str:
    """The name of a path or a URL, without its suffix, fit to name a file."""
    return _safe_name(Path(source.partition("?")[0] if "://" in source else source).stem)


def _safe_name(name: str) -> str:
    """A class name comes from a checkpoint, and must not lead out of the folder."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.*$', "_", name)
