import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from made_datasets import add, dota, read, voc
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import tiny_model

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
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
    metrics = YOLO(shared / "weights/yolov8n-pose.pt").val(data=shared / "coco79", save_json=True)
    truth = json.loads((shared / "coco79/annotations/person_keypoints_val2017.json").read_text())
    results = json.loads((metrics.save_dir / "predictions.json").read_text())
    ours, theirs = metrics.pose.scores.twelve_numbers(), by_pycocotools(truth, results, "keypoints")
    assert metrics.pose.map > 0.35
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
    metrics = YOLO(shared / "weights/yolov8n.pt").val(data=shared / "coco79", save_json=True)
    truth = json.loads((shared / "coco79/annotations/instances_val2017.json").read_text())
    results = json.loads((metrics.save_dir / "predictions.json").read_text())
    assert metrics.box.map > 0.35
    np.testing.assert_allclose(metrics.scores.twelve_numbers(), by_pycocotools(truth, results), atol=1e-9, rtol=0)


def test_default_precision_costs_little(shared):
    model = YOLO(shared / "weights/yolov8n.pt")
    exact, default = (model.val(data=shared / "coco256", precision=precision).box.map for precision in ("fp32", "auto"))
    assert exact > 0.43
    assert exact - default < 0.003


@pytest.fixture
def own_predictions(tiny, shapes):
    """A dataset whose labels are the model's own best boxes."""
    shutil.copytree(shapes.parent / "images", "set/images")
    shutil.copy(shapes, "set")
    for result in tiny("set/images/val", max_det=3, precision="fp32"):
        result.save_txt(f"set/labels/val/{Path(result.path).stem}.txt")
    return "set"


def test_classes_are_matched_by_name(tiny, own_predictions):
    expected = tiny.val(data=own_predictions, precision="fp32").box.map
    assert expected > 0.2
    tensors = dict(tiny.weights.tensors)
    for name in (name for classes in tiny.weights.graph.head.class_outputs for name in classes.tensor_shapes):
        tensors[name] = tensors[name][::-1]
    save_weights(
        replace(tiny.weights, tensors=tensors, names=("Star", "square", "triangle", "circle")),
        Path("other.safetensors"),
    )
    assert YOLO("other.safetensors").val(data=own_predictions, precision="fp32").box.map == pytest.approx(expected)
    save_weights(replace(tiny.weights, names=tuple("abcd")), Path("other.safetensors"))
    with pytest.raises(LookonceError, match="classes that the model lacks"):
        YOLO("other.safetensors").val(data=own_predictions)
    assert YOLO("other.safetensors").val(data=own_predictions, single_cls=True).box.map > 0.2


def test_crowded_images_raise_the_cap(tiny, own_predictions, capsys):
    shutil.rmtree("set/labels")
    for result in tiny("set/images/val", max_det=400, imgsz=320, precision="fp32", conf=0.01):
        result.save_txt(f"set/labels/val/{Path(result.path).stem}.txt")
    options = {"data": "set", "imgsz": 320, "precision": "fp32", "single_cls": True, "iou": 1}
    raised = tiny.val(**options).scores.twelve_numbers()[8]
    assert "set to 800, and so is max_det" in capsys.readouterr().err
    assert raised > 0.75 >= tiny.val(**options, max_det=300).scores.twelve_numbers()[8]
    assert "max_det=300 stands" in capsys.readouterr().err


def test_split(tiny, shapes):
    assert [tiny.val(data=shapes, split=split).images for split in ("train", "val", "test")] == [24, 7, 3]


def matching(truth, boxes, classes):
    """For each prediction at IoU 0.5, best first: "hit", "miss" or "ignored". Then the counted labels per class."""
    found = Instances(np.array(boxes, float), np.array(classes), np.linspace(0.9, 0.5, len(boxes)))
    scores = score([pair_up(found, truth, box_iou(found, truth), 100)], 2)
    outcomes = np.select([scores.matching.hit[:, 0], scores.matching.miss[:, 0]], ["hit", "miss"], "ignored")
    return outcomes.tolist(), scores.objects.tolist()


@pytest.mark.parametrize(
    ("label", "content"),
    [
        ("a.xml", voc().replace("<name>dog", "<difficult>1</difficult><name>dog")),
        ("a.txt", dota().replace("g 0", "g 1")),
    ],
    ids=["VOC", "DOTA"],
)
def test_difficult_objects_are_neither_missed_nor_false_positives(label, content):
    add("set/a.png", f"set/{label}", content)
    truth = read().splits["all"][0].objects
    cat, dog, inside_dog = [30, 10, 50, 30], [60, 0, 80, 20], [62, 2, 68, 8]
    assert matching(truth, [cat, dog, dog, inside_dog], [0, 1, 1, 1]) == (["hit", "ignored", "ignored", "miss"], [1, 0])
    assert len(truth.for_training(())) == 2


def test_the_nearest_label_decides_whether_a_prediction_is_on_a_difficult_object():
    ordinary, difficult = [0, 0, 20, 20], [4, 0, 24, 20]
    truth = Instances(np.array([ordinary, difficult], float), np.zeros(2, int), difficult=np.array([False, True]))
    assert matching(truth, [difficult, ordinary, ordinary], [0, 0, 0]) == (["ignored", "hit", "miss"], [1, 0])


def test_a_split_of_only_difficult_objects_is_refused(tiny):
    add("set/a.png", "set/a.txt", dota().replace("cat 0", "star 1").replace("dog 0", "circle 1"))
    with pytest.raises(LookonceError, match="nothing to score"):
        tiny.val(data="set")


def test_a_run_keeps_its_order_of_numbered_class_folders(task_data, monkeypatch):
    for name, number in {"circle": "0", "triangle": "90", "square": "180", "star": "270"}.items():
        for split in ("train", "val"):
            shutil.copytree(task_data["classify"] / split / name, f"set/{split}/{number}")
    model = tiny_model("classify")
    with monkeypatch.context() as patch:  # a run that numbered the classes in another order
        patch.setattr("lookonce.datasets.formats.class_folders.sorted", partial(sorted, key=int), raising=False)
        run = model.train(data="set", epochs=1, imgsz=32).save_dir
    assert read(task=None).names == ("0", "180", "270", "90")

    resumed = YOLO(run / "weights/last.pt")
    trained = resumed.train(resume=True, epochs=2)
    assert list(resumed.names.values()) == ["0", "90", "180", "270"]
    images = sorted(Path("set/val").glob("*/*.jpg"))
    right = [
        resumed.names[result.probs.top1] == image.parent.name
        for image, result in zip(images, resumed(images), strict=True)
    ]
    assert trained.top1 == resumed.val(data="set").top1 == pytest.approx(np.mean(right))
