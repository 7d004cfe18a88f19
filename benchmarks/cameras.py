"""How many cameras of 5 frames a second this machine tracks, from a real RTSP server on loopback. Needs `mediamtx`.

python benchmarks/cameras.py count [--optimized MODEL]
python benchmarks/cameras.py memory [--minutes 60]
"""

import argparse
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import av
import cv2
from common import SHARED, WORK, run_python
from inputs import openvino
from motion import frames_of, written

FPS, HELD = 5, 0.95  # a number of cameras is held if this share of their frames is tracked
WEIGHTS = str(SHARED / "weights/yolov8n.pt")
STEPS = {"people": 2, "street": 6, "cars": 2}  # which bring each clip to about 5 frames a second
RATE = """
import os, time
results = YOLO({model!r}, task="detect").track({source!r}, stream=True, verbose=False, **{options!r})
next(results)
start, done = time.monotonic() + 6, 0
for _ in results:
    done += time.monotonic() > start
    if time.monotonic() > start + 12:
        print("\\n=", done / (time.monotonic() - start), flush=True)
        os._exit(0)
"""


def publish(clip, address, delay, closed):
    """Send a clip's packets in a loop, at their own pace, without encoding them again."""
    with av.open(clip) as source, av.open(address, "w", "rtsp", {"rtsp_transport": "tcp"}) as target:
        template = source.streams.video[0]
        stream = target.add_stream_from_template(template)
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(template) if packet.size]
        first, started = delay * 2 * FPS, time.monotonic() + delay * 0.618 % 1 / FPS
        first = first % len(packets) // (2 * FPS) * 2 * FPS  # a key frame
        for number in count():
            data, is_keyframe = packets[(first + number) % len(packets)]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, template.time_base, is_keyframe
            packet.pts = packet.dts = round(number / FPS / template.time_base)
            target.mux(packet)
            if closed.wait(max(started + (number + 1) / FPS - time.monotonic(), 0)):
                return


@contextmanager
def cameras(amount):
    """Yield a `.streams` file of so many cameras, which show the three clips in turn, each from another place."""
    clips = [
        written(f"camera-{clip}", (cv2.resize(frame, (768, 432)) for frame in frames_of(clip, 0, step)), FPS)
        for clip, step in STEPS.items()
    ]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    others = "".join(f"{protocol}: false\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
    settings = f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths:\n  all_others:\n"
    (WORK / "mediamtx.yml").write_text(others + settings)
    addresses, closed = [f"rtsp://127.0.0.1:{port}/{number}" for number in range(amount)], threading.Event()
    (WORK / f"{port}.streams").write_text("\n".join(addresses))
    threads = [
        threading.Thread(target=publish, args=(clips[number % 3], address, 3 * number, closed))
        for number, address in enumerate(addresses)
    ]
    with subprocess.Popen(["mediamtx", WORK / "mediamtx.yml"]) as server:
        time.sleep(0.5)
        try:
            for thread in threads:
                thread.start()
            time.sleep(1)
            yield str(WORK / f"{port}.streams")
        finally:
            closed.set()
            for thread in threads:
                thread.join()
            server.terminate()


def most_held(name, package, model, options, amount):
    """Search from `amount` for the most cameras that are held."""
    held, failed = 0, None
    while failed is None or failed - held > max(held // 12, 1):
        with cameras(amount) as source:
            output = run_python(package, RATE.format(model=model, source=source, options=options)).output
        rate = float(output.split("\n= ")[1].split()[0])
        print(f"  {name}: {amount} cameras, {rate / amount:.2f} frames a second each", flush=True)
        if rate >= HELD * FPS * amount:
            held, amount = amount, round(amount * 1.15) + 1 if failed is None else (amount + failed) // 2
        else:
            failed, amount = amount, min(max(int(rate / FPS), held + 1), amount - 1)
    print(f"{name}: {held}", flush=True)


def memory(minutes):
    from lookonce import YOLO

    options = {"motion": True, "blur": "person", "line": {"a": [0, 0.5, 1, 0.5]}, "zone": {"b": [0, 0, 0.5, 1]}}
    with cameras(3) as source:
        results = YOLO(WEIGHTS).track(source, stream=True, verbose=False, project=WORK / "cameras", **options)
        started, minute = time.monotonic(), 1
        for done, _ in enumerate(results):
            if time.monotonic() > started + 60 * minute:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                print(f"minute {minute}: {done} frames, {pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f} MB", flush=True)
                if (minute := minute + 1) > minutes:
                    break
        results.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["count", "memory"])
    parser.add_argument("--optimized", default=str(WORK / "runs/optimize-street/weights/optimized_int8_openvino_model"))
    parser.add_argument("--minutes", type=int, default=60)
    arguments = parser.parse_args()
    if arguments.part == "memory":
        memory(arguments.minutes)
    else:
        export = openvino("ultralytics", "yolov8n")
        most_held(
            "peer", "ultralytics", export, {"tracker": "bytetrack.yaml", "stream_buffer": True}, 5
        )  # unbuffered, it holds one
        most_held("lookonce", "lookonce", WEIGHTS, {}, 6)
        most_held("motion", "lookonce", WEIGHTS, {"motion": True}, 12)
        most_held("optimized", "lookonce", arguments.optimized, {}, 36)
        most_held("optimized, motion", "lookonce", arguments.optimized, {"motion": True}, 36)
