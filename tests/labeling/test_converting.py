from pathlib import Path

import pytest
from made_datasets import read, training_data
from support import contents

from lookonce import LookonceError, convert
from lookonce.cli.main import main


def objects_by_name(dataset):
    names = [
        dataset.names[number]
        for samples in dataset.splits.values()
        for own in samples
        for number in own.objects.classes
    ]
    return {name: names.count(name) for name in dataset.names}


def test_classes_are_renamed_merged_and_dropped(shapes):
    before, old = contents(shapes.parent), objects_by_name(read(shapes))
    assert (
        main(
            ["convert", f"data={shapes}", "format=coco", "out=new", "rename={square: angular, 1: angular}", "drop=star"]
        )
        == 0
    )
    assert objects_by_name(read("new")) == {"circle": old["circle"], "angular": old["square"] + old["triangle"]}
    assert objects_by_name(read(convert(data=shapes, out="one", classes="star"))) == {"star": old["star"]}
    assert contents(shapes.parent) == before


def test_splits_are_those_of_the_hold_out(shapes):
    Path("one.yaml").write_text(f"train: {shapes.parent}/images/train\nnames: [a, b, c, d]")
    made = read(convert(data="one.yaml", out="new", splits="val"))
    assert {Path(own.path).name for own in made.splits["val"]} == {
        Path(own.path).name for own in training_data("one.yaml").val
    }
    sizes = [len(samples) for samples in read(convert(data="one.yaml", out="three", splits="val,test")).splits.values()]
    assert sum(sizes) == 24 and len(sizes) == 3 and min(sizes) >= 2


def test_a_task_takes_only_its_shapes(task_data):
    convert(data=task_data["segment"], out="boxes", task="detect")
    assert {len(row.split()) for file in Path("boxes").rglob("*.txt") for row in file.read_text().splitlines()} == {5}


def test_it_never_writes_into_what_exists(shapes):
    Path("full").mkdir()
    Path("full/mine.txt").touch()
    for out, message in (("full", "exists already"), (shapes.parent / "new", "twice"), (None, "needs a folder")):
        for data in (shapes, shapes.parent):
            with pytest.raises(LookonceError, match=message):
                convert(data=data, out=out)
    for wrong, message in (({"format": "cocoo"}, "Did you mean 'coco'"), ({"rename": {"sqare": "a"}}, "rename names")):
        with pytest.raises(LookonceError, match=message):
            convert(data=shapes, out="new", **wrong)
    assert not Path("new").exists()
