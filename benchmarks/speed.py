"""File to boxes, beside the peer and its OpenVINO exports.

Each contender stays in a process of its own, and they take turns, so that a slow minute of the machine hits them all.

python benchmarks/speed.py [MODEL ...] [--photos] [--only CONTENDER ...]
"""

import argparse
import json
import os
import shutil
import subprocess
from statistics import median

import cv2
import numpy as np
from common import OFFLINE, SHARED, WORK, program, run_python, writable_copy

ROUNDS = int(os.environ.get("ROUNDS", 5))
WORKER = """
import glob, sys, time, cv2
from {package} import YOLO
model, options = YOLO({model!r}, task="detect"), dict(verbose=False, **{options!r})
arrays = [cv2.imread(file) for file in sorted(glob.glob({source!r} + "/*.jpg"))] if {single} else []
for _ in sys.stdin:
    started = time.perf_counter()
    results = (model(array, **options)[0] for array in arrays)
    results = results if arrays else model({source!r}, stream=True, **options)
    counts = [len(result.boxes.xyxy) for result in results]
    print("\\n=", 1000 * (time.perf_counter() - started) / len(counts), flush=True)
    if {all_threads}:  # the peer sets its own number on its first call
        import os, torch
        torch.set_num_threads(os.cpu_count())
"""
CONTENDERS = {  # the package, the kind of model, and whether it gets one array a call
    "peer": ("ultralytics", "", False),
    "lookonce": ("lookonce", "", False),
    "peer OpenVINO": ("ultralytics", "OpenVINO", False),
    "lookonce, one array": ("lookonce", "", True),
    "peer OpenVINO, one array": ("ultralytics", "OpenVINO", True),
    "lookonce INT8": ("lookonce", "INT8", False),
    "peer INT8": ("ultralytics", "INT8", False),
    "peer, all threads": ("ultralytics", "", False),
}
RATIOS = [
    ("lookonce", "peer"),
    ("lookonce", "peer, all threads"),
    ("lookonce", "peer OpenVINO"),
    ("lookonce, one array", "peer OpenVINO, one array"),
    ("lookonce INT8", "peer INT8"),
]


def model_for(package, kind, name):
    """Each package exports its own. The peer's exports are dynamic, which spares them the padding to a square."""
    (folder := WORK / "models" / package).mkdir(parents=True, exist_ok=True)
    weights = shutil.copyfile(SHARED / f"weights/{name}.pt", folder / f"{name}.pt")
    if not kind:
        return str(weights)
    options = {"format": "openvino", "dynamic": True}
    if kind == "INT8":
        options |= {"int8": True, "data": str(writable_copy("coco256") / "data.yaml")}
    path = folder / f"{name}{'_int8' if kind == 'INT8' else ''}_openvino_model"
    if not path.exists():
        output = run_python(package, f"YOLO({str(weights)!r}).export(**{options!r})").output
        print(output if package == "lookonce" else "", end="")
    return str(path)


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


def time_in_turns(contenders):
    """Each contender is a package, a model, options, a source, and whether it gets one array a call.

    Returns each one's milliseconds an image in every round, after one that warms up.
    """
    workers, times = {}, {name: [] for name in contenders}
    for name, contender in contenders.items():
        settings = dict(zip(("package", "model", "options", "source", "single"), contender, strict=True))
        command = [program(settings["package"]), "-c", WORKER.format(all_threads="threads" in name, **settings)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers[name] = subprocess.Popen(command, cwd=WORK, env=os.environ | OFFLINE, **pipes)
    for _ in range(1 + ROUNDS):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            times[name].append(next(float(line[2:]) for line in worker.stdout if line.startswith("= ")))
    for worker in workers.values():
        worker.communicate()
    return {name: own[1:] for name, own in times.items()}


def race(model, folder, contenders):
    times = time_in_turns(
        {
            name: (package, model_for(package, kind, model), {}, str(folder), single)
            for name, (package, kind, single) in contenders.items()
        }
    )
    for name, own in times.items():
        print(f"{name:26}{median(own):7.1f} ms an image   {json.dumps(np.round(own, 1).tolist())}")
    for ours, peer in RATIOS:
        if ours in times and peer in times:
            print(f"{ours} against {peer}: {np.median(np.divide(times[peer], times[ours])):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolov8n", "yolo11n", "yolo26n"])
    parser.add_argument("--photos", action="store_true", help="12-megapixel photos in place of COCO's")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    arguments = parser.parse_args()
    coco = writable_copy("coco256") / "images/val2017"
    for model in arguments.models:
        print(f"\n{model}")
        race(
            model, large_photos(coco) if arguments.photos else coco, {name: CONTENDERS[name] for name in arguments.only}
        )
