"""Segment, pose, obb and classify, from the outside."""

import json
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import TINY_HEADS, python, tiny_model

from lookonce import YOLO, LookonceError
from lookonce.cli.main import main
from lookonce.datasets.reading import read_dataset
from lookonce.geometry import rotated

ENGINES = pytest.mark.parametrize("engine", ["openvino", "onnxruntime", "torch"])
EVERY_TASK = pytest.mark.parametrize("task", [task for task in TINY_HEADS if task != "detect"])


def beside_reference(shared, name, engine, **options):
    model = YOLO(shared / f"weights/{name}.pt")
    for image, expected in json.loads((shared.parent / f"reference/predictions-{name}.json").read_text()).items():
        yield model(shared / image, engine=engine, precision="fp32", **options)[0], expected


def assert_boxes(result, expected):
    np.testing.assert_allclose(result.boxes.xyxy, np.reshape(expected["boxes"], (-1, 6))[:, :4], atol=0.05)
    np.testing.assert_allclose(result.boxes.data[:, 4:], np.reshape(expected["boxes"], (-1, 6))[:, 4:], atol=0.001)


@ENGINES
def test_masks_are_the_references(shared, engine):
    for result, expected in beside_reference(shared, "yolov8n-seg", engine):
        assert_boxes(result, expected)
        assert result.masks.data.shape == (len(result), *result.orig_shape)
        np.testing.assert_allclose(result.masks.data.sum(axis=(1, 2)), expected["mask_pixels"], rtol=0.01)


@ENGINES
def test_keypoints_are_the_references(shared, engine):
    for result, expected in beside_reference(shared, "yolov8n-pose", engine):
        assert_boxes(result, expected)
        keypoints = np.reshape(expected["keypoints"], (-1, 17, 3))
        np.testing.assert_allclose(result.keypoints.xy, keypoints[..., :2], atol=0.05)
        np.testing.assert_allclose(result.keypoints.conf, keypoints[..., 2], atol=0.006)


@ENGINES
def test_rotated_boxes_are_the_references(shared, engine):
    """ultralytics' NMS uses ProbIoU, so each of its boxes is looked for among ours before NMS."""
    for result, expected in beside_reference(shared, "hituav-n-obb", engine, iou=1):
        for row in expected["obb"]:
            nearest = result.obb.data[np.abs(result.obb.data.numpy() - row).sum(axis=1).argmin()]
            np.testing.assert_allclose(nearest[:4], row[:4], atol=0.05)
            np.testing.assert_allclose(nearest[4:], row[4:], atol=0.001)


@ENGINES
def test_probabilities_are_the_references(shared, engine):
    for result, expected in beside_reference(shared, "trashnet-n-cls", engine):
        np.testing.assert_allclose(result.probs.data, expected["probs"], atol=0.001)
        assert result.probs.top1 == result.probs.top5[0] == np.argmax(expected["probs"])
        assert result.boxes is None


@pytest.mark.linux
def test_300_masks_on_a_12_megapixel_photo_fit_in_memory(shared):
    code = """
import sys
from lookonce import YOLO
result = YOLO(sys.argv[1])(sys.argv[2], conf=0.0001, verbose=False)[0]
assert len(result.masks.xy) == 300 and result[:2].masks.data.shape == (2, 2997, 4000)
result.plot()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(python(code, shared / "weights/yolov8n-seg.pt", shared / "odd-sizes/4000x2997.jpg").stdout) < 700_000


@pytest.mark.parametrize(
    ("weights", "data", "measure"),
    [
        ("yolov8n-seg", "coco80-seg", "seg"),
        ("yolov8n-pose", "coco101-pose", "pose"),
        ("hituav-n-obb", "hituav-obb", "box"),
    ],
)
def test_saved_labels_read_back_as_what_was_predicted(shared, weights, data, measure):
    model, options = YOLO(shared / f"weights/{weights}.pt"), {"imgsz": 416, "conf": 0.4, "precision": "fp32"}
    Path("set/images").mkdir(parents=True)
    for image in sorted((shared / data).glob("images/val*/*.jpg"))[:8]:
        shutil.copyfile(image, f"set/images/{image.name}")
    for result in model("set/images", **options):
        result.save_txt(f"set/labels/{Path(result.path).stem}.txt")
    keypoints = "kpt_shape: [17, 3]" * (measure == "pose")
    Path("set/data.yaml").write_text(f"val: images\nnames: {json.dumps(list(model.names.values()))}\n{keypoints}")
    assert getattr(model.val(data="set", backgrounds=True, **options), measure).map > 0.85


@EVERY_TASK
def test_train_val_predict_check_and_resume(task, task_data, capsys):
    data, options = task_data[task], {"epochs": 2, "imgsz": 64, "batch": 4, "degrees": 20, "dropout": 0.2}
    assert main([task, "check", f"data={data}"]) == 0
    model = tiny_model(task)
    metrics = model.train(data=data, **options)
    assert metrics.save_dir.parts[-2:] == (task, "train")
    assert model.val(engine="torch").results_dict == pytest.approx(metrics.results_dict, abs=1e-6)
    header = (metrics.save_dir / "results.csv").read_text().splitlines()[0]
    columns = {
        "segment": ("train/seg_loss", "metrics/mAP50-95(M)"),
        "pose": ("val/kobj_loss", "metrics/mAP50(P)"),
        "obb": ("train/angle_loss", "metrics/mAP50(B)"),
        "classify": ("val/loss", "metrics/accuracy_top1"),
    }
    assert set(columns[task]) < set(header.split(","))

    broken = tiny_model(task)
    broken.add_callback("on_train_epoch_start", lambda trainer: trainer.epoch and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        broken.train(data=data, name="broken", **options)
    assert main(["train", f"resume=runs/{task}/broken"]) == 0
    first, second = (Path(f"runs/{task}/{name}/weights/last.safetensors") for name in ("train", "broken"))
    assert first.read_bytes() == second.read_bytes()

    image = next(Path(data).rglob("*.jpg"))
    for threshold in (0, 1):
        [result] = pickle.loads(pickle.dumps(YOLO(first)))(
            image, conf=threshold, max_det=5, save=True, save_txt=True, save_crop=True
        )
        assert len(json.loads(result.to_json(normalize=True))) == (4 if task == "classify" else 0 if threshold else 5)
        assert all(part.plot().shape == result.orig_img.shape for part in pickle.loads(pickle.dumps(result)))


def test_a_task_that_is_not_the_models_is_refused(capsys):
    assert main(["segment", "info", "model=yolov8n.yaml"]) == 2
    assert "model=yolov8n-seg.yaml pretrained=yolov8n.yaml" in capsys.readouterr().err
    with pytest.raises(LookonceError, match="Did you mean 'segment'"):
        YOLO("yolov8n.yaml", task="segmnt")


def test_usual_sizes_survive_loading_a_detector(shared):
    models = [YOLO(f"yolov8n-{kind}.yaml").load(shared / "weights/yolov8n.pt") for kind in ("cls", "p6", "obb")]
    assert [model.weights.image_size for model in models] == [224, 1280, 640]
    assert [model.names[2] for model in models] == ["2", "2", "car"]


def test_pose_takes_the_datas_keypoints_and_needs_flip_idx_to_flip(task_data, capsys):
    shutil.copytree(task_data["pose"], "set")
    for file in Path("set/labels").rglob("*.txt"):
        rows = np.loadtxt(file, ndmin=2)
        np.savetxt(file, np.hstack([rows[:, :5], rows[:, [5, 6, 8, 9]]]), "%g")
    described = "train: images/train\nval: images/val\nnc: 4\nkpt_shape: [2, 2]\nskeleton: [[0, 1]]\n"
    Path("set/data.yaml").write_text(f"{described}kpt_oks_sigmas: [0.1, 0.2]")
    model = tiny_model("pose")
    with pytest.raises(LookonceError, match="2 keypoints an object, and the model 3"):
        model.val(data="set")
    model.train(data="set", epochs=1, imgsz=64)
    assert "no image is flipped" in capsys.readouterr().err
    assert model.trainer.args.fliplr == 0
    result = YOLO(model.ckpt_path)(np.zeros((64, 64, 3), np.uint8), conf=0, max_det=3)[0]
    assert (result.keypoints.data.shape, result.keypoints.conf, model.weights.skeleton) == ((3, 2, 2), None, ((0, 1),))
    assert read_dataset("set", "pose").splits["val"][0].objects.sigmas[0].tolist() == [0.1, 0.2]
    for mistake in ("flip_idx: [0, 0]", "kpt_oks_sigmas: [1]", "kpt_oks_sigmas: [a, b]"):
        Path("set/data.yaml").write_text(described + mistake)
        with pytest.raises(LookonceError, match=rf"data\.yaml.*{mistake.split(':')[0]}"):
            read_dataset("set", "pose")


def test_cocos_keypoint_names_give_the_mirror(shared):
    scheme = read_dataset(shared / "coco79", "pose").keypoints
    assert scheme.flip_index == read_dataset(shared / "coco101-pose", "pose").keypoints.flip_index
    assert (15, 13) in scheme.skeleton


def test_dota_labels_are_rotated_boxes(shared):
    sample = read_dataset(shared / "exports/dota-raw", "obb").splits["all"][1]
    lines = (shared / "exports/dota-raw/labelTxt/P1888.txt").read_text().splitlines()
    corners = np.array([line.split()[:8] for line in lines if ":" not in line], float).reshape(-1, 4, 2)
    distances = np.linalg.norm(rotated.corners(sample.objects.rotated)[:, :, None] - corners[:, None], axis=3)
    assert np.median(distances.min(axis=2)) < 2


def test_a_classifiers_figures(shared):
    model = YOLO(shared / "weights/trashnet-n-cls.pt")
    metrics = model.val(data=shared / "trashnet-cls", precision="fp32")
    results = model(f"{shared}/trashnet-cls/val/*/*.jpg", precision="fp32", verbose=False)
    truth = np.array([list(model.names.values()).index(Path(result.path).parent.name) for result in results])
    right = np.array([result.probs.top1 for result in results]) == truth
    assert metrics.top1 == right.mean() == pytest.approx(0.856, abs=0.001)
    assert metrics.top5 == np.mean([number in result.probs.top5 for number, result in zip(truth, results, strict=True)])
    assert metrics.r.tolist() == [right[truth == number].mean() for number in range(6)]


def test_unsplit_class_folders_train(task_data, capsys):
    metrics = tiny_model("classify").train(data=task_data["classify"] / "train", epochs=1, imgsz=64)
    assert "are held out" in capsys.readouterr().err
    assert 0 < metrics.images <= 24 / 3


def test_drawing_shows_each_part(shared):
    image = cv2.imread(str(shared / "coco101-pose/images/val2017/000000000139.jpg"))
    segmented, posed = (YOLO(shared / f"weights/yolov8n-{kind}.pt")(image)[0] for kind in ("seg", "pose"))
    tinted = (segmented.plot(boxes=False) != image).any(axis=2)
    assert (tinted == segmented.masks.data.any(axis=0)).mean() > 0.999
    drawn = [(posed.plot(boxes=False, kpt_line=lines) != image).any(axis=2).sum() for lines in (False, True)]
    assert 0 < 1.5 * drawn[0] < drawn[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "data", "measure"),
    [("seg", "coco80-seg", "seg"), ("pose", "coco101-pose", "pose"), ("obb", "hituav-obb", "box"), ("cls", "", "")],
)
def test_a_new_head_fits_eight_images(shared, suffix, data, measure):
    if data:
        images = sorted((shared / data).glob("images/train*/*.jpg"))[:8]
        Path("eight.txt").write_text("\n".join(map(str, images)))
        described = (shared / data / "data.yaml").read_text().splitlines()
        rest = [line for line in described if not line.startswith(("train", "val", "test", "path"))]
        Path("data.yaml").write_text("\n".join(["train: eight.txt", "val: eight.txt", *rest]))
    else:
        for image in sorted((shared / "trashnet-cls/train").glob("*/*.jpg"))[::90][:8]:
            (folder := Path("eight/train", image.parent.name)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image, folder / image.name)
        shutil.copytree("eight/train", "eight/val")
    model = YOLO(f"yolov8n-{suffix}.yaml").load(shared / "weights/yolov8n.pt")
    options = {"epochs": 200, "imgsz": 320 if data else 64, "batch": 8, "val": False, "split": "train"}
    metrics = model.train(data="data.yaml" if data else "eight", save=False, **options)
    print(metrics)
    assert (getattr(metrics, measure).map50 if data else metrics.top1) > 0.8
