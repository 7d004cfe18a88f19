"""Prediction on a CUDA GPU, beside the peer's torch model at its defaults and at its fastest settings.

python benchmarks/gpu.py [MODEL ...]
"""

import sys

import numpy as np
from common import SHARED, writable_copy
from turns import time_in_turns

CONTENDERS = {  # the package, its options, and whether it gets one array a call
    "lookonce, a folder": ("lookonce", {}, False),
    "lookonce, a folder, batch 16": ("lookonce", {"batch": 16}, False),
    "peer, a folder": ("ultralytics", {}, False),
    "peer, a folder, half, batch 16": ("ultralytics", {"half": True, "batch": 16}, False),
    "lookonce, one array": ("lookonce", {}, True),
    "peer, one array": ("ultralytics", {}, True),
    "peer, one array, half": ("ultralytics", {"half": True}, True),
}

if __name__ == "__main__":
    photos = str(writable_copy("coco256") / "images/val2017")
    for model in sys.argv[1:] or ["yolov8n"]:
        weights = str(SHARED / f"weights/{model}.pt")
        contenders = {
            name: (package, weights, {"device": 0, **options}, photos, single)
            for name, (package, options, single) in CONTENDERS.items()
        }
        for name, times in time_in_turns(contenders).items():
            print(f"{model:10}{name:34}{np.median(times):7.2f} ms an image   {np.round(times, 2)}", flush=True)
