"""Predicting with both packages' defaults: a folder's images per second, and the command line's first saved photo."""

import argparse
from statistics import median

from common import SHARED, measure, program, run_python, writable_copy

WEIGHTS = str(SHARED / "weights/yolov8n.pt")
# The first pass includes compiling for each shape of image; the second is what a longer job settles to.
PASSES = """
import time
model = YOLO({weights!r})
for _ in range(2):
    started = time.perf_counter()
    count = sum(1 for _ in model.predict({folder!r}, stream=True, verbose=False, **{options!r}))
    print("rate", count / (time.perf_counter() - started))
"""


def one_round(package, command, folder, options):
    output = run_python(package, PASSES.format(weights=WEIGHTS, folder=str(folder), options=options)).output
    first, second = (float(line.split()[1]) for line in output.splitlines() if line.startswith("rate"))
    photo = measure([program(package, command), "predict", f"model={WEIGHTS}", f"source={folder / '000000000139.jpg'}"])
    return first, second, photo.seconds, photo.peak_megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto", help="lookonce's, for the folder")
    arguments = parser.parse_args()
    folder = writable_copy("coco256") / "images/val2017"
    sides = [("ultralytics", "yolo", folder, {}), ("lookonce", "lookonce", folder, {"precision": arguments.precision})]
    rounds = [[one_round(*side) for side in sides] for _ in range(arguments.rounds)]
    titles = ["images per second, first pass", "images per second, second pass", "seconds to a photo", "peak MB"]
    for index, title in enumerate(titles):
        peer, ours = (median(figures[side][index] for figures in rounds) for side in range(2))
        print(f"{title:32} peer {peer:7.2f}  lookonce {ours:7.2f}  ratio {ours / peer:.2f}")


if __name__ == "__main__":
    main()
