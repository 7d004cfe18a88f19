import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_scenes import frame_with
from made_datasets import read, training_data, write
from support import number_in, numbered_frame, tiny_model, with_random_statistics, write_video

from lookonce import YOLO, LookonceError, convert
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main
from lookonce.labeling.picking import pick


def samples_of(folder, task="detect"):
    [samples] = read(folder, task=task, unreviewed="keep").splits.values()
    return samples


@pytest.mark.parametrize("key", ["cvat", "label-studio", "yolo", "coco"])
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_the_labels_are_the_predictions_and_are_marked(task, key, shapes):
    save_weights(replace(with_random_statistics(tiny_model(task).weights), image_size=96), Path("m.safetensors"))
    model, source = YOLO("m.safetensors"), shapes.parent / "images/test"
    samples = samples_of(model.label(source, format=key, max_det=4), task)
    assert all(sample.unreviewed for sample in samples) and any(len(sample.objects) for sample in samples)
    for sample, result in zip(samples, model(source, max_det=4), strict=True):
        predicted = np.asarray((result.boxes or result.obb).xyxy).clip(0, 96)
        for box in sample.objects.boxes:
            holds = (predicted[:, :2] - 1 <= box[:2]).all(axis=1) & (box[2:] <= predicted[:, 2:] + 1).all(axis=1)
            assert holds.any() if task == "segment" else np.abs(predicted - box).max(axis=1).min() < 0.5


@pytest.mark.parametrize("kind", ["files", "video", "arrays"])
def test_picks_have_the_labels_that_they_would_have_among_all(tiny, shapes, kind):
    files = sorted(shapes.parent.glob("images/val/*"))
    arrays = [cv2.imread(str(file)) for file in files]
    video = write_video("clip.mp4", np.arange(len(arrays)) / 25, picture=arrays.__getitem__)
    source = {"files": files, "video": video, "arrays": arrays}[kind]
    picked, everything = (
        {Path(sample.path).name: sample.objects.boxes.tolist() for sample in samples_of(folder)}
        for folder in (tiny.label(source, count=count, max_det=3) for count in (3, None))
    )
    assert len(picked) == 3 and all(boxes and boxes == everything[name] for name, boxes in picked.items())


def test_picks_are_unlike_each_other_and_the_labelled():
    scenes = np.eye(4).repeat(5, axis=0) + np.random.default_rng(0).normal(0, 0.01, (20, 4))
    assert sorted(row // 5 for row in pick(scenes, np.eye(4)[:1], 3)) == [1, 2, 3]
    assert sorted(pick(np.ones((3, 4)), np.zeros((0, 4)), 9)) == [0, 1, 2]


def test_labelled_images_and_copies_are_never_picked(tiny, shapes, capsys):
    shutil.copytree(shapes.parent / "images/val", "pool")
    for number in range(6):
        cv2.imwrite(f"pool/new{number}.png", numbered_frame(number // 2 * 1000))
    Path("pool/broken.jpg").write_bytes(b"junk")
    assert (
        main(["label", f"model={tiny.ckpt_path}", "source=pool", f"data={shapes}", "count=5", "out=next", "max_det=2"])
        == 0
    )
    assert sorted(path.name for path in Path("next/images").iterdir()) == ["new0.png", "new2.png", "new4.png"]
    printed = capsys.readouterr()
    assert "Upload annotations" in printed.out and "Left out 10 images" in printed.err and "broken.jpg" in printed.err
    assert main(["label", f"model={tiny.ckpt_path}", "source=pool", "out=next"]) == 2


def test_frames_of_a_video_are_picked_and_saved_under_their_numbers(tiny):
    write_video("clip.mp4", np.arange(40) / 25, picture=lambda number: numbered_frame(number // 10 * 1365))
    samples = samples_of(tiny.label("clip.mp4", count=4, format="labelme", max_det=1))
    assert [number_in(sample.read().pixels) for sample in samples] == [0, 1365, 2730, 4095]
    assert [(int(Path(sample.path).stem.removeprefix("clip_")) - 1) // 10 for sample in samples] == [0, 1, 2, 3]
    convert(data="runs/detect/label", out="done", reviewed=True)
    assert len(samples_of(tiny.label("clip.mp4", data="done", conf=0.1, max_det=1))) == 36


def test_unreviewed_images_are_never_held_out_or_scored(tiny, shapes):
    tiny.label(shapes.parent / "images/train", format="yolo", out="pre", max_det=2)
    for call in (lambda: training_data("pre"), lambda: tiny.val(data="pre")):
        with pytest.raises(LookonceError, match="model-labelled"):
            call()
    corrected = sorted(Path("pre/labels/train").glob("*.txt"))[:10]
    for file in corrected:
        file.write_text("0 0.5 0.5 0.2 0.2\n")
    data = training_data("pre")
    assert {Path(sample.label_file).name for sample in data.val} <= {file.name for file in corrected}
    assert len(data.train) + len(data.val) == 24
    assert tiny.val(data="pre", plots=False).images == 10


def test_an_unreviewed_image_without_objects_is_no_background(tiny, shapes):
    tiny.label(shapes.parent / "images/test", format="yolo", out="pre", conf=1)
    sorted(Path("pre/labels/train").glob("*.txt"))[0].write_text("0 0.5 0.5 0.2 0.2\n")
    assert len(read("pre").splits["train"]) == 1


def drawn_dataset(rows_of):
    """Each image has a circle that scores 0.8, a triangle that scores 0.3, and a false circle that scores 0.5."""
    for split in ("train", "val"):
        for number in range(12):
            frame = frame_with((64, 96, 128, 192, 0, 0.8), (320, 96, 384, 192, 1, 0.3), (500, 9, 540, 40, 0, 0.5))
            frame[0, number] = len(split)
            write(f"set/images/{split}/{number}.png", cv2.imencode(".png", frame)[1].tobytes())
            write(f"set/labels/{split}/{number}.txt", rows_of(split, number))
    write("set/data.yaml", "train: images/train\nval: images/val\nnames: [circle, triangle, square, star]")


CIRCLE, TRIANGLE = "0 0.15 0.375 0.1 0.25\n", "1 0.55 0.375 0.1 0.25\n"


def test_each_class_is_labelled_at_its_best_threshold(finder):
    drawn_dataset(lambda *_: CIRCLE + TRIANGLE)
    frame = frame_with((9, 9, 50, 50, 0, 0.4), (99, 9, 150, 50, 1, 0.24), (200, 9, 250, 50, 0, 0.9))
    [sample] = samples_of(finder.label(frame, data="set"))
    assert sample.objects.boxes[:, 0].tolist() == [200, 99]


def test_suspects_go_out_with_the_persons_labels_and_come_back_in_place(finder):
    wrong = {("train", 3): TRIANGLE, ("val", 5): "2" + CIRCLE[1:] + TRIANGLE}
    drawn_dataset(lambda *place: wrong.get(place, CIRCLE + TRIANGLE))
    folder = finder.label(data="set", suspects=True, format="yolo")
    assert sorted(sample.objects.classes.tolist() for sample in samples_of(folder)) == [[1, 0], [2, 1]]
    assert "5.png,square,circle" in (folder / "suspects.csv").read_text()

    def classes(dataset):
        by_name = {
            (split, int(Path(own.path).stem)): own for split, samples in dataset.splits.items() for own in samples
        }
        assert len(by_name) == 24
        return [by_name[place].objects.classes.tolist() for place in wrong]

    assert classes(read(convert(data=["set", folder], out="untouched"))) == [[1], [2, 1]]
    for name in ("3", "5"):
        write(folder / f"labels/train/{name}.txt", CIRCLE + TRIANGLE)
    assert classes(read(convert(data=["set", folder], out="new"))) == [[0, 1], [0, 1]]
    assert finder.label(data="new", suspects=True) is None


def test_what_cannot_be_labelled_is_refused(shapes):
    for task, options, message in (
        ("classify", {}, "classifier"),
        ("pose", {"format": "labelme"}, "cannot hold"),
        ("segment", {"format": "voc"}, "cannot hold"),
        ("detect", {"suspects": True}, "no source"),
    ):
        with pytest.raises(LookonceError, match=message):
            tiny_model(task).label(shapes.parent / "images/test", **options)


def test_a_typical_image_is_picked_before_an_oddity_and_many_copies_count_as_one():
    random, axes = np.random.default_rng(0), np.eye(64)
    typical = axes[0] + random.normal(0, 0.06, (30, 64))
    copies = axes[1] + random.normal(0, 0.002, (3000, 64))
    picked = pick(np.vstack([axes[2:6], typical, copies]), axes[6:20], 8)
    assert next(row for row in picked if row < 34) >= 4
    assert sum(row >= 34 for row in picked) <= 1
