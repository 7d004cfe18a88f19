"""YOLO11 and YOLO26 for every task: the peer builds a model, and both packages predict with its checkpoint.

The weights are random, with BatchNorm's statistics measured on photos, so that the outputs depend on the image. For
YOLO26, both sets of branches are compared, and so are a checkpoint that was saved after predicting (and so is fused),
and each package's `nms=False` ONNX file in the other package.

python benchmarks/families.py [n] [m]
"""

import json
import shutil
import sys

import numpy as np
from common import SHARED, WORK, run_python

FOLDER = WORK / "families"
# It shrinks by one factor in x and y. Otherwise the packages stretch a rotated box back differently.
PHOTO = str(SHARED / "coco256/images/val2017/000000001000.jpg")
SIZE = 256
BUILD = """
import cv2, numpy, torch
torch.manual_seed(0)
photos = [cv2.resize(cv2.imread(file), ({size}, {size} * 3 // 4)) for file in {photos!r}]
batch = torch.tensor(numpy.stack(photos)[..., ::-1].copy()).permute(0, 3, 1, 2) / 255
for name in {names!r}:
    model = YOLO(name + ".yaml")
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.data.uniform_(0.2, 0.5)
    with torch.no_grad():
        model.model.train()(batch)
    model.save({folder!r} + f"/{{name}}.pt")
"""
PREDICT = """
import json
for path, task, options in {cases!r}:
    model = YOLO(path, task=task)
    result = model({photo!r}, imgsz={size}, conf=1e-6, iou=1.0, max_det={count}, verbose=False, **options)[0]
    if result.probs is not None:
        rows = [(1000 * result.probs.data).tolist()]
    else:
        rows = (result.boxes.xyxy if result.obb is None else result.obb.xyxyxyxy.reshape(-1, 8)).tolist()
    if result.obb is not None:  # either package may start at any corner
        rows = [sorted(row[0::2]) + sorted(row[1::2]) for row in rows]
    if result.keypoints is not None:
        rows = [row + points.flatten().tolist() for row, points in zip(rows, result.keypoints.xy)]
    areas = [] if result.masks is None else result.masks.data.sum((1, 2)).tolist()
    print("\\n=", json.dumps([rows, areas]))
    if {saves_fused}:
        model.save(path.replace(".pt", f"-fused-{{options.get('nms')}}.pt"))
"""
TASKS = {"": "detect", "-seg": "segment", "-pose": "pose", "-obb": "obb", "-cls": "classify"}


def predictions(package, cases, count, saves_fused=False):
    extra = {"precision": "fp32"} if package == "lookonce" else {"retina_masks": True}
    cases = [(str(path), task, options | extra) for path, task, options in cases]
    code = PREDICT.format(cases=cases, photo=PHOTO, size=SIZE, count=count, saves_fused=saves_fused)
    return [json.loads(line[2:]) for line in run_python(package, code).output.splitlines() if line.startswith("= ")]


def compare(title, peer_cases, our_cases):
    """Each of the peer's best objects beside the nearest of ours, since equal scores may swap. It drops empty masks."""
    both = zip(
        our_cases, predictions("ultralytics", peer_cases, 100), predictions("lookonce", our_cases, 150), strict=True
    )
    for (path, _, options), (expected, expected_areas), (found, areas) in both:
        gaps = np.abs(np.array(expected)[:, None] - np.array(found)).max(axis=2)
        line = f"{title:16}{path.name:32}{options!s:32} {len(expected)} objects within {gaps.min(axis=1).max():.4f}"
        if areas:
            shares = np.abs(np.array(expected_areas)[:, None] - areas) / np.maximum(expected_areas, 1000)[:, None]
            line += f", mask areas within {np.where(gaps < 0.05, shares, np.inf).min(axis=1).max():.2%}"
        print(line, flush=True)


def exported(package, cases):
    (FOLDER / package).mkdir()
    copies = [shutil.copyfile(path, FOLDER / package / path.name) for path, _, _ in cases]
    run_python(
        package, f"for path in {list(map(str, copies))!r}: YOLO(path).export(format='onnx', nms=False, imgsz={SIZE})"
    )
    return [(copy.with_suffix(".onnx"), task, {}) for copy, (_, task, _) in zip(copies, cases, strict=True)]


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    scales = sys.argv[1:] or ["n", "m"]
    names = {
        f"yolo{family}{scale}{suffix}": task
        for family in (11, 26)
        for scale in scales
        for suffix, task in TASKS.items()
    }
    photos = [PHOTO, *map(str, sorted(SHARED.glob("coco256/images/train2017/*.jpg"))[:3])]
    run_python("ultralytics", BUILD.format(names=list(names), folder=str(FOLDER), photos=photos, size=SIZE))
    ordinary = [(FOLDER / f"{name}.pt", task, {}) for name, task in names.items()]
    with_twins = [case for case in ordinary if "26" in case[0].name and case[1] != "classify"]
    one_to_one = [(path, task, {"nms": False}) for path, task, _ in with_twins]
    compare("checkpoint", ordinary + one_to_one, ordinary + one_to_one)

    cases = with_twins[:4] + one_to_one[:4]
    predictions("ultralytics", cases, 1, saves_fused=True)
    fused = [
        (path.with_stem(f"{path.stem}-fused-{options.get('nms')}"), task, options) for path, task, options in cases
    ]
    compare("fused", fused, fused)
    for package in ("lookonce", "ultralytics"):
        files = exported(package, one_to_one[:4])
        square = [(path, task, options | {"rect": False}) for path, task, options in one_to_one[:4]]
        if package == "ultralytics":  # OpenVINO refuses how these pick their masks, keypoints and angles
            files = [(path, task, {"engine": "onnxruntime"}) for path, task, _ in files]
        compare(f"{package}'s", *((files, square) if package == "lookonce" else (square, files)))
