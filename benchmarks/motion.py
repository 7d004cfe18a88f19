"""`track(motion=True)`: what it finds of what whole frames find, and its speed beside them and the peer's export.

python benchmarks/motion.py [CLIP ...] [--model NAME] [--rounds N]
"""

import argparse
import time
from itertools import islice

import av
import cv2
import numpy as np
from common import SHARED, WORK, run_python
from inputs import openvino

from lookonce import YOLO
from lookonce.geometry.boxes import iou

FILMED = {"cars": "car-detection", "people": "one-by-one-person-detection", "street": "street"}
LINES = {"across": [0, 0.5, 1, 0.5], "down": [0.5, 0, 0.5, 1]}
PEER = """
import time, numpy
model = YOLO({model!r}, task="detect")
model.predict(numpy.zeros((432, 768, 3), "uint8"), verbose=False)
started = time.perf_counter()
count = sum(1 for _ in model.track({video!r}, stream=True, verbose=False, tracker="bytetrack.yaml"))
print("=", 1000 * (time.perf_counter() - started) / count)
"""


def frames_of(clip, start=0, step=1):
    with av.open(str(SHARED / f"videos/{FILMED[clip]}.mp4")) as file:
        yield from (frame.to_ndarray(format="bgr24") for frame in islice(file.decode(video=0), start, None, step))


def panning():
    """The street, through a window that swings from side to side and comes to rest at each end."""
    for number, frame in enumerate(islice(frames_of("street"), 450)):
        left = 80 + 80 * np.sin(number / 40)
        yield cv2.warpAffine(frame, np.array([[4 / 3, 0, -left * 4 / 3], [0, 4 / 3, -60]]), (640, 352))


def crowded():
    """Nine parts of the three clips, side by side."""
    starts = [("street", 0), ("people", 20), ("street", 200), ("people", 250), ("street", 400), ("people", 500)]
    starts += [("street", 600), ("people", 750), ("cars", 50)]
    for frames in islice(zip(*(frames_of(*start) for start in starts), strict=False), 300):
        small = [cv2.resize(frame, (256, 144), interpolation=cv2.INTER_AREA) for frame in frames]
        yield np.vstack([np.hstack(small[row : row + 3]) for row in (0, 3, 6)])


def written(name, frames, fps=25):
    if not (path := WORK / f"{name}.mp4").exists():
        with av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", fps, {"g": str(2 * fps), "bf": "0", "preset": "veryfast"})
            for frame in frames:
                if not stream.codec_context.is_open:
                    stream.height, stream.width = frame.shape[:2]
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
            file.mux(stream.encode())
    return str(path)


def path_of(clip):
    made = {"panning": panning, "crowded": crowded}
    return written(clip, made[clip]()) if clip in made else str(SHARED / f"videos/{FILMED[clip]}.mp4")


def tracked(model, video, motion):
    """Each frame's rows of x1, y1, x2, y2, id, score and class; the crossings; the mean share; and ms a frame."""
    rows, shares, started = [], [], time.perf_counter()
    for result in model.track(video, stream=True, verbose=False, motion=motion, line=LINES, project=WORK / "motion"):
        rows.append(np.asarray(result.boxes.data).reshape(-1, 7))
        shares.append(result.speed.get("share", 1))
    milliseconds = 1000 * (time.perf_counter() - started) / len(rows)
    counts = [sum(own[way] for own in result.counts[line].values()) for line in LINES for way in ("in", "out")]
    return rows, counts, np.mean(shares), milliseconds


def share_found(wanted, found):
    """The share of the objects that score 0.5 or more which have a box in `found` with an IoU of 0.5 or more."""
    sure = (rows[rows[:, 5] >= 0.5, :4] for rows in wanted)
    best = [iou(boxes, rows[:, :4]).max(axis=1, initial=0) for boxes, rows in zip(sure, found, strict=True)]
    return np.mean(np.concatenate(best) >= 0.5)


def compare(name, clip, rounds, with_peer):
    video, times = path_of(clip), []
    for _ in range(rounds):
        model = YOLO(SHARED / f"weights/{name}.pt")  # anew, so that every round prepares its windows' shapes
        model([np.zeros((432, 768, 3), np.uint8)] * 8, verbose=False, conf=0.1)
        whole, whole_counts, _, whole_time = tracked(model, video, False)
        moved, counts, share, moved_time = tracked(model, video, True)
        code = with_peer and PEER.format(model=openvino("ultralytics", name), video=video)
        peer_time = float(run_python("ultralytics", code).output.split("=")[-1]) if code else np.nan
        times.append((moved_time, whole_time, peer_time))
    moved_time, whole_time, peer_time = np.median(times, axis=0)
    print(
        f"{name} {clip:8} work {share:.2f}  found {share_found(whole, moved):.3f}  "
        f"confirmed {share_found(moved, whole):.3f}  crossings {counts}, whole {whole_counts}  ms {moved_time:.1f}, "
        f"whole {whole_time:.1f} ({whole_time / moved_time:.2f}), peer {peer_time:.1f} ({peer_time / moved_time:.2f})",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", default=[*FILMED, "panning", "crowded"])
    parser.add_argument("--model", default="yolov8n")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    for clip in arguments.clips:
        compare(arguments.model, clip, arguments.rounds, not arguments.no_peer)
