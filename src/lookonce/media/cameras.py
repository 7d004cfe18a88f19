"""One connection to a webcam or a network stream."""

import ssl
import sys
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import cv2

from lookonce.errors import LookonceError
from lookonce.geometry.types import Array

# For each frame, a function that converts it to BGR, so that dropped frames cost less; and the stated FPS, or 0.
Frames = Generator[tuple[Callable[[], Array], float]]
SILENCE_SECONDS = 5.0  # after which a connection counts as lost
_OPENING_SECONDS, _SEGMENT_SECONDS = 10.0, 30.0
# Packets over UDP get lost, and smear the image. What probing reads is delivered late.
_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000", "fpsprobesize": "0", "tls_verify": "1"}


def prepare(address: str) -> None:
    """Do in the caller's thread what a reader's cannot. Raises if this address needs PyAV, which is not installed."""
    if address.isdecimal() and sys.platform == "darwin":
        cv2.VideoCapture(int(address)).release()  # macOS asks for the user's permission only from the main thread
    if not address.isdecimal() and not (find_spec("av") and find_spec("certifi")):
        raise LookonceError(
            f"The stream {address} needs PyAV. Install lookonce's 'video' extra, or: pip install av certifi"
        )


def connect(address: str) -> Frames:
    """Yield the frames of a camera number or a URL until it ends. A ConnectionError never quotes the address."""
    return _webcam(int(address)) if address.isdecimal() else _network(address)


def _webcam(number: int) -> Frames:
    capture = cv2.VideoCapture(number)
    try:
        if not capture.isOpened():
            raise ConnectionError("there is no such camera, or another program holds it")
        while True:
            has_frame, pixels = capture.read()
            if not has_frame:
                return
            yield pixels.view, capture.get(cv2.CAP_PROP_FPS)
    finally:
        capture.release()


def _network(address: str) -> Frames:
    import av

    try:
        silence = _SEGMENT_SECONDS if ".m3u8" in address.lower() else SILENCE_SECONDS
        with av.open(
            address, options=_OPTIONS | {"ca_file": _authorities()}, timeout=(_OPENING_SECONDS, silence)
        ) as container:
            if not container.streams.video:
                raise ConnectionError("it carries no video")
            in_segments = "hls" in container.format.name
            if in_segments and container.duration:
                raise ConnectionError("it is a finished recording, and not live. Save it as an MP4 first")
            stream = container.streams.video[0]
            origin = None
            fps = float(stream.guessed_rate or 0)
            for packet in container.demux(stream):
                with suppress(av.InvalidDataError):  # one corrupt packet does not end a stream
                    for frame in packet.decode():
                        if in_segments:  # seconds of frames arrive at once, and all but the last would be dropped
                            origin = _wait_until_due(frame.time or 0, origin)
                        yield partial(_as_bgr, frame), fps
    except av.FFmpegError as error:
        raise ConnectionError(
            "it did not answer in time" if isinstance(error, av.ExitError) else error.strerror
        ) from None


def _as_bgr(frame: Any) -> Array:
    return frame.to_ndarray(format="bgr24")


def _authorities() -> str:
    """Return the file of trusted certificates. The FFmpeg in PyAV's wheels does not know where the system has them."""
    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()


def _wait_until_due(seconds: float, origin: float | None) -> float:
    """Sleep until the frame stamped `seconds` is due, and return the origin for the next frame.

    `origin` is the clock's time at the stream's zero. It is reset after a delay, or a jump in the stream.
    """
    if origin is None or not -0.5 < (early := origin + seconds - time.monotonic()) < 2:
        return time.monotonic() - seconds
    time.sleep(max(early, 0))
    return origin
