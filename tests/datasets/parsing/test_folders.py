"""Listing a dataset's folders."""

import os
from pathlib import Path

import pytest
from made_datasets import (
    SETTINGS,
    add,
    assert_clean,
    lay_out,
    write,
)


def test_litter_and_scripts_are_left_alone():
    lay_out(settings=SETTINGS + "download: |\n  open('ran', 'w')\n")
    for kind in ("images", "labels"):
        for name in (
            "classes.txt",
            "Thumbs.db",
            ".DS_Store",
            "._0.png",
            "._0.txt",
            ".ipynb_checkpoints/0-checkpoint.png",
        ):
            write(f"set/{kind}/train/{name}", b"\0\5\x16\7")
    os.symlink("..", "set/images/train/loop")
    assert_clean()
    assert not Path("ran").exists()


def test_numbered_folder_does_not_hide_the_splits():
    lay_out("set/test1/images/{split}/{number}.png", "set/test1/labels/{split}/{number}.txt", None)
    assert_clean(names=("0", "1"))


@pytest.mark.linux
def test_links_neither_loop_nor_repeat_files():
    for split in ("train", "val"):
        for number, day in enumerate("aabbb"):
            add(f"set/images/{split}/{day}/{number}.png", f"set/labels/{split}/{day}/{number}.txt")
    os.rename("set/images/val/b", "elsewhere")
    links = {"train/a/to-b": "../b", "train/b/to-a": "../a", "train/0": "b", "train/self": "self"}
    links |= {"val/b": "../../../elsewhere", "val/c": "../../../elsewhere", "val/b/back": "../set/images"}
    for link, target in links.items():
        os.symlink(target, f"set/images/{link}")
    assert_clean(names=("0", "1"))
    write("set/data.yaml", SETTINGS)
    assert_clean()
