"""Writing small datasets, and reading them back."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lookonce import LookonceError
from lookonce.datasets.reading import read_dataset
from lookonce.options.train import TrainOptions
from lookonce.training.data.splits import read_training_data

ROWS = "0 0.5 0.5 0.25 0.5\n1 0.875 0.25 0.25 0.5\n"

BOXES = [[30, 10, 50, 30], [60, 0, 80, 20]]

SETTINGS = "train: images/train\nval: images/val\nnames: [cat, dog]\n"
NAMED = list(zip(("cat", "dog"), BOXES, strict=True))


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def add(image, label=None, rows=ROWS):
    """Write an 80 × 40 image, and its label file if one is named."""
    Path(image).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (80, 40), len(os.listdir(Path(image).parent))).save(image, "PNG")
    if label:
        write(label, rows)


def read(source="set", **options):
    dataset = read_dataset(source, **options)
    dataset.findings.enforce(source)
    return dataset


def training_data(source="set", task="detect", **options):
    return read_training_data(TrainOptions(data=source, **options), task, ())


def assert_refused(message, source="set", task="detect"):
    """Assert that both `check` and `train` refuse the dataset with this message."""
    with pytest.raises(LookonceError, match=message):
        read(source, task=None if task == "classify" else task)
    with pytest.raises(LookonceError, match=message):
        training_data(source, task)


def voc(width=80, height=40):
    box = "<bndbox><xmin>{}.0</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    part = "<part><name>head</name></part>"
    objects = "".join(
        f"<object>{part}<name>{name}</name>{box.format(x1 + 1, y1 + 1, x2, y2)}</object>"
        for name, (x1, y1, x2, y2) in NAMED
    )
    return f"<annotation><size><width>{width}</width><height>{height}</height></size>{objects}</annotation>"


def dota():
    rows = (f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {name} 0\r\n" for name, (x1, y1, x2, y2) in NAMED)
    return "imagesource:GoogleEarth\r\ngsd:0.2\r\n" + "".join(rows)


def labelme(width=80, height=40):
    shapes = [
        {"label": "cat", "shape_type": "circle", "points": [[40, 20], [50, 20]]},
        {"label": "dog", "shape_type": "polygon", "group_id": 1, "points": [[60, 0], [65, 0], [65, 5]]},
        {"label": "dog", "shape_type": "polygon", "group_id": 1, "points": [[70, 9], [80, 20], [70, 20]]},
    ]
    return json.dumps({"shapes": shapes, "imageWidth": width, "imageHeight": height})


def coco(width=80, height=40, file_name="a.png", **extra):
    return json.dumps(
        {
            "images": [{"id": 42, "file_name": file_name, "width": width, "height": height}],
            "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
            "annotations": [
                {"id": number, "image_id": 42, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1]} | extra
                for number, (category, (x1, y1, x2, y2)) in enumerate(zip((3, 90), BOXES, strict=True))
            ],
        }
    )


def lay_out(
    image="set/images/{split}/{number}.png", label="set/labels/{split}/{number}.txt", settings=SETTINGS, val="val"
):
    """Write a YOLO dataset with five images in each of two splits."""
    for split in ("train", val):
        for number in range(5):
            add(image.format(split=split, number=number), label.format(split=split, number=number))
    if settings:
        write("set/data.yaml", settings)


def assert_clean(source="set", names=("cat", "dog")):
    """Assert that the dataset reads as `lay_out` meant it, without a warning."""
    dataset = read(source)
    assert (dataset.names, {split: len(samples) for split, samples in dataset.splits.items()}) == (
        names,
        {"train": 5, "val": 5},
    )
    for split, samples in dataset.splits.items():
        for sample in samples:
            assert split in sample.path.rpartition("set")[2]
            np.testing.assert_allclose(sample.objects.boxes, BOXES, atol=0.01)
            assert sample.objects.classes.tolist() == [0, 1]
    assert not dataset.findings.of_level("warning")
