import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from made_datasets import add, dota, read
from support import tiny_model

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights


@pytest.mark.slow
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
