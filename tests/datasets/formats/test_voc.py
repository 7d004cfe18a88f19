"""Pascal VOC datasets."""

from pathlib import Path

import numpy as np
import pytest
from made_datasets import BOXES, add, read, voc, write


def test_voc_lists_speak_of_their_own_folder(capsys):
    for job in ("one", "two"):
        for name in ("a", "camera/b", "c"):
            add(f"set/{job}/JPEGImages/{name}.png", f"set/{job}/Annotations/{name}.xml", voc().replace("cat", job))
        write(f"set/{job}/ImageSets/Main/trainval.txt", "a\ncamera/b\n")
    write("set/two/ImageSets/Main/val.txt", "a\n")
    dataset = read()
    found = {split: [dataset.names[s.objects.classes[0]] for s in samples] for split, samples in dataset.splits.items()}
    assert found == {"train": ["one", "one", "two"], "val": ["two"]}
    assert "no split lists are left out (2 images)" in capsys.readouterr().err


def test_voc_and_yolo_forms_of_bccd_agree(shared):
    published, converted = read(shared / "exports/bccd-voc"), read(shared / "bccd")
    assert (published.names, list(published.splits)) == (converted.names, ["train", "val", "test"])
    for split, samples in published.splits.items():
        twins = {Path(sample.path).name: sample.objects for sample in converted.splits[split]}
        assert len(twins) == len(samples)
        for sample in samples:
            # The conversion took VOC's first pixel for an edge.
            np.testing.assert_allclose(
                sample.objects.boxes + np.array([1, 1, 0, 0]), twins[Path(sample.path).name].boxes, atol=1.01
            )
            np.testing.assert_array_equal(sample.objects.classes, twins[Path(sample.path).name].classes)


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "UTF-16"])
def test_xml_is_read_in_its_declared_encoding(encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{voc().replace("cat", "猫")}'
    add("set/a.png", "set/a.xml", text.encode(encoding))
    dataset = read()
    assert (dataset.names, dataset.splits["all"][0].objects.boxes.tolist()) == (("dog", "猫"), BOXES)


def test_voc_counts_pixels_from_one():
    box = "<object><name>a</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    written = [(1, 1, 80, 40), (11, 21, 11, 30), (0, 0, 9, 9), (5, 5, 5, 5)]
    add("set/a.png", "set/a.xml", f"<annotation>{''.join(box.format(*sides) for sides in written)}</annotation>")
    assert read().splits["all"][0].objects.boxes.tolist() == [[0, 0, 80, 40], [10, 20, 11, 30], [0, 0, 9, 9]]
