"""File to boxes, beside the peer and its OpenVINO exports.

Each contender stays in a process of its own, and they take turns, so that a slow minute of the machine hits them all.

python benchmarks/speed.py [n] [s] [photos]
"""

import json
import os
import shutil
import subprocess
import sys
from statistics import median

import cv2
import numpy as np
from common import OFFLINE, SHARED, WORK, program, run_python, writable_copy

ROUNDS = int(os.environ.get("ROUNDS", 5))
WORKER = """
import glob, sys, time, cv2
from {package} import YOLO
model, files = YOLO({model!r}, task="detect"), sorted(glob.glob({folder!r} + "/*.jpg"))
arrays = [cv2.imread(file) for file in files] if {single} else []
for _ in sys.stdin:
    started = time.perf_counter()
    results = (model(array, verbose=False)[0] for array in arrays)
    results = results if arrays else model({folder!r}, stream=True, verbose=False)
    sum(len(result.boxes.xyxy) for result in results)
    print("\\n=", 1000 * (time.perf_counter() - started) / len(files), flush=True)
    if {all_threads}:  # the peer sets its own number on its first call
        import os, torch
        torch.set_num_threads(os.cpu_count())
"""


def models(scale):
    """Each package exports its own. yolov8s has untrained weights, for want of real ones, and so finds nothing."""
    data, paths = str(writable_copy("coco256") / "data.yaml"), {}
    for package in ("ultralytics", "lookonce"):
        (folder := WORK / "models" / package).mkdir(parents=True, exist_ok=True)
        if not (weights := folder / f"yolov8{scale}.pt").exists():
            if package == "ultralytics" and scale != "n":
                run_python(package, f"YOLO('yolov8{scale}.yaml').save({str(weights)!r})")
            else:
                shutil.copyfile(SHARED / "weights/yolov8n.pt" if scale == "n" else paths["ultralytics", ""], weights)
        paths[package, ""] = str(weights)
        for kind, options in {"OpenVINO": {}, "INT8": {"int8": True, "data": data}}.items():
            path = folder / f"{weights.stem}{'_int8' * bool(options)}_openvino_model"
            if not path.exists():
                output = run_python(package, f"YOLO({str(weights)!r}).export(format='openvino', **{options!r})").output
                print(output if package == "lookonce" else "", end="")
            paths[package, kind] = str(path)
    return paths


def large_photos(source):
    """COCO's photos enlarged to 12 megapixels, with a sensor's noise so that the files have a camera's size."""
    if not (folder := WORK / "photos").exists():
        folder.mkdir()
        for file in sorted(source.glob("*.jpg"))[:24]:
            image = cv2.imread(str(file))
            image = cv2.resize(image, (4000, 3000) if image.shape[1] > image.shape[0] else (3000, 4000))
            noise = np.random.default_rng(0).integers(0, 10, (*image.shape[:2], 1), np.uint8).repeat(3, axis=2)
            cv2.imwrite(str(folder / file.name), cv2.add(image, noise), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return folder


def race(paths, folder):
    contenders = {
        "peer": ("ultralytics", "", False),
        "lookonce": ("lookonce", "", False),
        "peer OpenVINO": ("ultralytics", "OpenVINO", False),
        "lookonce, one array": ("lookonce", "", True),
        "peer OpenVINO, one array": ("ultralytics", "OpenVINO", True),
        "lookonce INT8": ("lookonce", "INT8", False),
        "peer INT8": ("ultralytics", "INT8", False),
        "peer, all threads": ("ultralytics", "", False),
    }
    workers, times = {}, {name: [] for name in contenders}
    for name, (package, kind, single) in contenders.items():
        settings = {"model": paths[package, kind], "single": single, "all_threads": "threads" in name}
        code = WORKER.format(package=package, folder=str(folder), **settings)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers[name] = subprocess.Popen([program(package), "-c", code], cwd=WORK, env=os.environ | OFFLINE, **pipes)
    for _ in range(1 + ROUNDS):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            times[name].append(next(float(line[2:]) for line in worker.stdout if line.startswith("= ")))
    for name, worker in workers.items():
        worker.communicate()
        print(f"{name:26}{median(times[name][1:]):7.1f} ms an image   {json.dumps(np.round(times[name], 1).tolist())}")
    for ours, peer in [
        ("lookonce", "peer"),
        ("lookonce", "peer, all threads"),
        ("lookonce", "peer OpenVINO"),
        ("lookonce, one array", "peer OpenVINO, one array"),
        ("lookonce INT8", "peer INT8"),
    ]:
        print(f"{ours} against {peer}: {np.median(np.divide(times[peer], times[ours])[1:]):.2f}", flush=True)


if __name__ == "__main__":
    coco = writable_copy("coco256") / "images/val2017"
    for case in sys.argv[1:] or ["n", "s", "photos"]:
        print(f"\n{case}")
        race(models("s" if case == "s" else "n"), large_photos(coco) if case == "photos" else coco)
