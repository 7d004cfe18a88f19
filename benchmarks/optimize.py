"""Optimize a fine-tuned yolov8n, and race the result against the peer's dynamic OpenVINO exports of the same weights.

python benchmarks/optimize.py bccd pins aquarium street [--options '{"time": 0.1}']

Searches and exports that are already in the work folder are reused. Every model is scored by lookonce's scorer.
"""

import argparse
import json
import shutil

import cv2
import numpy as np
from common import SHARED, WORK, run_python, writable_copy
from train import CASES, PRETRAINED, data_in, train
from turns import time_in_turns

from lookonce import YOLO
from lookonce.checkpoints.loading import load_model
from lookonce.geometry.instances import Instances
from lookonce.tasks.detect import box_iou

STREET_CLASSES = {"person": 0, "car": 2, "bus": 5, "truck": 7}


def peer_exports(name, model, size, data):
    """The peer's plain and INT8 dynamic exports of these weights."""
    (folder := WORK / "models" / "ultralytics").mkdir(parents=True, exist_ok=True)
    if not (checkpoint := folder / f"{name}.pt").exists():
        model.save(checkpoint)
    exports = {"peer": folder / f"{name}_openvino_model", "peer INT8": folder / f"{name}_int8_openvino_model"}
    for path, more in zip(exports.values(), [{}, {"int8": True, "data": data}], strict=True):
        if not path.exists():
            options = {"format": "openvino", "dynamic": True, "imgsz": size} | more
            run_python("ultralytics", f"YOLO({str(checkpoint)!r}).export(**{options!r})")
    return exports


def optimized(name, weights, options, overrides):
    """The path that the search returned, and its wall time."""
    name = "-".join(["optimize", name, *(f"{key}={value}" for key, value in overrides.items())])
    record = WORK / "runs" / name / "outcome.json"
    if not record.exists():
        shutil.rmtree(record.parent, ignore_errors=True)
        options = options | overrides | {"project": str(WORK / "runs"), "name": name}
        measured = run_python("lookonce", f"print(YOLO({str(weights)!r}).optimize(**{options!r}))")
        print(measured.output, flush=True)
        record.write_text(json.dumps([measured.output.splitlines()[-1], measured.seconds]))
    return json.loads(record.read_text())


def race(ours, exports, size, source, accuracy, **options):
    """Time all in one run, the peer also at our size. `accuracy` takes a model's path and the size."""
    own_size = max(load_model(ours)[0].size)
    contenders = {"optimized": ("lookonce", ours, {"imgsz": own_size})}
    for each in dict.fromkeys([size, own_size]):
        for name, path in exports.items():
            contenders[f"{name} at {each}"] = ("ultralytics", str(path), {"imgsz": each} | options)
    times = time_in_turns({name: (*entry, str(source), False) for name, entry in contenders.items()})
    for name, (_, path, settings) in contenders.items():
        ratio = np.median(np.divide(times[name], times["optimized"]))
        print(
            f"{name:18}{np.median(times[name]):7.2f} ms {ratio:5.2f}×  {accuracy(path, settings['imgsz'])}", flush=True
        )


def labelled(name, overrides, searches):
    case = CASES[name]
    weights = train("lookonce", name, 0, {})[0] / "weights/best.pt"
    folder = writable_copy(case.dataset)
    exports = peer_exports(name, YOLO(weights), case.size, data_in(folder))

    def test_map(path, size):
        metrics = YOLO(path).val(data=data_in(folder), split="test", imgsz=size, plots=False, verbose=False)
        return f"test mAP {100 * metrics.box.map:.1f} at {size}"

    ours, seconds = optimized(name, weights, {"data": data_in(folder)}, overrides) if searches else (str(weights), 0)
    print(f"{name}: the original has {test_map(weights, case.size)}; the search took {seconds / 60:.1f} minutes")
    race(ours, exports, case.size, next(path for path in folder.rglob("*") if is_test_images(path)), test_map)


def is_test_images(path):
    return path.parts[-2:] in (("images", "test"), ("test", "images"))


def street_parts():
    """The first 70% of the clip and the rest, as two videos."""
    parts = [WORK / "data" / f"street-{part}.mp4" for part in ("first", "rest")]
    if not parts[1].exists():
        video, frames = cv2.VideoCapture(str(SHARED / "videos/street.mp4")), []
        while (frame := video.read()[1]) is not None:
            frames.append(frame)
        for path, own in zip(parts, np.split(np.array(frames), [round(0.7 * len(frames))]), strict=True):
            writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 25, own.shape[2:0:-1])
            for frame in own:
                writer.write(frame)
            writer.release()
    return parts


def street(overrides, searches):
    first, rest = street_parts()
    exports = peer_exports("street", YOLO(PRETRAINED), 640, data_in(writable_copy("coco256")))
    numbers = list(STREET_CLASSES.values())

    def objects(path, **options):
        """Each frame's objects, and their class names."""
        model = YOLO(path)
        options |= {"classes": numbers} if len(model.names) > len(numbers) else {}
        results = model(rest, stream=True, verbose=False, **options)
        names = np.array(list(model.names.values()))
        frames = (result.boxes.data.numpy() for result in results)
        return [(Instances(rows[:, :4], rows[:, 5], rows[:, 4]), names[rows[:, 5].astype(int)]) for rows in frames]

    references = objects(PRETRAINED, conf=0.1)

    def agreement(path, size):
        found, known = [], []
        for (own, own_names), (theirs, their_names) in zip(objects(path, imgsz=size), references, strict=True):
            same = (box_iou(own, theirs) >= 0.5) & (own_names[:, None] == their_names)
            found += same.any(axis=0)[theirs.scores >= 0.5].tolist()
            known += same.any(axis=1)[own.scores >= 0.5].tolist()
        return f"finds {np.mean(found):.1%} of {len(found)}, {1 - np.mean(known):.1%} unknown, at {size}"

    options = {"source": str(first), "classes": list(STREET_CLASSES)}
    ours, seconds = optimized("street", PRETRAINED, options, overrides) if searches else (PRETRAINED, 0)
    print(f"street: the search took {seconds / 60:.1f} minutes")
    race(ours, exports, 640, rest, agreement, classes=numbers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=["bccd", "pins", "aquarium", "street"])
    parser.add_argument("--options", type=json.loads, default={}, help="more options of optimize, as JSON")
    parser.add_argument("--no-search", action="store_true", help="race the unchanged weights")
    arguments = parser.parse_args()
    for case in arguments.cases:
        if case == "street":
            street(arguments.options, not arguments.no_search)
        else:
            labelled(case, arguments.options, not arguments.no_search)
