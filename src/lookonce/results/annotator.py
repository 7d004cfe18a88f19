"""Drawing by hand, in the style of `Result.plot`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from lookonce.errors import UsageError
from lookonce.geometry.boxes import clip, to_centre_size, to_corners
from lookonce.geometry.types import Array
from lookonce.media.output import free_image_path, write_image
from lookonce.media.windows import show_image
from lookonce.results.arrays import as_array
from lookonce.results.drawing import CaptionPlaces, Colour, Style, caption, class_colour, draw_lines, draw_pose, ink_on
from lookonce.results.fonts import font_for


def colors(number: Any, bgr: bool = False) -> Colour:
    """Return the colour that `Result.plot` gives a class or a track, as RGB or, with `bgr`, as OpenCV takes it."""
    blue, green, red = class_colour(int(number))
    return (blue, green, red) if bgr else (red, green, blue)


class Annotator:
    """Draws boxes, text, masks and keypoints. Coordinates are in the image's pixels, from its top left corner.

    Args:
        im: An array of height × width × 3 bytes, which is drawn on in place; or a PIL image, which is copied. Colours
            are in the order of its channels.
        line_width: In pixels. By default it follows the image's size.
        font_size: In pixels. By default it follows `line_width` or the image's size.
        font, pil, example: Accepted as in ultralytics, without effect. A font is chosen by each text's letters.

    Attributes:
        im: The array that is drawn on.
        lw, tf, sf: The line width, and a matching thickness and scale for `cv2.putText`.

    Example:
        >>> annotator = Annotator(frame)
        >>> for box in result.boxes:
        ...     annotator.box_label(box.xyxy[0], result.names[int(box.cls)], colors(box.cls, bgr=True))
        >>> cv2.imwrite("drawn.jpg", annotator.result())
    """

    def __init__(
        self,
        im: Array | Image.Image,
        line_width: int | None = None,
        font_size: int | None = None,
        font: str = "",
        pil: bool = False,
        example: Any = "",
    ) -> None:
        self._is_rgb = isinstance(im, Image.Image)
        self.im: Array = (
            np.array(im.convert("RGB")) if isinstance(im, Image.Image) else np.require(im, None, ["C", "W"])
        )
        if self.im.shape[2:] != (3,) or self.im.dtype != np.uint8:
            raise UsageError(f"Annotator draws on height × width × 3 bytes, not on {self.im.shape} of {self.im.dtype}.")
        self._style = Style(line_width and int(line_width), font_size and int(font_size))
        self.lw, self._font_size = self._style.line_and_font(self.im)
        self.tf, self.sf = max(self.lw - 1, 1), self.lw / 3
        self._places = CaptionPlaces(self.im)

    def box_label(
        self,
        box: Any,
        label: str = "",
        color: Sequence[int] = (128, 128, 128),
        txt_color: Sequence[int] | None = None,
        rotated: bool = False,
    ) -> None:
        """Draw a box with a caption. `box` is x1, y1, x2, y2, or the corners of a rotated one as 4 × 2."""
        points = as_array(box, float).reshape(-1, 2)
        corners = np.rint([*points.min(axis=0), *points.max(axis=0)]).astype(int).tolist()
        if len(points) > 2:
            draw_lines(self.im, [points], _colour(color), self.lw, closed=True)
        else:
            self.rectangle(corners, outline=color, width=self.lw)
        if label:
            patch = self._caption(label, _colour(color), txt_color)[: len(self.im), : self.im.shape[1]]
            rows, columns = self._places.take(corners, patch, self.lw)
            self._paste(patch, columns.start, rows.start)

    def rectangle(
        self, xy: Any, fill: Sequence[int] | None = None, outline: Sequence[int] | None = None, width: int = 1
    ) -> None:
        """Fill or outline the rectangle x1, y1, x2, y2."""
        x1, y1, x2, y2 = np.rint(as_array(xy, float)).astype(int).ravel().tolist()
        for colour, thickness in ((fill, cv2.FILLED), (outline, width)):
            if colour is not None:
                cv2.rectangle(self.im, (x1, y1), (x2 - 1, y2 - 1), _colour(colour), thickness)

    def text(
        self,
        xy: Any,
        text: str,
        txt_color: Sequence[int] = (255, 255, 255),
        anchor: str = "top",
        box_color: Sequence[int] = (),
    ) -> None:
        """Write lines of text with their top left corner at `xy` or, with `anchor="bottom"`, their bottom left.

        They lie on `box_color`, or else on black or white, whichever sets them off.
        """
        background = _colour(box_color) if len(box_color) else ink_on(_colour(txt_color))
        patches = [self._caption(line, background, txt_color) for line in str(text).splitlines()]
        left, top = as_array(xy, float).astype(int).tolist()
        top -= sum(map(len, patches)) if anchor == "bottom" else 0
        for patch in patches:
            self._paste(patch, left, top)
            top += len(patch)

    def masks(
        self, masks: Any, colors: Iterable[Sequence[int]], im_gpu: Any = None, alpha: float = 0.5, **_: Any
    ) -> None:
        """Tint N masks, which cover the image as `result.masks.data` does, each with its colour."""
        for mask, colour in zip(as_array(masks), colors, strict=False):
            inside = cv2.resize(mask.astype(np.float32), self.im.shape[1::-1]) > 0.5
            self.im[inside] = (1 - alpha) * self.im[inside] + alpha * np.array(_colour(colour))

    def kpts(self, kpts: Any, shape: Any = None, radius: int | None = None, kpt_line: bool = True, **_: Any) -> None:
        """Draw one object's keypoints, K × 2 or K × 3. With `kpt_line`, a person's are joined."""
        draw_pose(
            self.im, as_array(kpts, float), Style(point_radius=radius, skeleton=None if kpt_line else ()), self.lw
        )

    def get_txt_color(self, color: Sequence[int] = (128, 128, 128), txt_color: Any = None) -> Colour:
        """Return black or white, whichever is easier to read on `color`."""
        return ink_on(_colour(color))

    def result(self, pil: bool = False) -> Any:
        """Return the drawing as an array or, with `pil`, as an RGB PIL image."""
        return Image.fromarray(self._bgr()[..., ::-1]) if pil else self.im

    def save(self, filename: str | os.PathLike[str] = "image.jpg") -> None:
        """Write the drawing in the format that the suffix names."""
        write_image(Path(filename), self._bgr())

    def show(self, title: str | None = None) -> None:
        """Show the drawing in a window until a key is pressed, or in a notebook's cell."""
        show_image(self._bgr(), title or "lookonce", 0)

    def _bgr(self) -> Array:
        return cv2.cvtColor(self.im, cv2.COLOR_RGB2BGR) if self._is_rgb else self.im

    def _caption(self, text: str, background: Colour, ink: Sequence[int] | None) -> Array:
        return caption(
            str(text), font_for(str(text)) or "", self._font_size, background, None if ink is None else _colour(ink)
        )

    def _paste(self, patch: Array, left: int, top: int) -> None:
        patch = patch[max(-top, 0) :, max(-left, 0) :]
        region = self.im[max(top, 0) :, max(left, 0) :][: patch.shape[0], : patch.shape[1]]
        region[:] = patch[: region.shape[0], : region.shape[1]]


def save_one_box(
    xyxy: Any,
    im: Array,
    file: str | os.PathLike[str] = "im.jpg",
    gain: float = 1.02,
    pad: int = 10,
    square: bool = False,
    BGR: bool = False,
    save: bool = True,
) -> Array:
    """Cut a box out of a BGR image, with its sides times `gain` plus `pad`, and save it as a new JPEG.

    Returns the crop as RGB or, with `BGR`, as it is.
    """
    box = to_centre_size(as_array(xyxy, float).reshape(-1, 4)[:1])
    box[:, 2:] = (box[:, 2:].max() if square else box[:, 2:]) * gain + pad
    left, top, right, bottom = clip(to_corners(box), im.shape[:2])[0].astype(int).tolist()
    crop = im[top:bottom, left:right]
    if save:
        write_image(free_image_path(Path(file).parent, Path(file).stem), crop)
    return crop if BGR else crop[..., ::-1]


def _colour(values: Sequence[int]) -> Colour:
    first, second, third = map(int, values[:3])
    return first, second, third
