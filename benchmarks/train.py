"""Train both packages with their defaults, and score every model with lookonce's scorer.

python benchmarks/train.py bccd --seeds 0 1 2
"""

import argparse
import json

from common import SHARED, WORK, run_python, writable_copy

PRETRAINED = str(SHARED / "weights/yolov8n.pt")
# name: dataset, starting model, epochs, image size, the split that is reported
CASES = {
    "bccd": ("bccd", PRETRAINED, 10, 320, "test"),
    "pins": ("exports/pins-roboflow", PRETRAINED, 15, 320, "test"),
    "hituav": ("hituav-obb", PRETRAINED, 20, 416, "val"),
    "bccd-scratch": ("bccd", "yolov8n.yaml", 40, 320, "test"),
    "bccd-long": ("bccd", PRETRAINED, 100, 160, "test"),
}


def train(package, case, seed, overrides):
    """The run's folder and its wall time. A run that is already in the work folder is reused."""
    dataset, model, epochs, size, _ = CASES[case]
    name = "-".join([package, case, str(seed), *(f"{key}={value}" for key, value in overrides.items())])
    folder = WORK / "runs" / name
    record = folder / "seconds.json"
    if not record.exists():
        options = dict(data=str(writable_copy(dataset) / "data.yaml"), epochs=epochs, imgsz=size, batch=16)
        options |= dict(seed=seed, project=str(folder.parent), name=name, exist_ok=True) | overrides
        measured = run_python(package, f"YOLO({model!r}).train(**{options!r})")
        record.write_text(json.dumps(measured.seconds))
    return folder, json.loads(record.read_text())


def score(folder, case, split):
    from lookonce import YOLO

    dataset, _, _, size, _ = CASES[case]
    model = YOLO(next(folder.glob("weights/best.*")))
    metrics = model.val(data=SHARED / dataset / "data.yaml", split=split, imgsz=size, precision="fp32", verbose=False)
    return 100 * metrics.box.map


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--packages", nargs="+", default=["ultralytics", "lookonce"])
    parser.add_argument("--options", type=json.loads, default={}, help="more training options, as JSON")
    parser.add_argument("--no-score", action="store_true")
    arguments = parser.parse_args()
    for case in arguments.cases:
        for package in arguments.packages:
            for seed in arguments.seeds:
                folder, seconds = train(package, case, seed, arguments.options)
                splits = [] if arguments.no_score else sorted({"val", CASES[case][4]}, reverse=True)
                scores = "".join(f"  {split} mAP {score(folder, case, split):.1f}" for split in splits)
                print(f"{folder.name:40} {seconds:7.1f} s{scores}", flush=True)


if __name__ == "__main__":
    main()
