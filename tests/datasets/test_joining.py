import shutil
from pathlib import Path

import pytest
from made_datasets import add, assert_refused, coco, lay_out, read, voc, write
from PIL import Image

from lookonce import YOLO, convert


def counts(dataset):
    return {split: len(samples) for split, samples in dataset.splits.items()}


@pytest.fixture
def two():
    """`set` has cat and dog in two splits, and `more` has Dog and bird in one image."""
    lay_out()
    write("more/a.xml", voc().replace("dog", "bird").replace("cat", "Dog"))
    Image.new("RGB", (80, 40), "blue").save("more/a.png")


def test_classes_are_matched_by_name_and_data_without_splits_is_trained_on(two):
    dataset = read("set,more")
    assert (dataset.names, counts(dataset)) == (("cat", "dog", "bird"), {"train": 6, "val": 5})
    assert dataset.splits["train"][-1].objects.classes.tolist() == [1, 2]
    assert "more lacks the classes cat" in dataset.findings.describe(0)
    assert counts(read("set,more", choose=lambda splits: ["val"])) == {"val": 5}


def test_a_later_datasets_labels_take_the_place_of_an_earlier_ones(two):
    Image.new("RGB", (80, 40), "green").save("set/images/val/3.png")
    shutil.copy("set/images/val/3.png", "more/a.png")
    dataset = read("set,more")
    assert counts(dataset) == {"train": 5, "val": 5}
    assert [sample.objects.classes.tolist() for sample in dataset.splits["val"]][2:] == [[0, 1], [1, 2], [0, 1]]

    write(
        "more/a.xml",
        Path("more/a.xml")
        .read_text()
        .replace("<size>", "<source><annotation>model-labelled</annotation></source><size>"),
    )
    assert read("set,more").splits["val"][3].objects.classes.tolist() == [0, 1]


def test_reviewed_labels_replace_old_ones_whose_crowd_regions_stay(capsys):
    add("old/a.png", "old/all.json", coco(iscrowd=1, segmentation=[[30, 10, 50, 10, 50, 30]]))
    write("new/a.xml", voc().replace("<size>", "<source><annotation>model-labelled</annotation></source><size>"))
    shutil.copy("old/a.png", "new")
    [[sample]] = read(convert(data="old,new", out="both", format="coco", reviewed=True)).splits.values()
    assert sample.objects.is_crowd.tolist() == [False, False, True, True]
    assert "lose their outlines" in capsys.readouterr().err


def test_errors_of_any_part_stop_it(two):
    add("nameless/a.png", "nameless/a.txt")
    assert_refused("no names to match by", "set,nameless")
    assert_refused("mor does not exist.*Did you mean 'more'", "set,mor")
    write("more/a.xml", voc(width=9))
    assert_refused("another size", "set,more")


def test_a_name_with_a_comma_is_one_dataset(two):
    Path("set").rename("set,more")
    assert counts(read("set,more")) == {"train": 5, "val": 5}


def test_a_run_on_joined_zips_resumes_and_finds_its_data(tiny, shapes, two):
    archive = shutil.make_archive("shapes", "zip", shapes.parent)

    def interrupt(trainer):
        if trainer.epoch == 1:
            raise KeyboardInterrupt

    tiny.add_callback("on_train_epoch_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiny.train(data=[archive, "more"], epochs=2, batch=8)
    assert YOLO("runs/detect/train/weights/last.pt").train(resume=True).images == 7
    assert YOLO("runs/detect/train/weights/best.pt").val(plots=False).images == 7
