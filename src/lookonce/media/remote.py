"""Telling what a URL holds."""

import os
import tempfile
import weakref
from pathlib import Path
from typing import Literal

from lookonce.addresses import without_secrets
from lookonce.errors import DataError
from lookonce.media.images import is_image_name
from lookonce.media.video import VideoFile, is_video_name
from lookonce.support.files import writing

Kind = Literal["image", "video", "live"]
LIVE_SCHEMES = ("rtsp://", "rtsps://", "rtmp://", "rtmps://", "srt://", "tcp://", "udp://")
_ASKING_SECONDS = 5


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


class UrlKinds:
    """By the suffix or else by the server's headers. After one has proved an image, the rest are taken to be."""

    def __init__(self) -> None:
        self._latest: Kind | None = None

    def of(self, url: str) -> Kind:
        from lookonce.support.download import opened

        name = url.partition("?")[0].rpartition("/")[2]
        if is_image_name(name) or (self._latest == "image" and not is_video_name(name)):
            return "image"
        if name.lower().endswith((".m3u8", ".mjpg", ".mjpeg")):
            return "live"
        try:
            with opened(url, _ASKING_SECONDS) as response:
                content, is_finite = response.headers.get_content_type(), "Content-Length" in response.headers
        except DataError as error:  # a file that is gone; or a camera that is off, or has another way of logging in
            is_gone = getattr(error.__context__, "code", None) in (404, 410)
            return "video" if is_video_name(name) else "image" if is_gone else self._latest or "live"
        if content.startswith("multipart/") or "mpegurl" in content:
            self._latest = "live"
        elif content.startswith("video/") or is_video_name(name):
            is_finite |= is_video_name(name) and not name.lower().endswith((".ts", ".flv"))
            self._latest = "video" if is_finite else "live"
        else:
            self._latest = "image"
        return self._latest


def downloaded_video(url: str) -> VideoFile:
    """In a temporary file, which lasts as long as any result needs it."""
    from lookonce.support.download import download_into

    handle, path = tempfile.mkstemp(prefix="lookonce-")
    video = VideoFile(path, without_secrets(url))
    weakref.finalize(video, os.unlink, path)
    with writing(Path(path)), open(handle, "wb") as file:
        download_into(file, url)
    return video
