"""Whether a video file is whole. Its count of frames cannot tell: in most containers that is only an estimate."""

import os
from collections.abc import Iterator
from typing import BinaryIO

_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_cut_short(path: str) -> bool:
    """By the lengths that MP4, MOV, AVI, MKV and WebM state. A file that was written as a stream states none."""
    with open(path, "rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(256)
        if start[:4] == b"RIFF":
            return 8 + int.from_bytes(start[4:8], "little") > size
        if start[:4] == _MATROSKA and _SEGMENT in start:
            place = start.index(_SEGMENT) + 4
            digits = 9 - start[place : place + 1].ljust(1, b"\xff")[0].bit_length()
            unknown = (1 << 7 * digits) - 1
            length = int.from_bytes(start[place : place + digits]) & unknown
            return length != unknown and place + digits + length > size
        return start[4:8] in (b"ftyp", b"moov") and _has_a_box_beyond(file, size)


def is_finished_mp4(path: str) -> bool:
    """Whether the file ends with the whole of its index, as an MP4 that OpenCV has written does."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return (b"moov", size) in _boxes(file, size)


def _has_a_box_beyond(file: BinaryIO, size: int) -> bool:
    # Some cameras append data of their own, which is not a box.
    return any(end > size and kind in (b"mdat", b"moov", b"moof") for kind, end in _boxes(file, size))


def _boxes(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int]]:
    """The type of each top-level box of an MP4, and the offset at which it says that it ends."""
    place = 0
    while place + 8 <= size:
        file.seek(place)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if length < 8:
            return
        place += length
        yield header[4:8], place
