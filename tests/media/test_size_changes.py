import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import numbered_frame, write_video

SHAPES = [(64, 96), (192, 128), (64, 96)]


def changing_video(name, codec):
    """Twelve frames of noise at each of `SHAPES`, each size from an encoder of its own."""
    random, colours = np.random.default_rng(0), "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(name, "w") as file:
        stream = file.add_stream(codec, 25, height=SHAPES[0][0], width=SHAPES[0][1], pix_fmt=colours)
        for part, shape in enumerate(SHAPES):
            encoder = av.CodecContext.create(codec, "w")
            encoder.height, encoder.width = shape
            encoder.pix_fmt, encoder.time_base, encoder.gop_size = colours, Fraction(1, 25), 7
            frames = [av.VideoFrame.from_ndarray(random.integers(0, 256, shape, np.uint8), "gray") for _ in range(12)]
            for number, frame in enumerate(frames):
                frame.pts = 12 * part + number
            for frame in [*frames, None]:
                for packet in encoder.encode(frame):
                    packet.stream, packet.time_base = stream, encoder.time_base
                    file.mux(packet)
    return name


def assert_frames_are_the_decoders(results, name):
    with av.open(name) as file:
        frames = [frame.to_ndarray(format="bgr24") for frame in file.decode(video=0)]
    assert [result.orig_shape for result in results] == [shape for shape in SHAPES for _ in range(12)]
    for index in (*range(36), 20, 3, 13):
        np.testing.assert_allclose(results[index].orig_img, frames[index], atol=3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "libx264"), ("a.mp4", "libx264"), ("a.avi", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mjpeg")],
)
def test_frames_keep_their_own_size_and_pixels(tiny, name, codec):
    assert_frames_are_the_decoders(tiny(changing_video(name, codec), max_det=1), name)


def test_joined_recordings_keep_their_sizes_without_pyav(tiny, monkeypatch):
    parts = (
        write_video("part.ts", np.arange(12) / 25, picture=lambda n, s=shape: cv2.resize(numbered_frame(n), s[::-1]))
        for shape in SHAPES
    )
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    monkeypatch.setitem(sys.modules, "av", None)
    assert_frames_are_the_decoders(tiny("joined.ts", max_det=1), "joined.ts")
