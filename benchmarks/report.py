"""The report beside tidecv, and on spoilt labels.

python benchmarks/report.py [tide] [suspects]
"""

import json
import shutil
import sys

import numpy as np
from common import SHARED, WORK

from lookonce import YOLO
from lookonce.evaluation.analysis.diagnosis import KINDS, Diagnosis
from lookonce.evaluation.matching import ImageMatches, pair_up
from lookonce.evaluation.pairs import NearPairs
from lookonce.evaluation.scorer import score
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.instances import Instances
from lookonce.tasks.detect import box_iou

QUIET = {"verbose": False, "project": str(WORK / "reports")}
COCO_IDS = 91  # the category ids are used as class numbers


def instances_of(rows, image):
    """Collect one image's rows of a COCO file, the best first."""
    rows = sorted((row for row in rows if row["image_id"] == image), key=lambda row: -row.get("score", 0))
    boxes = np.reshape([row["bbox"] for row in rows], (-1, 4))
    return Instances(
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        np.array([row["category_id"] for row in rows], int),
        np.array([row.get("score", 0) for row in rows], float),
        crowd=np.array([row.get("iscrowd") for row in rows], bool),
    )


def tide():
    """Compare the gain of each kind of error with tidecv's. Needs `pip install tidecv`."""
    from tidecv import TIDE, Data

    files = ("instances_val2014_100.json", "instances_val2014_fakebbox100_results.json")
    truth, results = (json.loads((SHARED / "cocoeval" / name).read_text()) for name in files)
    labels, matches = truth["annotations"], []
    for image in sorted(image["id"] for image in truth["images"]):
        predictions, objects = instances_of(results, image), instances_of(labels, image)
        pairs = pair_up(predictions, objects, box_iou(predictions, objects), 100)
        matches.append(ImageMatches(objects, predictions, (pairs,)))
    matching = score([image.pairs[0] for image in matches], COCO_IDS).matching
    diagnosis = Diagnosis(NearPairs(matching, matches, box_iou))
    ours = 100 * np.array([np.nanmean(diagnosis.curves(COCO_IDS, kind)) for kind in (None, *KINDS)])

    known, found = Data("truth"), Data("results")
    for row in sorted(labels, key=lambda row: row["image_id"]):
        add = known.add_ignore_region if row["iscrowd"] else known.add_ground_truth
        add(row["image_id"], row["category_id"], row["bbox"])
    for row in results:
        found.add_detection(row["image_id"], row["category_id"], row["score"], row["bbox"])
    run = TIDE().evaluate(known, found, mode=TIDE.BOX)
    gains = run.fix_main_errors()
    fixed = [run.ap_data, *(run.fix_errors(lambda error, kind=kind: isinstance(error, kind)) for kind in gains)]
    alike = np.array(
        [np.mean([part.get_ap() for part in data.objs.values() if part.num_gt_positives]) for data in fixed]
    )
    print(f"{'':14}{'lookonce':>10}{'tidecv':>10}  tidecv, over the classes that have objects")
    print(f"{'mAP50':14}{ours[0]:10.2f}{run.ap:10.2f}{alike[0]:10.2f}")
    for kind, own, theirs, same in zip(KINDS, ours[1:] - ours[0], gains.values(), alike[1:] - alike[0], strict=True):
        print(f"{kind:14}{own:10.2f}{theirs:10.2f}{same:10.2f}")


def suspects():
    """Delete 5% of bccd's validation labels, give 5% another class, and count how many are found as suspects."""
    model = YOLO(SHARED / "weights/bccd-n.pt")

    def found_in(data):
        entries = json.loads((model.val(data=data, **QUIET).save_dir / "report.json").read_text())["suspects"]
        return [(entry["image"].split("/")[-1][:-4], entry["box"]) for entry in entries]

    def is_among(suspect, places):
        boxes = [np.reshape([box for stem, box in side if stem == suspect[0]], (-1, 4)) for side in ([suspect], places)]
        return (box_iou(*(Instances(part, part[:, 0]) for part in boxes)) >= 0.5).any()

    clean = found_in(SHARED / "bccd")
    for seed in range(3):
        shutil.rmtree(data := WORK / "spoilt", ignore_errors=True)
        shutil.copytree(SHARED / "bccd", data, copy_function=shutil.copyfile)
        files, random, spoilt = sorted(data.glob("labels/val/*.txt")), np.random.default_rng(seed), []
        rows = [np.loadtxt(file, ndmin=2) for file in files]
        total = sum(map(len, rows))
        fates = random.permutation(total) // round(0.05 * total)  # 0 is deleted, 1 gets another class, others stay
        for file, own, fate in zip(files, rows, np.split(fates, np.cumsum(list(map(len, rows)))), strict=False):
            spoilt += [(file.stem, box) for box in to_corners(own[fate < 2, 1:]) * (640, 480, 640, 480)]
            own[fate == 1, 0] = (own[fate == 1, 0] + random.integers(1, 3, (fate == 1).sum())) % 3
            np.savetxt(file, own[fate != 0], "%g")
        found = found_in(data)
        new = [suspect for suspect in found if not is_among(suspect, clean)]
        shares = [
            sum(is_among(suspect, spoilt) for suspect in part[: len(spoilt)]) / len(spoilt) for part in (found, new)
        ]
        print(
            f"seed {seed}: of the top {len(spoilt)}, {shares[0]:.0%} are spoilt labels; "
            f"{shares[1]:.0%} without the clean run's {len(clean)} suspects"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tide", "suspects"]:
        {"tide": tide, "suspects": suspects}[part]()
