"""The experiments behind the default recipe: change some of its fields, and score on validation splits.

python benchmarks/recipe.py '{}' '{"lr0": 0.003}' --cases bccd pins hituav
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from unittest.mock import patch

from common import SHARED

from lookonce import YOLO
from lookonce.training.recipe import choose_recipe
from lookonce.training.setup import preparation

# name: dataset, starting model, epochs, image size. Small, so that an experiment takes a minute.
CASES = {
    "bccd": ("bccd", SHARED / "weights/yolov8n.pt", 8, 192),
    "pins": ("exports/pins-roboflow", SHARED / "weights/yolov8n.pt", 10, 160),
    "hituav": ("hituav-obb", SHARED / "weights/yolov8n.pt", 10, 288),
    "scratch": ("bccd", "yolov8n.yaml", 20, 160),
    "long": ("bccd", SHARED / "weights/yolov8n.pt", 40, 128),
    "coco-again": ("coco256", SHARED / "weights/yolov8n.pt", 5, 256),
    "people-again": ("coco101-pose", SHARED / "weights/yolov8n.pt", 10, 256),
    "bccd-again": ("bccd", SHARED / "weights/bccd-n.pt", 3, 320),
    "trashnet": ("trashnet-cls/train", "yolov8n-cls.yaml", 30, 64),  # scored on a held-out fifth
}


def last_score(case, changes, seed, threads):
    dataset, model, epochs, size = CASES[case]
    changes = dict(changes)
    recipe = changes.pop("recipe", "auto")
    changed = patch.object(preparation, "choose_recipe", lambda *given: replace(choose_recipe(*given), **changes))
    with changed, tempfile.TemporaryDirectory() as project:
        model = YOLO(model).load(SHARED / "weights/yolov8n.pt") if case == "trashnet" else YOLO(model)
        options = dict(epochs=epochs, imgsz=size, seed=seed, threads=threads, val=False, save=False, verbose=False)
        model.train(data=SHARED / dataset, project=project, recipe=recipe, **options)
    loss = sum(value for name, value in model.trainer.metrics.items() if name.startswith("val/"))
    return f"{100 * model.trainer.fitness:.1f} (loss {loss:.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="+", type=json.loads)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["bccd", "pins", "hituav"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for changes in arguments.changes:
        started = time.perf_counter()
        scores = [f"{case} {last_score(case, changes, arguments.seed, arguments.threads)}" for case in arguments.cases]
        print(f"{'  '.join(scores)}  ({time.perf_counter() - started:.0f} s)  {json.dumps(changes)}", flush=True)


if __name__ == "__main__":
    main()
