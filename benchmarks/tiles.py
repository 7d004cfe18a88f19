"""Tiles on sheets of sixteen photos: predicting beside SAHI, training, and memory.

python benchmarks/tiles.py [predict] [train] [memory]
"""

import json
import sys

import cv2
import numpy as np
from common import SHARED, WORK, run_python

from lookonce import YOLO
from lookonce.datasets.reading import read_dataset
from lookonce.evaluation.matching import pair_up
from lookonce.evaluation.scorer import score
from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.rotated import corners
from lookonce.tasks.detect import box_iou

WEIGHTS = str(SHARED / "weights/yolov8n.pt")
CELL = 700  # each photo lies somewhere in a square of this side
SAHI = """
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
model = AutoDetectionModel.from_pretrained("ultralytics", model_path={weights!r}, confidence_threshold={conf})
def find(file):
    result = get_sliced_prediction(file, model, slice_height=640, slice_width=640, verbose=0, **{options!r})
    return [[*map(float, x.bbox.to_xyxy()), float(x.score.value), x.category.id] for x in result.object_prediction_list]
"""
OURS = """
model = YOLO({weights!r})
def find(file):
    return model(file, conf={conf}, verbose=False, **{options!r})[0].boxes.data.tolist()
"""
TIMED = """
import json, time
find({files!r}[0])
started = time.perf_counter()
found = [find(file) for file in {files!r}]
print("\\nfound", json.dumps([(time.perf_counter() - started) / len(found), found]))
"""


def sheets(name, task, splits):
    """The photos keep their size, and lie at random places in their cells."""
    if (folder := WORK / f"sheets-{name}").exists():
        return folder
    dataset, random = read_dataset(SHARED / name, task, lambda _: splits), np.random.default_rng(0)
    for split, samples in dataset.splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for start in range(0, len(samples), 16):
            sheet, rows = np.full((4 * CELL, 4 * CELL, 3), 114, np.uint8), []
            for place, sample in enumerate(samples[start : start + 16]):
                (height, width), objects = sample.shape, sample.objects
                top, left = np.multiply(divmod(place, 4), CELL) + random.integers(CELL - np.array(sample.shape))
                sheet[top : top + height, left : left + width] = sample.read().pixels
                if objects.rotated is None:
                    values = to_centre_size(objects.boxes + np.array([left, top] * 2))
                else:
                    values = (corners(objects.rotated) + np.array([left, top])).reshape(-1, 8)
                rows += np.column_stack([objects.classes, values / len(sheet)]).tolist()
            cv2.imwrite(str(folder / f"images/{split}/{start}.jpg"), sheet)
            np.savetxt(folder / f"labels/{split}/{start}.txt", rows, "%g")
    listing = {"train": f"images/{splits[0]}", "val": "images/val", "names": dataset.names}
    (folder / "data.yaml").write_text(json.dumps(listing))
    return folder


def predict():
    samples = read_dataset(sheets("coco256", "detect", ["val"]), choose=lambda _: ["val"]).splits["val"]
    nms = {"postprocess_type": "NMS", "postprocess_match_metric": "IOU"}
    for title, package, code, options in [
        ("the whole image", "lookonce", OURS, {}),
        ("tile=640", "lookonce", OURS, {"tile": 640}),
        ("SAHI", "ultralytics", SAHI, {}),
        ("SAHI with plain NMS", "ultralytics", SAHI, nms),
    ]:
        for conf in (0.25, 0.001):
            lines = (code + TIMED).format(weights=WEIGHTS, conf=conf, options=options, files=[s.path for s in samples])
            seconds, found = json.loads(run_python(package, lines).output.split("\nfound")[-1].splitlines()[0])
            images = []
            for sample, rows in zip(samples, found, strict=True):
                rows = np.reshape(sorted(rows, key=lambda row: -row[4]), (-1, 6))
                objects = Instances(rows[:, :4], rows[:, 5].astype(int), rows[:, 4])
                images.append(pair_up(objects, sample.objects, box_iou(objects, sample.objects), 400))
            mean = score(images, 80).twelve_numbers()[0]
            print(f"{title:20} conf={conf:<6} mAP {100 * mean:5.1f}, {seconds:6.2f} s a sheet", flush=True)


def train(hours=0.04):
    data = sheets("hituav-obb", "obb", ["train", "val"])
    for options in ({"tile": 640}, {"imgsz": 640}):
        model = YOLO("yolov8n-obb.yaml").load(WEIGHTS)
        shared = {"data": data, "verbose": False, "project": WORK / "runs", "name": "sheets"}
        box = model.train(time=hours, batch=8, val=False, **shared, **options).box
        epochs = model.trainer.metrics["epoch"]
        print(f"{options}: mAP50 {100 * box.map50:.1f}, mAP {100 * box.map:.1f}, after {epochs} epochs", flush=True)


def memory():
    if not (path := WORK / "huge.jpg").exists():
        sheet = cv2.imread(str(sheets("coco256", "detect", ["val"]) / "images/val/0.jpg"))
        cv2.imwrite(str(path), np.tile(sheet[:2500, :2500], (8, 8, 1)))
    measured = run_python("lookonce", f"print(len(YOLO({WEIGHTS!r})({str(path)!r}, tile=640, verbose=False)[0]))")
    print(f"{measured.output.strip()} objects, {measured.seconds:.0f} s, {measured.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["predict", "train", "memory"]:
        {"predict": predict, "train": train, "memory": memory}[part]()
