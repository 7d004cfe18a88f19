"""Exports across the two packages: each loads the other's. And the mAP of each of lookonce's float exports."""

import json
import shutil

import numpy as np
from common import SHARED, WORK, run_python, writable_copy

from lookonce import YOLO

PHOTO = "coco256/images/val2017/000000000785.jpg"
MODELS = {"yolov8n": PHOTO, "yolov8n-seg": PHOTO, "yolov8n-pose": PHOTO}
MODELS |= {
    "hituav-n-obb": next(SHARED.glob("hituav-obb/images/val/*")),
    "trashnet-n-cls": next(SHARED.glob("trashnet-cls/val/*/*")),
}
WAYS = [{"format": "onnx"}, {"format": "onnx", "nms": True}, {"format": "openvino"}, {"format": "torchscript"}]
EXPORT = """
import shutil
for number, options in enumerate({ways!r}):
    path = YOLO({weights!r}).export(**options)
    folder, _, name = str(path).rstrip("/").rpartition("/")
    print("\\n=", shutil.move(path, f"{{folder}}/{{number}}-{{name}}"))
"""
PREDICT = """
import json
for path in {paths!r}:
    result = YOLO(path, task={task!r})({photo!r}, rect=False, verbose=False, **{options!r})[0]
    rows = [(100 * result.probs.data).tolist()] if result.probs else (result.obb or result.boxes).xyxy.tolist()
    points = result.keypoints.xy.reshape(len(rows), -1).tolist() if result.keypoints else [[]] * len(rows)
    print("\\n=", json.dumps([row + more for row, more in zip(rows, points)]))
"""


def lines(package, code):
    return [line[2:] for line in run_python(package, code).output.splitlines() if line.startswith("= ")]


def copied(name, package):
    shutil.rmtree(folder := WORK / "exchange" / package / name, ignore_errors=True)
    folder.mkdir(parents=True)
    return str(shutil.copyfile(SHARED / f"weights/{name}.pt", folder / f"{name}.pt"))


for name, photo in MODELS.items():
    task = YOLO(SHARED / f"weights/{name}.pt").task
    ways = [way for way in WAYS if task != "classify" or "nms" not in way]
    for maker, reader in (("lookonce", "ultralytics"), ("ultralytics", "lookonce")):
        paths = lines(maker, EXPORT.format(ways=ways, weights=(weights := copied(name, maker))))
        settings = {"task": task, "photo": str(SHARED / photo)}
        [source] = lines(
            "lookonce", PREDICT.format(paths=[weights], options={"precision": "fp32", "iou": 1}, **settings)
        )
        exact = {"precision": "fp32"} if reader == "lookonce" else {}
        found = lines(reader, PREDICT.format(paths=paths, options=exact, **settings))
        # Each object beside the nearest that the source has before NMS, in which the two packages differ.
        gaps = (np.abs(np.array(json.loads(own))[:, None] - json.loads(source)).max(2).min(1).max() for own in found)
        cells = ", ".join(
            f"{way['format']}{' with NMS' * ('nms' in way)} {gap:.3f}" for way, gap in zip(ways, gaps, strict=True)
        )
        print(f"{name:15} {reader} reads {maker}'s, off by: {cells}", flush=True)

scoring = {"data": writable_copy("coco256"), "rect": False, "precision": "fp32", "plots": False, "verbose": False}
model = YOLO(copied("yolov8n", "lookonce"))
print(f"the source: mAP {100 * model.val(**scoring).box.map:.2f}")
for kind in ("onnx", "openvino", "torchscript", "ncnn"):
    for half in (False, True) if kind != "torchscript" else (False,):
        metrics = YOLO(model.export(kind, half=half, verbose=False)).val(**scoring)
        print(f"{kind}, half={half}: mAP {100 * metrics.box.map:.2f}", flush=True)
