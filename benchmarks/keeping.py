"""Learning bccd beside COCO's classes, with several lengths of shared trunk, and in a plain fine-tune.

python benchmarks/keeping.py [imgsz] [rows ...]
"""

import sys
import time

import numpy as np
from common import SHARED, WORK

from lookonce import YOLO

size, *trunks = map(int, sys.argv[1:] or [640, 10])
original, quiet = YOLO(SHARED / "weights/yolov8n.pt"), {"verbose": False, "plots": False}


def seconds(model):
    started = time.perf_counter()
    model(SHARED / "coco256/images/val2017", imgsz=640, verbose=False)
    return time.perf_counter() - started


print(f"at first: coco256 {100 * original.val(data=SHARED / 'coco256', **quiet).box.map:.2f}")
for options in [{}, *({"keep_classes": True, "freeze": rows} for rows in trunks)]:
    model = YOLO(original.ckpt_path)
    model.train(data=SHARED / "bccd", epochs=10, imgsz=size, project=WORK / "runs", name="keeping", **options, **quiet)
    line = "bccd " + ", ".join(
        f"{split} {100 * model.val(split=split, **quiet).box.map:.1f}" for split in ("val", "test")
    )
    if options:
        old = model.val(data=SHARED / "coco256", imgsz=640, **quiet).box.map
        slower = np.median([seconds(model) / seconds(original) for _ in range(6)][1:])
        alarms = np.mean(
            [len(result) for result in model(SHARED / "coco256/images/val2017", classes=[80, 81, 82], **quiet)]
        )
        line += f"; coco256 {100 * old:.2f}; {slower:.2f} times the time; {alarms:.2f} cells in a COCO photo"
    print(f"{options or 'a plain fine-tune'}: {line}", flush=True)
