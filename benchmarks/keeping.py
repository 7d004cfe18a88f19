"""Learning a dataset beside COCO's classes: its mAP, COCO's mAP, and false boxes of the new classes in COCO's photos.

python benchmarks/keeping.py [--data bccd] [--imgsz 320] [--epochs 6] [--freeze 22 16 10] [--seeds 0 1] [--plain]
"""

import argparse
import itertools
import time

import numpy as np
from common import SHARED, WORK

from lookonce import YOLO

PHOTOS = SHARED / "coco256/images/val2017"
QUIET = {"verbose": False, "plots": False}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="bccd")
parser.add_argument("--imgsz", type=int, default=320)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--freeze", type=int, nargs="+", default=[10], help="how many layers old and new classes share")
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
parser.add_argument("--plain", action="store_true", help="also run a fine-tune that drops COCO's classes")
arguments = parser.parse_args()
original = YOLO(SHARED / "weights/yolov8n.pt")


def trained(**options):
    model = YOLO(original.ckpt_path)
    run = {"data": SHARED / arguments.data, "epochs": arguments.epochs, "imgsz": arguments.imgsz}
    model.train(project=WORK / "runs", name="keeping", **run, **options, **QUIET)
    scores = (f"{split} {100 * model.val(split=split, **QUIET).box.map:.1f}" for split in ("val", "test"))
    print(f"{options}: {arguments.data} mAP {', '.join(scores)}", flush=True)
    return model


def coco_map(model):
    return 100 * model.val(data=SHARED / "coco256", imgsz=640, **QUIET).box.map


def false_boxes(model, imgsz):
    """The mean number of boxes of the new classes in a photo, at the default `conf`."""
    new_classes = list(range(len(original.names), len(model.names)))
    return np.mean([len(result) for result in model(PHOTOS, classes=new_classes, imgsz=imgsz, verbose=False)])


def seconds(model):
    started = time.perf_counter()
    model(PHOTOS, imgsz=640, verbose=False)
    return time.perf_counter() - started


print(f"at first: coco256 mAP {coco_map(original):.2f}", flush=True)
for seed in arguments.seeds if arguments.plain else ():
    trained(seed=seed)
for freeze, seed in itertools.product(arguments.freeze, arguments.seeds):
    model = trained(keep_classes=True, freeze=freeze, seed=seed)
    for imgsz in sorted({arguments.imgsz, 640}):
        print(f"  false boxes in a COCO photo at {imgsz} px: {false_boxes(model, imgsz):.3f}", flush=True)
    print(f"  coco256 mAP {coco_map(model):.2f}", flush=True)
    slower = np.median([seconds(model) / seconds(original) for _ in range(6)][1:])
    print(f"  {slower:.2f} times the time to predict", flush=True)
