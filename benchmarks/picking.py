"""Whether the 60 images that `label` picks teach more than 60 at random, after 40 of `aquarium`.

The picked images get the dataset's own labels, as if a person had corrected them.

python benchmarks/picking.py [--seeds 0 1 2] [--epochs 40] [--imgsz 320] [--jobs N]
"""

import argparse
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import cv2
import numpy as np
from common import SHARED, WORK

from lookonce import YOLO
from lookonce.support.documents import read_yaml

DATA, FOLDER = SHARED / "aquarium", WORK / "picking"
SETTINGS = read_yaml(DATA / "data.yaml", typed=True)
TRAINING = {"val": False, "plots": False, "verbose": False, "exist_ok": True}
LABELLING = {"count": 60, "conf": 0.25, "project": FOLDER / "picked", "verbose": False}


def labels_of(image):
    return image.parents[2] / "labels" / image.parent.name / f"{image.stem}.txt"


def copied(images, folder):
    """Make a dataset of these training images, with the whole one's val."""
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("images/train", "labels/train"):
        (folder / part).mkdir(parents=True)
    for image in images:
        shutil.copyfile(image, folder / "images/train" / image.name)
        shutil.copyfile(labels_of(image), folder / "labels/train" / f"{image.stem}.txt")
    settings = {"train": "images/train", "val": str(DATA / SETTINGS["val"]), "names": SETTINGS["names"]}
    (folder / "data.yaml").write_text(json.dumps(settings))
    return folder


def add_near_copies(folder, random):
    """Give 15 images 60 copies each, as a resting camera would: with other light and noise, and the same labels."""
    for image in random.choice(sorted((folder / "images/train").iterdir()), 15, replace=False):
        pixels = cv2.imread(str(image))
        for number in range(60):
            moved = np.roll(pixels, random.integers(-2, 3, 2), (0, 1)) * random.uniform(0.85, 1.15)
            copy = image.with_name(f"{image.stem}-{number}.jpg")
            cv2.imwrite(str(copy), (moved + random.normal(0, 4, moved.shape)).clip(0, 255).astype(np.uint8))
            shutil.copyfile(labels_of(image), labels_of(copy))


def trained(data, seed, options):
    model = YOLO(SHARED / "weights/yolov8n.pt")
    model.train(data=data / "data.yaml", seed=seed, project=f"{data}-run", **TRAINING, **options)
    return [100 * model.val(data=DATA, split=split, plots=False, verbose=False).box.map for split in ("val", "test")]


def start(seed, options):
    random = np.random.default_rng(seed)
    images = random.permutation(sorted((DATA / SETTINGS["train"]).iterdir()))
    copied(images[40:], FOLDER / f"{seed}/distinct")
    add_near_copies(copied(images[40:], FOLDER / f"{seed}/copies"), random)
    return trained(copied(images[:40], FOLDER / f"{seed}/first"), seed, options)


def extend(seed, pool, rule, options):
    first, source = FOLDER / f"{seed}/first", FOLDER / f"{seed}/{pool}/images/train"
    if rule == "random":
        picked = np.random.default_rng(seed).choice(sorted(source.iterdir()), 60, replace=False)
    else:
        model = YOLO(f"{first}-run/train/weights/best.pt")
        written = model.label(source, data=first, threads=options["threads"], **LABELLING)
        picked = [source / image.name for image in (written / "images").iterdir()]
    return trained(
        copied([*(first / "images/train").iterdir(), *picked], FOLDER / f"{seed}/{pool}-{rule}"), seed, options
    )


def report(name, scores):
    val, test = np.transpose(scores)
    print(f"{name:22} val {val.round(1)} {val.mean():.1f}   test {test.round(1)} {test.mean():.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--imgsz", type=int, default=320)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, each then on one thread")
    arguments = parser.parse_args()
    options = {"epochs": arguments.epochs, "imgsz": arguments.imgsz, "threads": 1 if arguments.jobs > 1 else None}
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        report("40 images", [job.result() for job in [pool.submit(start, seed, options) for seed in arguments.seeds]])
        jobs = {
            case: [pool.submit(extend, seed, *case, options) for seed in arguments.seeds]
            for case in product(("distinct", "copies"), ("random", "label"))
        }
        for case, own in jobs.items():
            report(", ".join(case), [job.result() for job in own])
