"""Tracking a video beside the peer, and lookonce's peak memory over short and long ones."""

import sys
from itertools import islice

import av
from common import SHARED, WORK, run_python

WEIGHTS, CARS, PEOPLE = (
    str(SHARED / name)
    for name in ("weights/yolov8n.pt", "videos/car-detection.mp4", "videos/one-by-one-person-detection.mp4")
)
TIMED = """
import time
model, started = YOLO({weights!r}), time.perf_counter()
count = sum(1 for _ in model.track({video!r}, stream=True, verbose=False, save={save}))
print("rate", count / (time.perf_counter() - started))
"""


def looped(frames):
    """A video of so many frames, from the packets of a real one."""
    path = WORK / f"frames-{frames}.mp4"
    with av.open(str(path), "w") as target:
        written, stream = 0, None
        while written < frames:
            with av.open(PEOPLE) as source:
                stream = stream or target.add_stream_from_template(source.streams.video[0])
                start = int(written / source.streams.video[0].average_rate / source.streams.video[0].time_base)
                for packet in islice((packet for packet in source.demux(video=0) if packet.size), frames - written):
                    packet.pts, packet.dts, packet.stream = packet.pts + start, packet.dts + start, stream
                    target.mux(packet)
                    written += 1
    return str(path)


def speed():
    for save in (False, True):
        code = TIMED.format(weights=WEIGHTS, video=CARS, save=save)
        peer, ours = (
            float(run_python(name, code).output.split("rate")[-1].split()[0]) for name in ("ultralytics", "lookonce")
        )
        print(
            f"save={save}: frames per second, peer {peer:.1f}, lookonce {ours:.1f}, ratio {ours / peer:.2f}", flush=True
        )


def memory():
    for stream, lengths in ((False, (140, 1394)), (True, (1400, 14000))):
        for frames in lengths:
            call = f"YOLO({WEIGHTS!r}).track({looped(frames)!r}, stream={stream}, save=True, verbose=False)"
            measured = run_python("lookonce", f"assert sum(1 for _ in {call}) == {frames}")
            print(f"stream={stream}: {frames} frames, peak {measured.peak_megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "memory"]:
        {"speed": speed, "memory": memory}[part]()
