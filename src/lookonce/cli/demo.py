"""`lookonce demo`: draw a dataset, train from scratch, validate and predict, with no network and no files."""

from pathlib import Path
from typing import Any

from lookonce.cli.shapes import draw_dataset
from lookonce.engines.devices import require_torch
from lookonce.model import YOLO
from lookonce.options.modes import DemoOptions
from lookonce.support.console import notice
from lookonce.support.files import locked, new_run_folder

_IMAGES = {"train": 320, "val": 48, "test": 8}
_DRAWN_SIDE, _TRAINING_SIDE = 384, 128


def demo(options: DemoOptions) -> int:
    """Run the demo in a new run folder, and return the exit status."""
    require_torch("The demo trains a model, so it")
    folder = new_run_folder(options.project, options.name, options.exist_ok, task="detect", mode="demo")
    with locked(folder):
        _run_steps(folder, options)
    return 0


def _run_steps(folder: Path, options: DemoOptions) -> None:
    shared: dict[str, Any] = {"project": folder, "exist_ok": True, "verbose": options.verbose}

    notice(f"1/4 Drawing {sum(_IMAGES.values())} images of shapes in {folder / 'data'}")
    data = draw_dataset(folder / "data", _IMAGES, _DRAWN_SIDE)
    notice("\n2/4 Training yolov8n on them, from scratch")
    model = YOLO("yolov8n.yaml")
    model.train(data=data, epochs=options.epochs, imgsz=_TRAINING_SIDE, **shared)
    notice("\n3/4 Validating the saved weights")
    metrics = model.val(data=data, verbose=False)
    print(f"mAP50 {metrics.box.map50:.3f}, mAP50-95 {metrics.box.map:.3f}")
    notice("\n4/4 Predicting on images that it has not seen")
    model.predict(data.parent / "images" / "test", save=True, **shared)
    print(f"\nLook at the images in {folder / 'predict'}\nThe model is {model.ckpt_path}")
