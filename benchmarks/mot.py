"""HOTA and speed on MOT17's detections, beside the peer's default tracker. TrackEval runs in its environment."""

import configparser
import sys
import time

import numpy as np
from common import SHARED, WORK, measure, program

SEQUENCES = ["MOT17-04", "MOT17-05", "MOT17-09", "MOT17-11"]


def described(sequence):
    parser = configparser.ConfigParser()
    parser.read(SHARED / "mot17" / sequence / "seqinfo.ini")
    return {key: int(parser["Sequence"][key]) for key in ("frameRate", "seqLength", "imHeight", "imWidth")}


def new_tracker(name, sequence):
    """A function from N × 6 detections to rows of x1, y1, x2, y2, id."""
    if name.startswith("lookonce"):
        from lookonce import Tracker

        tracker, elapsed = Tracker(), 1 / described(sequence)["frameRate"] if name == "lookonce" else None
        return lambda rows: rows, lambda rows: tracker.update(rows, elapsed=elapsed)
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers import TRACKTRACK
    from ultralytics.utils import YAML, IterableSimpleNamespace
    from ultralytics.utils.checks import check_yaml

    tracker = TRACKTRACK(IterableSimpleNamespace(**YAML.load(check_yaml("tracktrack.yaml")) | {"gmc_method": "none"}))
    return lambda rows: Boxes(rows, (described(sequence)["imHeight"], described(sequence)["imWidth"])), tracker.update


def track(name):
    seconds = 0
    for sequence in SEQUENCES:
        rows = np.loadtxt(SHARED / "mot17" / sequence / "det/det.txt", delimiter=",", dtype=np.float32)
        rows[:, 2:4] -= 1  # MOTChallenge counts pixels from 1
        detections = np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6], 0 * rows[:, 6]])
        wrap, update = new_tracker(name, sequence)
        frames = [wrap(detections[rows[:, 0] == frame + 1]) for frame in range(described(sequence)["seqLength"])]
        started = time.perf_counter()
        found = list(map(update, frames))
        seconds += time.perf_counter() - started
        lines = [
            f"{frame},{track:.0f},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n"
            for frame, tracks in enumerate(found, start=1)
            for x1, y1, x2, y2, track, *_ in tracks
        ]
        (folder := WORK / "mot" / name / "data").mkdir(parents=True, exist_ok=True)
        (folder / f"{sequence}.txt").write_text("".join(lines))
    print("=", f"{name:24}{seconds:6.2f} s")


def evaluate(*names):
    import trackeval

    places = {"GT_FOLDER": str(SHARED / "mot17"), "TRACKERS_FOLDER": str(WORK / "mot"), "SKIP_SPLIT_FOL": True}
    lengths = {sequence: described(sequence)["seqLength"] for sequence in SEQUENCES}
    dataset = trackeval.datasets.MotChallenge2DBox(places | {"SEQ_INFO": lengths, "TRACKERS_TO_EVAL": list(names)})
    scores, _ = trackeval.Evaluator({"PLOT_CURVES": False, "LOG_ON_ERROR": None}).evaluate(
        [dataset], [trackeval.metrics.HOTA()]
    )
    for name, parts in scores["MotChallenge2DBox"].items():
        figures = (f"{part} {100 * found['pedestrian']['HOTA']['HOTA'].mean():.2f}" for part, found in parts.items())
        print("=", f"{name:24}", *figures)


if __name__ == "__main__" and len(sys.argv) > 1:
    {"track": track, "evaluate": evaluate}[sys.argv[1]](*sys.argv[2:])
elif __name__ == "__main__":
    names = ["ultralytics", "lookonce", "lookonce-without-elapsed"]
    commands = [[program(name.partition("-")[0]), __file__, "track", name] for name in names]
    for command in [*commands, [program("ultralytics"), __file__, "evaluate", *names]]:
        print(*(line[2:] for line in measure(command).output.splitlines() if line.startswith("= ")), sep="\n")
