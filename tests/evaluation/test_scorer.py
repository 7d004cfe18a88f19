import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lookonce import YOLO
from lookonce.evaluation.matching import pair_up
from lookonce.evaluation.metrics.objects import MeasureMetrics
from lookonce.evaluation.scorer import score
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import OutlineMask
from lookonce.geometry.run_lengths import decode_mask
from lookonce.tasks import segment
from lookonce.tasks.detect import BOXES, box_iou


def by_pycocotools(truth, results, kind="bbox"):
    coco = COCO()
    coco.dataset = {"info": {}} | truth
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes([dict(row) for row in results]), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


def mask_of(outline, shape):
    if isinstance(outline, dict):
        return decode_mask(outline, shape)
    return OutlineMask([np.reshape(part, (-1, 2)) for part in outline], shape)


def by_ours(truth, results):
    classes = {identity: number for number, identity in enumerate(sorted(entry["id"] for entry in truth["categories"]))}

    def instances(rows, **keys):
        boxes = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
        columns = {
            name: np.array([row[key] for row in rows], bool if name == "crowd" else float) for name, key in keys.items()
        }
        numbers = np.array([classes[row["category_id"]] for row in rows], int)
        return Instances(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), numbers, **columns)

    images = []
    for image in sorted(image["id"] for image in truth["images"]):
        true = instances(
            [row for row in truth["annotations"] if row["image_id"] == image], crowd="iscrowd", areas="area"
        )
        found = instances(
            sorted((row for row in results if row["image_id"] == image), key=lambda row: -row["score"]), scores="score"
        )
        images.append(pair_up(found, true, box_iou(found, true), 100))
    return score(images, len(classes))


def test_cocos_published_example(shared):
    files = ("instances_val2014_100.json", "instances_val2014_fakebbox100_results.json")
    truth, results = (json.loads((shared / "cocoeval" / name).read_text()) for name in files)
    ours = by_ours(truth, results).twelve_numbers()
    assert round(ours[0], 3) == 0.505
    np.testing.assert_allclose(ours, by_pycocotools(truth, results), atol=1e-9, rtol=0)


def test_cocos_published_example_of_masks(shared):
    files = ("instances_val2014_100.json", "instances_val2014_fakesegm100_results.json")
    truth, results = (json.loads((shared / "cocoeval" / name).read_text()) for name in files)
    classes = {entry["id"]: number for number, entry in enumerate(truth["categories"])}

    def instances(rows, image):
        rows = sorted((row for row in rows if row["image_id"] == image["id"]), key=lambda row: -row.get("score", 0))
        masks = object_column([mask_of(row["segmentation"], (image["height"], image["width"])) for row in rows])
        return Instances(
            np.zeros((len(rows), 4)),
            np.array([classes[row["category_id"]] for row in rows], int),
            np.array([row.get("score", 0) for row in rows]),
            masks=masks,
            crowd=np.array([row.get("iscrowd") for row in rows], bool),
            areas=np.array([row.get("area", mask.pixels().sum()) for row, mask in zip(rows, masks, strict=True)]),
        )

    images = sorted(truth["images"], key=lambda image: image["id"])
    pairs = [(instances(results, image), instances(truth["annotations"], image)) for image in images]
    ours = score([pair_up(*pair, segment.mask_iou(*pair), 100) for pair in pairs], len(classes)).twelve_numbers()
    assert round(ours[0], 3) == 0.320
    np.testing.assert_allclose(ours, by_pycocotools(truth, results, "segm"), atol=1e-9, rtol=0)


def test_mask_ap_on_coco_json_equals_pycocotools(shared):
    metrics = YOLO(shared / "weights/yolov8n-seg.pt").val(data=shared / "coco79", save_json=True, imgsz=320, conf=0.01)
    truth = json.loads((shared / "coco79/annotations/instances_val2017.json").read_text())
    results = json.loads((metrics.save_dir / "predictions.json").read_text())
    assert metrics.seg.map > 0.2
    np.testing.assert_allclose(metrics.seg.scores.twelve_numbers(), by_pycocotools(truth, results, "segm"), atol=1e-9)


def test_keypoint_ap_on_coco_json_equals_pycocotools(shared):
    metrics = YOLO(shared / "weights/yolov8n-pose.pt").val(data=shared / "coco79", save_json=True, imgsz=320)
    truth = json.loads((shared / "coco79/annotations/person_keypoints_val2017.json").read_text())
    results = json.loads((metrics.save_dir / "predictions.json").read_text())
    ours, theirs = metrics.pose.scores.twelve_numbers(), by_pycocotools(truth, results, "keypoints")
    assert metrics.pose.map > 0.2
    np.testing.assert_allclose(
        [ours[at] for at in (0, 1, 2, 4, 5, 8, 10, 11)], theirs[[0, 1, 2, 3, 4, 5, 8, 9]], atol=1e-9
    )


@pytest.mark.parametrize("seed", range(8))
def test_scorer_equals_pycocotools_with_ties_crowds_and_edge_sizes(seed):
    random = np.random.default_rng(seed)

    def rows(count):
        boxes = np.hstack(
            [random.integers(0, 4, (count, 2)) * 8, random.choice([24, 32, 40, 96, 104], (count, 2))]
        ).tolist()
        return [
            {"image_id": int(random.integers(4)), "category_id": int(random.integers(1, 3 + seed % 2)), "bbox": box}
            for box in boxes
        ]

    annotations = [
        row | {"id": number + 1, "area": row["bbox"][2] * row["bbox"][3], "iscrowd": int(random.random() < 0.1)}
        for number, row in enumerate(rows(70))
    ]
    truth = {
        "images": [{"id": n} for n in range(5)],
        "categories": [{"id": n} for n in (1, 2, 3)],
        "annotations": annotations,
    }
    results = [row | {"score": round(random.random(), 1)} for row in rows(1000 if seed < 4 else 30)]
    np.testing.assert_allclose(
        by_ours(truth, results).twelve_numbers(), by_pycocotools(truth, results), atol=1e-9, rtol=0
    )


def test_precision_and_recall_are_at_the_best_f1():
    truth = Instances(np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]], float), np.ones(4, int))
    found = Instances(truth.boxes[[0, 0, 1, 2, 2, 2]], np.ones(6, int), np.array([0.9, 0.8, 0.7, 0.6, 0.3, 0.2]))
    box = MeasureMetrics(score([pair_up(found, truth, box_iou(found, truth), 100)], 3), BOXES)
    assert (box.mp, box.mr, box.ap_class_index.tolist()) == (pytest.approx(0.75), 0.75, [1])
    assert box.map50 == pytest.approx((26 + 50 * 0.75) / 101)


def test_val_on_coco_json_equals_pycocotools(shared):
    metrics = YOLO(shared / "weights/yolov8n.pt").val(data=shared / "coco79", save_json=True, imgsz=320)
    truth = json.loads((shared / "coco79/annotations/instances_val2017.json").read_text())
    results = json.loads((metrics.save_dir / "predictions.json").read_text())
    assert metrics.box.map > 0.2
    np.testing.assert_allclose(metrics.scores.twelve_numbers(), by_pycocotools(truth, results), atol=1e-9, rtol=0)
