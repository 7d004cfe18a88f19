"""COCO's run-length encoding: the lengths of alternating runs of 0 and 1, column by column through the image."""

from typing import Any

import numpy as np

from lookonce.geometry.masks import Mask, PixelMask, Window
from lookonce.geometry.types import Shape


def decode_mask(encoded: Any, shape: Shape) -> Mask:
    """Decode COCO's RLE. Raises ValueError, TypeError or LookupError unless it fits an image of this shape."""
    counts = encoded["counts"]
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64)
    if tuple(encoded["size"]) != shape or runs.min() < 0 or runs.sum() != shape[0] * shape[1]:
        raise ValueError("the runs do not fill the image")
    return PixelMask(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape[::-1]).T)


def encode_mask(mask: Mask, shape: Shape) -> dict[str, Any]:
    """Encode a mask in an image of this shape as COCO's compressed RLE."""
    columns = mask.over(Window(mask.window.left, 0, mask.window.right, shape[0])).T.ravel()
    changes = np.flatnonzero(np.diff(columns, prepend=False, append=False)) + mask.window.left * shape[0]
    total = shape[0] * shape[1]
    return {"size": list(shape), "counts": _packed(np.diff([0, *changes[changes < total], total]).tolist())}


# A number is groups of five bits, lowest first, with a sixth for "more follows", each a character from "0".
# From the fourth on, it is the difference from the run two before.


def _unpacked(text: str) -> list[int]:
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - 48 for character in text):
        value |= (code & 31) << bits
        bits += 5
        if bits > 60:
            raise ValueError("a run is too long")
        if not code & 32:
            value -= (1 << bits) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def _packed(runs: list[int]) -> str:
    characters = []
    for index, run in enumerate(runs):
        value = run - runs[index - 2] if index > 2 else run
        more = True
        while more:
            code, value = value & 31, value >> 5
            more = value != (-1 if code & 16 else 0)
            characters.append(chr(48 + code + 32 * more))
    return "".join(characters)
