"""Telling whether a video file is whole. Its frame count cannot: in most containers that is only an estimate."""

import os
from collections.abc import Iterator
from typing import BinaryIO

_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_cut_short(path: str) -> bool:
    """Say whether an MP4, MOV, AVI, MKV or WebM file is shorter than it states. A streamed one states no length."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(256)
        if start[:4] == b"RIFF":
            return 8 + int.from_bytes(start[4:8], "little") > size
        if start[:4] == _MATROSKA and _SEGMENT in start:
            offset = start.index(_SEGMENT) + 4
            # The length is an EBML integer: its leading zeros give its size in bytes, and all ones mean unknown.
            digits = 9 - start[offset : offset + 1].ljust(1, b"\xff")[0].bit_length()
            unknown = (1 << 7 * digits) - 1
            length = int.from_bytes(start[offset : offset + digits]) & unknown
            return length != unknown and offset + digits + length > size
        return start[4:8] in (b"ftyp", b"moov") and _has_a_box_beyond(file, size)


def is_finished_mp4(path: str) -> bool:
    """Say whether a file ends with its whole index, as an MP4 that OpenCV has finished does."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return (b"moov", size) in _boxes(file, size)


def _has_a_box_beyond(file: BinaryIO, size: int) -> bool:
    # Some cameras append data of their own, which is not a box.
    return any(end > size and kind in (b"mdat", b"moov", b"moof") for kind, end in _boxes(file, size))


def _boxes(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int]]:
    """Yield the type of each top-level box of an MP4, and the offset at which it says that it ends."""
    offset = 0
    while offset + 8 <= size:
        file.seek(offset)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if length < 8:
            return
        offset += length
        yield header[4:8], offset
