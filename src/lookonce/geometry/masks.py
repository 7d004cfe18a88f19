"""Instance masks. Each stays in the compact form that it came in, and makes its window's pixels on demand."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lookonce.geometry.matrices import between_pixels, move_boxes, move_points, shift
from lookonce.geometry.types import Array, Shape

_FINENESS = 5  # COCO traces an outline on a grid so many times finer than the pixels


class Window(NamedTuple):
    """A rectangle of whole pixels. `right` and `bottom` lie just outside it, and `&` intersects two."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def around(box: Sequence[float], shape: Shape) -> "Window":
        """Return the smallest window around a box (x1, y1, x2, y2), clipped to an image of this shape."""
        x1, y1, x2, y2 = box
        return Window(math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)) & Window(0, 0, shape[1], shape[0])

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    def __and__(self, other: "Window") -> "Window":
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Window(left, top, max(min(self.right, other.right), left), max(min(self.bottom, other.bottom), top))

    def within(self, left: int = 0, top: int = 0) -> tuple[slice, slice]:
        """Return the window's rows and columns in an array whose first pixel is at (`left`, `top`)."""
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)


class Mask(ABC):
    """The pixels of one object."""

    window: Window  # no pixel of the object lies outside it

    @abstractmethod
    def pixels(self) -> Array:
        """Return a boolean array of the window's shape."""

    def over(self, window: Window) -> Array:
        """Return the mask as a boolean array over another window."""
        flags = np.zeros(window.shape, bool)
        shared = window & self.window
        if all(shared.shape):
            flags[shared.within(*window[:2])] = self.pixels()[shared.within(*self.window[:2])]
        return flags

    def moved(self, matrix: Array, shape: Shape) -> "Mask":
        """Warp the mask by a 3 × 3 matrix onto a canvas of this shape."""
        window = Window.around(move_boxes(np.array([self.window], float), matrix)[0], shape)
        if not all(window.shape + self.window.shape):
            return PixelMask(np.zeros(window.shape, bool), *window[:2])
        local = between_pixels(shift(-window.left, -window.top) @ matrix @ shift(*self.window[:2]))
        warped = cv2.warpPerspective(self.pixels() * np.uint8(255), local, window.shape[::-1])
        return PixelMask(warped > 127, *window[:2])

    def outlines(self) -> list[Array]:
        """Trace each part, largest first, as P × 2 points at the centres of its outer pixels. Holes are ignored."""
        if not all(self.window.shape):
            return []
        contours, _ = cv2.findContours(self.pixels().view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        origin = np.array(self.window[:2], np.float32) + 0.5
        return [part[:, 0].astype(np.float32) + origin for part in sorted(contours, key=cv2.contourArea, reverse=True)]

    def outer_edges(self) -> list[Array]:
        """Trace each part, largest first, as P × 2 points at the corners of its pixels, so that it loses none."""
        corners = np.pad(self.pixels().repeat(2, axis=0).repeat(2, axis=1), 1).view(np.uint8)
        contours, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        parts = (part[:, 0] // 2 for part in sorted(contours, key=cv2.contourArea, reverse=True))
        return [
            part[(part != np.roll(part, 1, axis=0)).any(axis=1)] + np.array(self.window[:2], float) for part in parts
        ]


class PixelMask(Mask):
    """A bitmap of one bit a pixel, cropped to the pixels that are set."""

    def __init__(self, flags: Array, left: int = 0, top: int = 0) -> None:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(flags).view(np.uint8)) if flags.size else (0,) * 4
        self.window = Window(left + x, top + y, left + x + width, top + y + height)
        self._bits = np.packbits(flags[y : y + height, x : x + width], axis=1)

    def pixels(self) -> Array:
        return np.unpackbits(self._bits, axis=1, count=self.window.shape[1]).view(bool)


class OutlineMask(Mask):
    """The union of some polygons, each P × 2, with exactly the pixels that pycocotools gives it."""

    def __init__(self, parts: Sequence[Array], shape: Shape) -> None:
        self.parts = parts
        points = np.concatenate(parts)
        self.window = Window.around([*points.min(axis=0) - 0.5, *points.max(axis=0) + 0.5], shape)

    def pixels(self) -> Array:
        height, width = self.window.shape
        left, top = self.window[:2]
        flags = np.zeros((height, width), bool)
        for part in self.parts:
            columns, rows = _crossings(part)
            inside = (columns >= left) & (columns < left + width)
            toggles = np.zeros((height + 1, width), np.uint8)
            np.add.at(toggles, ((rows[inside] - top).clip(0, height), columns[inside] - left), 1)
            flags |= (np.bitwise_xor.accumulate(toggles[:-1]) & 1).view(bool)
        return flags

    def moved(self, matrix: Array, shape: Shape) -> Mask:
        return OutlineMask([move_points(part, matrix) for part in self.parts], shape)


def _crossings(outline: Array) -> tuple[Array, Array]:
    """Find where an outline crosses the middle of a column of pixels. Returns the columns and the rows below."""
    start = (outline.astype(np.float64) * _FINENESS + 0.5).astype(np.int64)
    end = np.roll(start, -1, axis=0)
    edges = np.arange(len(start))
    extents = np.abs(end - start)
    lengths = extents.max(axis=1)
    longer_axis = extents.argmax(axis=1)
    backwards = (start > end)[edges, longer_axis, None]
    start, end = np.where(backwards, end, start), np.where(backwards, start, end)
    edge = np.repeat(edges, lengths + 1)
    along = np.arange(len(edge)) - (np.cumsum(lengths + 1) - lengths - 1)[edge]
    slopes = (end - start) / np.maximum(lengths, 1)[:, None]

    def coordinate(axis: int, points: Array | slice) -> Array:
        own = edge[points]
        return np.floor(start[:, axis][own] + slopes[:, axis][own] * along[points] + 0.5).astype(np.int64)

    x = coordinate(0, slice(None))
    left = np.minimum(x[1:], x[:-1])
    before = np.flatnonzero((x[1:] != x[:-1]) & (left % _FINENESS == _FINENESS // 2) & (along[1:] > 0))
    fine_rows = np.minimum(coordinate(1, before), coordinate(1, before + 1))
    rows = -((_FINENESS // 2 - fine_rows) // _FINENESS)  # rounded up
    return left[before] // _FINENESS, rows


class LogitMask(Mask):
    """A predicted mask, as the low-resolution logits under its box. Its size does not grow with the image's."""

    def __init__(self, logits: Array, stride: int, to_input: Array, window: Window) -> None:
        """`to_input` leads from the image to the network's input, counted from the corner of `logits`."""
        self._logits = logits
        self._stride = stride
        self._to_input = to_input
        self.window = window

    def pixels(self) -> Array:
        if not all(self.window.shape):
            return np.zeros(self.window.shape, bool)
        fine = cv2.resize(self._logits, None, fx=self._stride, fy=self._stride, interpolation=cv2.INTER_LINEAR)
        local = between_pixels(self._to_input @ shift(*self.window[:2]))[:2]
        if local[0, 0] == local[1, 1] == 1:
            left, top = round(local[0, 2]), round(local[1, 2])
            return fine[self.window.within(self.window.left - left, self.window.top - top)] > 0
        how = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
        return cv2.warpAffine(fine, local, self.window.shape[::-1], **how) > 0  # type: ignore[call-overload]


class ShiftedMask(Mask):
    """Another mask, moved by whole pixels."""

    def __init__(self, mask: Mask, right: int, down: int) -> None:
        left, top, *_ = mask.window
        height, width = mask.window.shape
        self._mask = mask
        self.window = Window(left + right, top + down, left + right + width, top + down + height)

    def pixels(self) -> Array:
        return self._mask.pixels()


class JoinedMask(Mask):
    """The union of several masks."""

    def __init__(self, parts: Sequence[Mask]) -> None:
        lefts, tops, rights, bottoms = zip(*(part.window for part in parts), strict=True)
        self._parts = parts
        self.window = Window(min(lefts), min(tops), max(rights), max(bottoms))

    def pixels(self) -> Array:
        flags = np.zeros(self.window.shape, bool)
        for part in self._parts:
            flags[part.window.within(*self.window[:2])] |= part.pixels()
        return flags


def joined_outline(parts: Sequence[Array]) -> Array:
    """Join outlines into one P × 2 polygon, in which a bridge of no width leads to each part and back."""
    if not parts:
        return np.zeros((0, 2), np.float32)
    whole = parts[0]
    for part in parts[1:]:
        here = int(np.square(whole - part.mean(axis=0)).sum(axis=1).argmin())
        there = int(np.square(part - whole[here]).sum(axis=1).argmin())
        whole = np.concatenate([whole[: here + 1], part[there:], part[: there + 1], whole[here:]])
    return whole if len(whole) >= 3 else np.resize(whole, (3, 2))
