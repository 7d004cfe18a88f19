"""The keys and paths of data.yaml."""

from pathlib import Path

import pytest
from made_datasets import SETTINGS, add, assert_clean, assert_refused, lay_out, read, training_data, write
from PIL import Image

from lookonce import LookonceError


@pytest.mark.parametrize(
    "paths",
    [
        "train: images\\train\nval: .\\images\\val\\",
        'train: "images\\train"\nval: "images\\\\val"',
        "path: .\ntrain: images/train\nval: [images/val]\ntest:",
        "path: ../datasets/pets\ntrain: images/train\nvalid: images/val",
        "path: C:\\Users\\me\\pets\ntrain: images\\train\nval: images\\val",
        'train: /content/drive/pets/images/train\nval: "D:\\new\\pets\\images\\val"',
        "path: images\ntrain: train\nval: val",
        'Train: "images\\train"\nValidation: images/val',
        "\ufefftrain: train.txt\r\nval: lists/val.txt",
    ],
)
def test_path_variants(paths):
    lay_out(settings=f"{paths}\nnames: {{1: dog, 0: cat}}\n")
    write("set/train.txt", "".join(f"./images/train/{number}.png\r\n" for number in range(5)))
    write("set/lists/val.txt", "".join(f"C:\\data\\images\\val\\{number}.png\n" for number in range(5)))
    assert_clean("set/data.yaml")


def test_roboflow_paths_mean_beside_the_file(capsys):
    settings = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [cat, dog]\nroboflow: {version: 1}\n"
    lay_out("set/{split}/images/{number}.png", "set/{split}/labels/{number}.txt", settings, val="valid")
    add("train/images/other.png")
    assert_clean()
    assert f"{Path('../valid/images')} is taken to be" in capsys.readouterr().err


def test_names_stay_as_written():
    lay_out(settings=SETTINGS.replace("cat, dog", "no, 007, 1.10, null"))
    assert_clean(names=("no", "007", "1.10", "null"))


def test_split_folder_is_never_dropped_or_respelt():
    lay_out("set/{split}/images/{number}.png", "set/{split}/labels/{number}.txt", val="validate")
    add("set/images/0.png", "set/labels/0.txt")
    write("set/data.yaml", "train: /x/train/images\nval: /x/valid/images\nnames: [cat, dog]")
    with pytest.raises(
        LookonceError, match=r"`val: /x/valid/images` does not exist[\s\S]*Did you mean validate/images"
    ):
        read()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("names: {1: cat, 2: dog}", "do not start at 0"),
        ("names: {0: cat, 0: dog}", "'0' is given twice"),
        ("names: [cat, dog]\nnc: 3", "`nc` is 3"),
        ("names: cat dog", "not a list"),
        ("names: [cat, dog]\ntset: images/val", "Did you mean `test`"),
        ("names: [cat, dog", r"data\.yaml:3: this is not valid YAML"),
    ],
)
def test_bad_names(names, message):
    lay_out(settings=SETTINGS.replace("names: [cat, dog]\n", names))
    with pytest.raises(LookonceError, match=message):
        read()


def test_flip_idx_must_be_its_own_inverse():
    lay_out(settings=SETTINGS + "kpt_shape: [4, 3]\nflip_idx: [0, 2, 3, 1]\n")
    assert_refused("it sends 1 to 2, 2 to 3, 3 to 1, and")


def test_channels_is_never_ignored():
    lay_out(settings=SETTINGS + "channels: 5\n")
    assert_refused("`channels` is 5")
    Image.new("RGB", (80, 40), (255, 0, 0)).save("set/images/train/0.png")
    for channels, pixel in ((3, [0, 0, 255]), (1, [76, 76, 76])):
        write("set/data.yaml", f"{SETTINGS}channels: {channels}\n")
        assert training_data().train[0].read().pixels[0, 0].tolist() == pixel
