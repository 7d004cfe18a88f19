"""YOLO datasets as people have them: each variant gives the clean result, or names its error."""

import os
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from made_datasets import BOXES, ROWS, SETTINGS, add, assert_refused, read, training_data, write
from PIL import Image

from lookonce import LookonceError
from lookonce.cli.check import check
from lookonce.options.modes import CheckOptions


def lay_out(
    image="set/images/{split}/{number}.png", label="set/labels/{split}/{number}.txt", settings=SETTINGS, val="val"
):
    for split in ("train", val):
        for number in range(5):
            add(image.format(split=split, number=number), label.format(split=split, number=number))
    if settings:
        write("set/data.yaml", settings)


def assert_clean(source="set", names=("cat", "dog")):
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


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff" + ROWS,
        ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        ROWS.replace(" ", "\t"),
        "\n \n" + ROWS.replace("\n", "  \n\n"),
        ROWS.strip(),
        ROWS.replace(".", ","),
        ROWS.replace("0 0.5 ", "0.0 5e-1 "),
        ROWS + ROWS,
        "0 0.375 0.5 0.5 0.25 0.625 0.5 0.5 0.75\n1 0.875 0.25 0.25 0.5\n",
        "0 0.5 0.5 0.25 0.5\n1 0.75 0 1.0001 -0.0001 1 0.5\n",
        "0 0.5 0.5 0.25 0.5\n1 0.885 0.24 0.27 0.52\n",
        ROWS + "1 0.5 0.5 0 0.1\n",
    ],
)
def test_label_variants(rows):
    lay_out()
    write("set/labels/train/0.txt", rows)
    assert_clean()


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
    assert "../valid/images is taken to be" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["set/KIND/{split}/{number}", "set/{split}/KIND/{number}", "set/{split}/{number}"])
def test_folder_without_yaml(layout):
    lay_out(layout.replace("KIND", "images") + ".png", layout.replace("KIND", "labels") + ".txt", None)
    assert_clean(names=("0", "1"))
    write("set/classes.txt", "cat\r\ndog\r\n")
    assert_clean()


def test_yaml_in_a_further_folder_is_found():
    lay_out()
    write("docker-compose.yml", "a: 1\n---\nb: 2")
    assert_clean(".")


@pytest.mark.parametrize("folder", ["obj_{split}_data/{number}", "obj/{split}-{number}"])
def test_darknet_and_cvat_keep_their_splits(folder):
    lay_out(f"set/{folder}.png", f"set/{folder}.txt", None)
    write("set/obj.names", "cat\ndog")
    for split in ("train", "val"):
        write(f"set/{split}.txt", "".join(f"data/{folder}.png\n".format(split=split, number=n) for n in range(5)))
    assert_clean()


def test_numbered_folder_does_not_hide_the_splits():
    lay_out("set/test1/images/{split}/{number}.png", "set/test1/labels/{split}/{number}.txt", None)
    assert_clean(names=("0", "1"))


def test_label_that_lost_its_subfolder_or_has_a_rival_is_an_error():
    lay_out("set/images/{split}/day/{number}.png", "set/labels/{split}/day/{number}.txt")
    os.rename("set/labels/train/day/0.txt", "set/labels/train/0.txt")
    write("set/images/val/day/0.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(LookonceError, match=r"similar name[\s\S]*differs from the one in the labels folder"):
        read()


def test_names_stay_as_written():
    lay_out(settings=SETTINGS.replace("cat, dog", "no, 007, 1.10, null"))
    assert_clean(names=("no", "007", "1.10", "null"))


def test_pose_row_is_never_a_polygon():
    lay_out(settings=SETTINGS + "kpt_shape: [2, 2]\n")
    write("set/labels/train/0.txt", ROWS.replace("\n", " 0.1 0.9 -1 -1\n"))
    assert_clean()
    keypoints = read().splits["train"][0].objects.keypoints
    assert (keypoints[0, 0].tolist(), keypoints[0, 1, 2]) == ([8, 36, 2], 0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "class ids reach 2, but `names` has 2 classes"),
        ("0 40 20 10 10", "in pixels"),
        ("cat 0.5 0.5 0.1 0.1", "other than numbers"),
        ("0,0.5,0.5,0.1,0.1", "other than numbers"),
        ("0.5 0.5 0.1 0.1 0", "not a whole number"),
        ("0 0.5 0.5 0.1 0.1 0.93", "prediction's score"),
        ("0 0.5 nan 0.1 0.1", "not finite"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 1.5 0.5 0.1 0.1", "far outside"),
        ("0 0.5 0.5 0.2 0.2 0.5 0.5 2 0.6 0.6 2", "kpt_shape"),
    ],
)
def test_bad_row_is_named_with_its_line(row, message):
    lay_out()
    write("set/labels/val/3.txt", f"{ROWS}\n{row}\n")
    with pytest.raises(LookonceError, match=r"val/3\.txt:4") as error:
        read()
    assert message in str(error.value)
    assert len(read(choose=lambda splits: ["train"]).splits["train"]) == 5


def test_all_errors_come_at_once():
    lay_out()
    write("set/labels/train/0.txt", "7 0.5 0.5 0.1 0.1\n0 40 20 10 10")
    write("set/labels/train/1.txt", b"\xff" + ROWS.encode())
    write("set/images/val/0.png", "not an image")
    add("set/images/val/1.jpg")
    with pytest.raises(LookonceError, match="5 errors"):
        read()


def test_split_folder_is_never_dropped_or_respelt():
    lay_out("set/{split}/images/{number}.png", "set/{split}/labels/{number}.txt", val="validate")
    add("set/images/0.png", "set/labels/0.txt")
    write("set/data.yaml", "train: /x/train/images\nval: /x/valid/images\nnames: [cat, dog]")
    with pytest.raises(
        LookonceError, match=r"`val: /x/valid/images` does not exist[\s\S]*Did you mean validate/images"
    ):
        read()


def test_missing_labels(capsys):
    lay_out()
    write("set/labels/train/0.txt", "")
    os.remove("set/labels/train/1.txt")
    assert [len(sample.objects) for sample in read().splits["train"]] == [0, 0, 2, 2, 2]
    assert "1 of the 5 images have no label file" in capsys.readouterr().err
    os.remove("set/labels/train/2.txt")
    with pytest.raises(LookonceError, match=r"2 of the 5 images[\s\S]*backgrounds=True"):
        read()
    assert len(read(backgrounds=True).splits["train"]) == 5
    shutil.rmtree("set/labels/train")
    with pytest.raises(LookonceError, match="no labels were found"):
        read(backgrounds=True)


@pytest.mark.parametrize(
    "name", ["IMG_7.png.txt", "img_7.txt", "IMG_7_png.rf.0a1b.txt", "IMG 007.txt", "old/IMG_7.txt"]
)
def test_label_under_another_name_is_an_error(name):
    lay_out()
    add("set/images/train/IMG_7.png", f"set/labels/train/{name}")
    with pytest.raises(LookonceError, match="similar name"):
        read()
    assert len(read(backgrounds=True).splits["train"]) == 6


def test_warnings_do_not_stop(capsys):
    lay_out(settings=SETTINGS + "test: images/val\n")
    write("set/labels/train/gone.txt", ROWS)
    read()
    said = capsys.readouterr().err
    assert "val and test share images" in said
    assert "gone.txt" in said


@pytest.mark.parametrize(
    ("task", "needs"),
    [("segment", "polygons"), ("pose", "keypoints"), ("obb", "rotated"), ("classify", "class folders")],
)
def test_boxes_cannot_serve_other_tasks(task, needs):
    lay_out()
    with pytest.raises(LookonceError, match=f"plain boxes, but the {task} task needs {needs}"):
        read(task=task)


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


def test_classes_that_are_scored_but_never_trained_are_all_named(capsys):
    names = [f"kind{letter}" for letter in "abcdefghijkl"]
    write("set/data.yaml", SETTINGS.replace("cat, dog", ", ".join(names)))
    rows = [f"{number} 0.5 0.5 0.2 0.2\n" for number in range(len(names))]
    add("set/images/train/0.png", "set/labels/train/0.txt", rows[0])
    add("set/images/val/0.png", "set/labels/val/0.txt", "".join(rows))
    untrained = ", ".join(names[1:])
    assert check(CheckOptions(data="set")) == 0
    assert untrained in capsys.readouterr().out
    training_data()
    assert untrained in capsys.readouterr().err

    write("set/labels/val/0.txt", "".join(rows[1:]))
    assert check(CheckOptions(data="set")) == 1
    with pytest.raises(LookonceError, match=untrained):
        training_data()
    assert training_data(single_cls=True).names == ("item",)


def test_flip_idx_must_be_its_own_inverse():
    lay_out(settings=SETTINGS + "kpt_shape: [4, 3]\nflip_idx: [0, 2, 3, 1]\n")
    assert_refused("it sends 1 to 2, 2 to 3, 3 to 1, and")


def scattered_boxes(count=30):
    random = np.random.default_rng(0)
    return np.hstack([random.uniform(0.2, 0.8, (count, 2)), random.uniform(0.1, 0.3, (count, 2))])


def add_rows(rows):
    add("set/a.png", "set/a.txt", "".join("0 " + " ".join(f"{value:g}" for value in row) + "\n" for row in rows))


@pytest.mark.parametrize(("count", "dimensions"), [(1, 2), (2, 2), (17, 2), (2, 3), (4, 3)])
def test_poses_without_kpt_shape_are_not_polygons(count, dimensions):
    boxes = scattered_boxes()
    offsets = np.random.default_rng(1).uniform(-0.5, 0.5, (len(boxes), count, 2))
    points = np.ones((len(boxes), count, dimensions))
    points[..., :2] = boxes[:, None, :2] + offsets * boxes[:, None, 2:]
    add_rows(np.hstack([boxes, points.reshape(len(boxes), -1)]))
    assert_refused(rf"kpt_shape: \[{count}, {dimensions}\]")


def test_a_single_pose_without_kpt_shape_is_not_a_polygon():
    add_rows([[0.125, 0.4, 0.15, 0.4, 0.1, 0.3, 0.15, 0.5]])
    assert_refused("kpt_shape")


@pytest.mark.parametrize("corners", [4, 5, 10])
def test_centred_polygons_of_one_length_are_not_poses(corners):
    angles = np.arange(corners) * 2 * np.pi / corners
    radii = np.where(np.arange(corners) % 2, 0.03, 0.1)
    star = 0.5 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    add_rows([np.vstack([star, star[:1]]).ravel() + shift for shift in (0, 0.01, 0.02)])
    assert len(read(task="segment").splits["all"][0].objects) == 3


@pytest.mark.parametrize("ids", [[1], [1, 2], [37]])
def test_rows_with_a_score_and_a_track_id_are_not_triangles(ids):
    add_rows([[*box, 0.91, number] for box, number in zip(scattered_boxes(), ids, strict=False)])
    assert_refused("a score and a track id")


def test_channels_is_never_ignored():
    lay_out(settings=SETTINGS + "channels: 5\n")
    assert_refused("`channels` is 5")
    Image.new("RGB", (80, 40), (255, 0, 0)).save("set/images/train/0.png")
    for channels, pixel in ((3, [0, 0, 255]), (1, [76, 76, 76])):
        write("set/data.yaml", f"{SETTINGS}channels: {channels}\n")
        assert training_data().train[0].read().pixels[0, 0].tolist() == pixel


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


def test_two_lists_for_one_split_are_joined():
    for job in ("job1", "job2"):
        add(f"set/{job}/obj_train_data/0.png", f"set/{job}/obj_train_data/0.txt")
        write(f"set/{job}/train.txt", "data/obj_train_data/0.png\n")
    assert [Path(sample.path).parts[-3] for sample in read().splits["train"]] == ["job1", "job2"]


def test_validation_images_are_never_trained_on():
    def paths(samples):
        return {os.path.realpath(sample.path) for sample in samples}

    lay_out()
    for train, val, total in (("images/train", "./images/train/", 5), ("images", "images/val", 10)):
        write("set/data.yaml", f"train: {train}\nval: {val}\nnames: [cat, dog]")
        for number in range(5):  # unlike each other, so that they can be held out one by one
            noise = np.random.default_rng(number).integers(0, 256, (40, 80, 3), np.uint8)
            Image.fromarray(noise).save(f"set/images/train/{number}.png")
        data = training_data()
        assert not paths(data.train) & paths(data.val)
        assert len(data.train) + len(data.val) == total
    write("set/data.yaml", "train: images/train\nval: images\nnames: [cat, dog]")
    assert_refused("every training image is also in val")
