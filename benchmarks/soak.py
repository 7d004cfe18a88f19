"""A long run of `lookonce serve`, with sound, broken, slow and abandoned requests.

python benchmarks/soak.py [--requests 100000] [--model FILE]
"""

import argparse
import asyncio
import json
import os
import random
import socket
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from common import OFFLINE, SHARED, WORK, program

from lookonce import YOLO

WEIGHTS, PHOTOS = str(SHARED / "weights/yolov8n.pt"), SHARED / "coco256/images/val2017"


@contextmanager
def server(model, imgsz):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [program("lookonce", "lookonce"), "serve", f"model={model}", f"port={port}", f"imgsz={imgsz}"]
    with subprocess.Popen(command, cwd=WORK, env=os.environ | OFFLINE, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()


def request_with(image, length=None):
    body = (
        b'--b0undary\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--b0undary--\r\n' % image
    )
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b0undary\r\n"
    return head + b"Content-Length: %d\r\n\r\n" % (length or len(body)) + body


async def exchange(connection, request):
    """Send a request, and return the status and the body. A library's client would take much of a core."""
    reader, writer = connection
    writer.write(request)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return int(head[9:12]), await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))


async def soak(port, pid, model, total):
    """Every sound image has a size of its own, and its answer must be what `predict` gives for it."""
    choose, sound = random.Random(0), []
    for number, file in enumerate(sorted(PHOTOS.glob("*.jpg"))):
        side = 4000 if number == 0 else choose.choice([60, 200, 320, 640, 640, 1280]) + number
        pixels = cv2.resize(cv2.imread(str(file)), (side, round(side * choose.uniform(0.4, 1.4))))
        image = cv2.imencode(".png" if side < 300 else ".jpg", pixels)[1].tobytes()
        sound.append((request_with(image), pixels.shape[:2], model(image, verbose=False)[0].boxes.conf.tolist()))
    broken = cycle([request_with(b"junk" * 999), request_with(cv2.imencode(".jpg", pixels)[1].tobytes()[:999])])
    too_many_pixels = request_with(cv2.imencode(".png", np.zeros((9000, 9000), np.uint8))[1].tobytes())
    numbers, seen, slowest = iter(range(1, total + 1)), Counter(), [0.0]

    async def one(connection, kind):
        request, shape, scores = choose.choice(sound)
        if kind in ("cut off", "abandoned", "too long"):
            own = await asyncio.open_connection("127.0.0.1", port)
            if kind == "too long":
                assert (await exchange(own, request_with(bytes(99_999), 10**9)))[0] == 413
            else:
                own[1].write(request if kind == "abandoned" else request[: len(request) // 2])
            return own[1].close()
        if kind in ("broken", "too large"):
            status, _ = await exchange(connection, next(broken) if kind == "broken" else too_many_pixels)
            assert status == (400 if kind == "broken" else 413), status
            return None
        if kind == "slow":
            connection[1].write(request[:400])
            await asyncio.sleep(choose.uniform(0, 2))
        status, body = await exchange(connection, request[400:] if kind == "slow" else request)
        answer = json.loads(body)
        assert status == 200 and (answer["image"]["height"], answer["image"]["width"]) == shape, answer
        np.testing.assert_allclose([entry["confidence"] for entry in answer["detections"]], scores, atol=1e-3)
        return None

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        kinds = {"sound": 80, "broken": 6, "too large": 2, "too long": 2, "slow": 2, "cut off": 4, "abandoned": 4}
        for number in numbers:
            [kind] = choose.choices(list(kinds), list(kinds.values()))
            await one(connection, kind)
            seen[kind] += 1
            if number % (total // 20) == 0:
                megabytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
                print(
                    f"{number:7} requests: {megabytes:.0f} MB, slowest /health {1000 * max(slowest):.0f} ms", flush=True
                )

    async def watch_health():
        connection = await asyncio.open_connection("127.0.0.1", port)
        while True:
            started = time.perf_counter()
            assert (await exchange(connection, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"))[0] == 200
            slowest.append(time.perf_counter() - started)
            await asyncio.sleep(0.2)

    watching = asyncio.ensure_future(watch_health())
    await asyncio.gather(*(client() for _ in range(16)))
    assert not watching.done()
    print(dict(seen), f"/health: {len(slowest)} answers, median {1000 * np.median(slowest):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--model", default=WEIGHTS)
    parser.add_argument("--imgsz", type=int, default=96, help="small, to test the server and not the model")
    arguments = parser.parse_args()
    (small := YOLO(arguments.model)).overrides["imgsz"] = arguments.imgsz
    with server(arguments.model, arguments.imgsz) as (port, pid):
        asyncio.run(soak(port, pid, small, arguments.requests))
