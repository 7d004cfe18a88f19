"""Writing small datasets, and reading them back."""

import os
from pathlib import Path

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
    """By the reader that `check` uses, and by `train`."""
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
