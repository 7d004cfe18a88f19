"""YOLO datasets as people have them."""

import os
import unicodedata
from pathlib import Path

import pytest
from made_datasets import (
    ROWS,
    SETTINGS,
    add,
    assert_clean,
    lay_out,
    read,
    write,
)

from lookonce import LookonceError


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("set/Images/{split}/{number}.PNG", "set/LABELS/{split}/{number}.TXT"),
        ("set/images/{split}/a b.v2 [{number}] (猫).JpEg", "set/labels/{split}/a b.v2 [{number}] (猫).txt"),
        ("set/images/{split}/é{number}.png", unicodedata.normalize("NFD", "set/labels/{split}/é{number}.txt")),
        ("set/images/{split}/day {number}/a.png", "set/labels/{split}/day {number}/a.txt"),
        ("set/images/{split}/{number}.png", "set/images/{split}/{number}.txt"),
    ],
)
def test_name_variants(image, label):
    lay_out(image, label)
    assert_clean()


@pytest.mark.parametrize("layout", ["set/KIND/{split}/{number}", "set/{split}/KIND/{number}", "set/{split}/{number}"])
def test_folder_without_yaml(layout):
    lay_out(layout.replace("KIND", "images") + ".png", layout.replace("KIND", "labels") + ".txt", None)
    assert_clean(names=("0", "1"))
    write("set/classes.txt", "cat\r\ndog\r\n")
    assert_clean()


@pytest.mark.parametrize("folder", ["obj_{split}_data/{number}", "obj/{split}-{number}"])
def test_darknet_and_cvat_keep_their_splits(folder):
    lay_out(f"set/{folder}.png", f"set/{folder}.txt", None)
    write("set/obj.names", "cat\ndog")
    for split in ("train", "val"):
        write(f"set/{split}.txt", "".join(f"data/{folder}.png\n".format(split=split, number=n) for n in range(5)))
    assert_clean()


def test_label_that_lost_its_subfolder_or_has_a_rival_is_an_error():
    lay_out("set/images/{split}/day/{number}.png", "set/labels/{split}/day/{number}.txt")
    os.rename("set/labels/train/day/0.txt", "set/labels/train/0.txt")
    write("set/images/val/day/0.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(LookonceError, match=r"similar name[\s\S]*differs from the one in the labels folder"):
        read()


def test_edit_of_the_same_size_and_time_shows():
    lay_out()
    label = Path("set/labels/train/0.txt")
    read()
    before = label.stat()
    label.write_text(ROWS.replace("1 0.875", "0 0.875"))
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read().splits["train"][0].objects.classes.tolist() == [0, 0]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_text_with_a_byte_order_mark_is_read(encoding):
    lay_out(settings=None)
    write("set/labels/train/0.txt", f"\ufeff{ROWS}".encode(encoding))
    write("set/classes.txt", "\ufeffMöwe\r\n猫\r\n".encode(encoding))
    assert_clean(names=("Möwe", "猫"))
    write("set/data.yaml", f"\ufeff{SETTINGS}".replace("cat", "Möwe").encode(encoding))
    assert_clean(names=("Möwe", "dog"))


def test_two_lists_for_one_split_are_joined():
    for job in ("job1", "job2"):
        add(f"set/{job}/obj_train_data/0.png", f"set/{job}/obj_train_data/0.txt")
        write(f"set/{job}/train.txt", "data/obj_train_data/0.png\n")
    assert [Path(sample.path).parts[-3] for sample in read().splits["train"]] == ["job1", "job2"]
