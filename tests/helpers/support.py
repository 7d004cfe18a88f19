"""What several test files need."""

import hashlib
import io
import re
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np

from lookonce import YOLO

SIGKILL = 9  # which `signal` lacks on Windows
TINY_MODEL = """
nc: 4
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C2f, [16, True]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, SPPF, [16, 5]]
head:
  - [[3, 5], 1, Detect, [nc]]
reg_max: 4
"""
EVERY_BLOCK = """
nc: 3
backbone:
  - [-1, 1, Conv, [8, 6, 2, 2]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 2, Bottleneck, [16, True, 2, [1, 3], 0.5]]
  - [-1, 1, Conv, [16, 3, 2, None, 2, 2, False]]
  - [-1, 2, C2, [24]]
  - [-1, 1, Conv, [24, 3, 2, None, 1, 1, nn.ReLU()]]
  - [-1, 2, C3, [24, True, 1, 0.67]]
  - [-1, 1, SPP, [24, [3, 5]]]
  - [-1, 1, SPPF, [24, 3]]
  - [-1, 1, SPPF, [24, 3, 2, True]]
  - [-1, 2, C3k2, [32, True]]
  - [-1, 1, C3k2, [32, True, 0.5, True]]
  - [-1, 2, C2PSA, [32]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 2, C2f, [16, True]]
  - [[-1, -4], 1, Detect, [nc]]
"""
TINY_HEADS = {
    "detect": "[[3, 5], 1, Detect, [nc]]",
    "segment": "[[3, 5], 1, Segment, [nc, 8, 16]]",
    "pose": "[[3, 5], 1, Pose, [nc, [3, 3]]]",
    "obb": "[[3, 5], 1, OBB, [nc, 1]]",
    "classify": "[-1, 1, Classify, [nc]]",
}


def tiny_model(task, *, like_yolo26=False):
    """`like_yolo26` gives it that family's blocks and heads: attention, no bins, and one-to-one branches."""
    text = TINY_MODEL.replace(TINY_HEADS["detect"], TINY_HEADS[task])
    if like_yolo26:
        text = text.replace("C2f, [16, True]", "C3k2, [16, True]").replace("SPPF, [16, 5]", "C2PSA, [16]")
        text = re.sub("(Segment|Pose|OBB)", r"\g<1>26", text).replace("reg_max: 4", "reg_max: 1\nend2end: True")
    Path(f"tiny-{task}.yaml").write_text(text)
    return YOLO(f"tiny-{task}.yaml")


def with_random_statistics(weights):
    """So that a mistake in folding BatchNorm, or a signal that dies out, cannot hide."""
    random, tensors = np.random.default_rng(0), {}
    for name, tensor in weights.tensors.items():
        if name.endswith(("bn.weight", "running_var")):
            tensor = random.uniform(0.7, 1.3, tensor.shape)
        elif name.endswith(("bias", "running_mean")):
            tensor = random.normal(0, 0.2, tensor.shape)
        elif "dfl" not in name:
            tensor = tensor * 2
        tensors[name] = tensor.astype(np.float32)
    return replace(weights, tensors=tensors)


def numbered_frame(number):
    """Twelve black or white bars, which any codec keeps."""
    bits = (number >> np.arange(12) & 1).astype(np.uint8) * 255
    return np.ascontiguousarray(np.broadcast_to(bits.repeat(8)[:, None], (64, 96, 3)))


def number_in(frame):
    return int((frame[32, 4::8, 0] > 127) @ (1 << np.arange(12)))


def write_video(name, times, codec="libx264", picture=numbered_frame):
    with av.open(name, "w", options={"movflags": "faststart"} if name.endswith("mp4") else {}) as file:
        stream = file.add_stream(codec, 25, {"g": "30"})
        stream.height, stream.width = picture(0).shape[:2]
        if codec == "ffv1":  # PyAV 14 spoils odd sizes on the way to YUV
            stream.pix_fmt = "bgr0"
        stream.codec_context.time_base = Fraction(1, 25 if name.endswith("avi") else 1000)
        for number, seconds in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(number), "bgr24")
            frame.pts, frame.time_base = round(seconds * 1000), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return Path(name)


def python(code, *arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def contents(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


def zipped(dataset, name, more=None):
    """The images and labels of a dataset in a zip's folder `name`, with `more` entries."""
    with zipfile.ZipFile(body := io.BytesIO(), "w") as archive:
        for path in dataset.glob("*/*/*"):
            archive.write(path, f"{name}/{path.relative_to(dataset)}")
        for entry, text in (more or {}).items():
            archive.writestr(entry, text)
    return body.getvalue()


@contextmanager
def serving(body, *, cut=False, headers=None):
    """A loopback server that answers every path with `body`. Yields its address and the paths asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            for name, value in ({"Content-Length": str(len(body))} if headers is None else headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if cut else body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
