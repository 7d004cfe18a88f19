"""Reading frames at their own size from a video whose size changes.

OpenCV stretches every frame to the size that it found on opening the file, and does not tell. A size changes only at a
keyframe, so each keyframe is also opened as a video of its own. Where its size differs, its group of pictures (GOP) is
decoded from there.
"""

import io
import math
import re
import struct
from typing import Any

import cv2
import numpy as np

from lookonce.geometry.letterbox import resize
from lookonce.geometry.types import Array, Shape

# By codec: what a keyframe holds if it can be decoded alone. One that cannot keeps the size of those before it.
_HEADERS = {
    b"h264": rb"\0\0\x01[\x27\x47\x67].*?\0\0\x01[\x25\x45\x65]",  # a sequence parameter set, then an IDR slice
    b"hevc": rb"\0\0\x01\x42",  # a sequence parameter set
    b"mpg2": rb"\0\0\x01\xb3",  # a sequence header
    b"FMP4": rb"\0\0\x01\x20",  # a video object layer
    b"MJPG": rb"\xff\xd8",
    b"VP80": b"",
    b"VP90": b"",
}
_IVF_CODECS = (b"VP80", b"VP90")  # their packets cannot simply be joined


class SizeChanges:
    """Watches a video's size. It reads the packets beside the capture that decodes them, one keyframe ahead."""

    def __init__(self, path: Any) -> None:
        self._packets = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
        self._packets.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        self._codec = (int(self._packets.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
        self._quarter_turns = round(self._packets.get(cv2.CAP_PROP_ORIENTATION_META) / 90)
        self._stated_shape = self._shape = _shape_of(self._packets)
        self._gop: _Clip | None = None
        with open(path, "rb") as file:
            has_timestamps = file.read(4) != b"RIFF"  # an AVI only counts its frames
        self._packet_clock, self._frame_clock = _Clock(has_timestamps), _Clock(has_timestamps)
        self._next_keyframe: tuple[int, float] | None = None
        self._last_probe: tuple[bytes, Shape | None] = b"", None
        if self._codec in _HEADERS:
            self._read_to_keyframe(keep=False)
        if self._next_keyframe:
            self._shape_at(self._packet())  # now, while the other capture opens

    @property
    def is_changed(self) -> bool:
        """Whether the current frame's size is not the one that OpenCV gives."""
        return self._shape != self._stated_shape

    def advance(self, seconds: float, *, after_damage: bool) -> None:
        """Follow the capture to its next frame, which is stamped `seconds`."""
        now = self._frame_clock.tick(seconds)
        while self._next_keyframe is not None and self._next_keyframe <= now:
            keyframe = self._packet()
            is_needed = False
            if shape := self._shape_at(keyframe):
                self._shape = shape
                is_needed = self.is_changed and self._next_keyframe == now
            rest = self._read_to_keyframe(keep=is_needed)
            self._gop = _Clip(self._codec, [keyframe, *rest]) if is_needed else None
        if self._gop and (after_damage or not self._gop.capture.grab()):
            self._gop = None

    def restored(self, stretched: Array) -> Array:
        """Return the current frame upright and at its own size. One that its GOP does not give is resized back."""
        if self._gop and (frame := self._gop.capture.retrieve())[0]:
            return np.ascontiguousarray(np.rot90(frame[1], -self._quarter_turns))
        return resize(stretched, self._shape[::-1] if self._quarter_turns % 2 else self._shape)

    def _shape_at(self, keyframe: bytes) -> Shape | None:
        """Return a keyframe's size, or None if it cannot be decoded alone."""
        if keyframe != self._last_probe[0]:
            shape = (0, 0)
            if re.search(_HEADERS[self._codec], keyframe, re.DOTALL):
                clip = _Clip(self._codec, [keyframe])
                shape = _shape_of(clip.capture)
            self._last_probe = keyframe, shape if min(shape) > 0 else None
        return self._last_probe[1]

    def _read_to_keyframe(self, *, keep: bool) -> list[bytes]:
        """Go on to the next keyframe. With `keep`, return the packets before it."""
        passed = []
        self._next_keyframe = None
        while self._packets.grab():
            seconds = self._packets.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if self._packets.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME):
                self._next_keyframe = self._packet_clock.tick(seconds)
                break
            self._packet_clock.skip(seconds)
            if keep:
                passed.append(self._packet())
        return passed

    def _packet(self) -> bytes:
        retrieved, data = self._packets.retrieve()
        return data.tobytes() if retrieved else b""


class _Clock:
    """Puts timestamps in order, though they start anew where recordings were joined."""

    def __init__(self, has_timestamps: bool) -> None:
        self._has_timestamps = has_timestamps
        self._frames = self._restarts = 0
        self._latest = -math.inf

    def tick(self, seconds: float) -> tuple[int, float]:
        """Return the sort key of the next frame, which is shown after all those before it."""
        if seconds <= self._latest:
            self._restarts += 1
        self._frames += 1
        self._latest = seconds
        return (self._restarts, seconds) if self._has_timestamps else (0, self._frames)

    def skip(self, seconds: float) -> None:
        """Pass a frame that may be stored out of order, as B-frames are."""
        self._frames += 1
        self._latest = max(self._latest, seconds)


class _Clip:
    """Packets from a keyframe on, opened as a video in memory."""

    def __init__(self, codec: bytes, packets: list[bytes]) -> None:
        if codec in _IVF_CODECS:
            header = struct.pack("<4sHH4sHHIIII", b"DKIF", 0, 32, codec, 0, 0, 30, 1, len(packets), 0)
            packets = [header, *(struct.pack("<IQ", len(data), number) + data for number, data in enumerate(packets))]
        self._file = io.BytesIO(b"".join(packets))  # it must outlive the capture's reads
        self.capture = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]


def _shape_of(capture: cv2.VideoCapture) -> Shape:
    return int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
