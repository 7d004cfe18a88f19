"""A format is added by one class and one entry in the registry."""

import csv
import re
from collections import defaultdict

import pytest
from made_datasets import add, assert_clean, assert_refused, lay_out, read, training_data, write

from lookonce.datasets.formats import FORMATS
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.per_image import PerImageFormat
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.values import finite_numbers
from lookonce.support.documents import read_text

KITTI_ROW = "Car 0 0 0 24 16 72 30 1 1 1 0 0 9 0\n"
CSV_HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
BOX = [[24, 16, 72, 30]]


class Kitti(PerImageFormat):
    name = "KITTI"
    suffix = ".txt"

    def recognises(self, text):
        return re.match(r"[A-Za-z_]+( -?[\d.]+){14}", text) is not None

    def parse(self, file, findings):
        labels = []
        for number, line in enumerate(read_text(file).splitlines(), start=1):
            name, *values = line.split()
            x1, y1, x2, y2 = finite_numbers(values[3:7])
            labels.append(Label(f"{file}:{number}", name, (x1, y1, x2, y2)))
        return Annotation(labels)


class OwnSuffix(Kitti):
    name = "KITTI with its own suffix"
    suffix = ".kitti"


class BoxTable(PerSplitFormat):
    name = "CSV"
    suffix = ".csv"

    def recognises(self, text):
        return text.startswith(CSV_HEADER)

    def parse(self, file, findings):
        annotations = defaultdict(Annotation)
        for number, row in enumerate(csv.DictReader(read_text(file).splitlines()), start=2):
            x1, y1, x2, y2 = finite_numbers([row[side] for side in ("xmin", "ymin", "xmax", "ymax")])
            annotations[row["filename"]].labels.append(Label(f"{file}:{number}", row["class"], (x1, y1, x2, y2)))
        return annotations


@pytest.fixture(autouse=True)
def registered():
    built_in = list(FORMATS)
    FORMATS[:] = [
        *(known for known in built_in if known.name not in ("KITTI", "CSV")),
        Kitti(),
        OwnSuffix(),
        BoxTable(),
    ]
    yield
    FORMATS[:] = built_in


def table(*images):
    return CSV_HEADER + "".join(f"{image},Car,24,16,72,30\n" for image in images)


def boxes(dataset):
    return {split: [sample.objects.boxes.tolist() for sample in samples] for split, samples in dataset.splits.items()}


@pytest.mark.parametrize("with_yaml", [False, True])
@pytest.mark.parametrize(
    ("label", "content", "format_name"),
    [
        ("label_2/a.txt", KITTI_ROW, "KITTI"),
        ("labels/a.txt", KITTI_ROW, "KITTI"),
        ("images/a.kitti", KITTI_ROW, "KITTI with its own suffix"),
        ("labels.csv", table("a.png"), "CSV"),
        ("images/_annotations.csv", table("a.png"), "CSV"),
    ],
    ids=["label_2", "labels", "suffix", "csv", "csv among images"],
)
def test_a_registered_format_is_read_and_not_refused(label, content, format_name, with_yaml):
    for split in ("train", "val"):
        add(f"set/{split}/images/a.png", f"set/{split}/{label}", content)
    if with_yaml:
        write("set/data.yaml", "train: train/images\nval: val/images\nnames: [Van, Car]")
    dataset = read()
    assert (dataset.format, boxes(dataset)) == (format_name, {"train": [BOX], "val": [BOX]})
    assert dataset.findings.describe(None) == ""
    assert training_data().names == (("Van", "Car") if with_yaml else ("Car",))


@pytest.mark.parametrize("source", ["set", "set/boxes.csv"])
def test_one_table_takes_its_splits_from_the_folders_of_its_images(source):
    images = ["train/a.png", "train/b.png", "val/a.png"]
    for image in images:
        add(f"set/{image}")
    write("set/boxes.csv", table(*images))
    assert boxes(read(source)) == {"train": [BOX, BOX], "val": [BOX]}


def test_two_tables_for_one_image_are_not_merged():
    add("set/a.png", "set/old.csv", table("a.png"))
    write("set/new.csv", table("a.png", "gone.png"))
    assert_refused(r"cannot be found[\s\S]*gone\.png[\s\S]*labelled twice")


@pytest.mark.parametrize("with_yaml", [False, True])
def test_yolo_labels_outrank_the_table_that_they_were_made_from(with_yaml):
    lay_out(**({} if with_yaml else {"settings": None}))
    write("set/train.csv", table("0.png"))
    assert_clean(names=("cat", "dog") if with_yaml else ("0", "1"))


@pytest.mark.parametrize(
    ("label", "content"),
    [("a.txt", KITTI_ROW + "Car 0"), ("all.csv", table("a.png") + "a.png,Car,1")],
    ids=["txt", "csv"],
)
def test_what_a_parser_lets_through_is_an_error_that_names_the_file(label, content):
    add("set/a.png", f"set/{label}", content)
    assert_refused(rf"(?s)(?=.*{label}).*this is not valid (KITTI|CSV)")


def test_an_image_labelled_only_in_a_registered_format_is_no_background():
    lay_out(settings=None)
    add("set/images/train/9.png", "set/labels/train/9.kitti", KITTI_ROW)
    assert_refused("only in another format")


def test_messages_list_the_registered_formats():
    add("set/images/0.png", "set/0.txt.xml", "<unknown/>")
    assert_refused("Export the labels as YOLO, COCO")
    assert_refused("or a file of: .*CSV", "set/images/0.png")


def test_a_reader_that_lets_nan_through_gives_an_error(monkeypatch):
    monkeypatch.setattr(Kitti, "parse", lambda *_: Annotation([Label("a.txt:1", "Car", (float("nan"), 16, 72, 30))]))
    add("set/a.png", "set/a.txt", KITTI_ROW)
    assert_refused(r"not a finite number[\s\S]*a\.txt:1")
