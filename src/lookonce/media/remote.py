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
    """Say whether a name is an http or https URL."""
    return name.lower().startswith(("http://", "https://"))


class UrlKinds:
    """Tells images, video files and live streams apart by a URL's suffix, or else by the server's headers.

    Once one URL has proved to be an image, later ones without a video's suffix are taken to be images without asking.
    """

    def __init__(self) -> None:
        self._latest: Kind | None = None

    def of(self, url: str) -> Kind:
        """Return what kind of source a URL is."""
        from lookonce.support.download import opened

        name = url.partition("?")[0].rpartition("/")[2]
        if is_image_name(name) or (self._latest == "image" and not is_video_name(name)):
            return "image"
        if name.lower().endswith((".m3u8", ".mjpg", ".mjpeg")):
            return "live"
        try:
            with opened(url, _ASKING_SECONDS) as response:
                content = response.headers.get_content_type()
                is_finite = "Content-Length" in response.headers
        except DataError as error:  # a file that is gone; or a camera that is off, or has another way of logging in
            is_gone = getattr(error.__context__, "code", None) in (404, 410)
            if is_video_name(name):
                return "video"
            return "image" if is_gone else self._latest or "live"
        if content.startswith("multipart/") or "mpegurl" in content:
            self._latest = "live"
        elif content.startswith("video/") or is_video_name(name):
            is_finite |= is_video_name(name) and not name.lower().endswith((".ts", ".flv"))
            self._latest = "video" if is_finite else "live"
        else:
            self._latest = "image"
        return self._latest


def downloaded_video(url: str) -> VideoFile:
    """Download a video to a temporary file, which lasts as long as any result needs it."""
    from lookonce.support.download import download_into

    handle, path = tempfile.mkstemp(prefix="lookonce-")
    video = VideoFile(path, without_secrets(url))
    weakref.finalize(video, os.unlink, path)
    with writing(Path(path)), open(handle, "wb") as file:
        download_into(file, url)
    return video
