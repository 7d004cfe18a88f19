import json
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
from support import tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights
from lookonce.datasets.reading import read_dataset
from lookonce.tasks import TASKS


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("like_yolo26", [False, True])
def test_the_page_shows_what_predict_gives(task, like_yolo26, task_data, visit):
    names = tuple(read_dataset(task_data[task], task).names)
    weights = with_random_statistics(tiny_model(task, like_yolo26=like_yolo26).weights)
    save_weights(replace(weights, names=names, image_size=96), Path("lively.safetensors"))
    model, photo = YOLO("lively.safetensors"), next(task_data[task].glob("**/val/**/*.jpg"))
    page = visit(model.explain(photo, data=task_data[task]))
    assert page.locator("#losses li").count() == {"detect": 3, "pose": 5, "classify": 1}.get(task, 4)
    result = model(photo, precision="fp32")[0]
    if task == "classify":
        assert f"{result.names[result.probs.top1]} {result.probs.top1conf:.3f}" in page.inner_text("main")
    else:
        page.select_option("#box", "1")
        shown = [float(value) for value in page.inner_text(".box:visible .corners").split(",")]
        assert shown == pytest.approx((result.obb or result.boxes).xyxy[1].tolist(), abs=0.06)
        text = page.inner_text("main")
        assert ("the L1 error" in text) == ("one-to-one" in text) == like_yolo26
        assert ("distribution" in text) != like_yolo26
        assert page.locator(".box:visible .distances td").count() == (12 if like_yolo26 else 0)
        assert page.locator(".box:visible .chart").count() == (0 if like_yolo26 else 4)
        assert ("ProbIoU" in text) == (task == "obb")


def test_explain_shows_the_losses_of_training(shared):
    name, reference = json.loads((shared.parent / "reference/loss-yolov8n.json").read_text()).popitem()
    image = shared / name
    pixels, labels = cv2.resize(cv2.imread(str(image)), (320, 320)), str(image).replace("images", "labels")[:-3] + "txt"
    page = YOLO(shared / "weights/yolov8n.pt").explain(pixels, labels=labels, imgsz=320).read_text()
    for name in ("box", "cls", "dfl"):
        assert float(page.split(f"<b>{name}_loss ")[1][:6]) == pytest.approx(reference[name], abs=2e-3)
