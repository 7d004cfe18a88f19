import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from lookonce import LookonceError
from lookonce.datasets.holdout import hold_out
from lookonce.datasets.reading import read_dataset
from lookonce.options.train import TrainOptions
from lookonce.training.data.splits import read_training_data


def photo(seed, size=(96, 72)):
    coarse = np.random.default_rng(seed).integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def add(name, pixels, number=0):
    image, label = Path("set/images", name), Path("set/labels", name).with_suffix(".txt")
    for path in (image, label):
        path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(image), pixels)
    label.write_text(f"{number} 0.5 0.5 0.2 0.2")


def add_video(name, seed, frames, step=1):
    """A camera that pans by `step` pixels a frame."""
    scene = photo(seed, (1600, 72))
    for frame in frames:
        add(f"{name}_{frame}.jpg", scene[:, step * frame : step * frame + 96])


def split(marks=(), seed=0, data="set"):
    """The names of the training images, those of the held-out ones, and the marks."""
    read = read_training_data(TrainOptions(data=str(data), seed=seed), "detect", marks)
    train, val = (
        {Path(sample.path).as_posix().split("images/")[-1] for sample in side} for side in (read.train, read.val)
    )
    return train, val, read.held_out


def sources(names):
    return {name.split("_")[0] for name in names}


@pytest.mark.parametrize(("videos", "step"), [(2, 1), (10, 1), (10, 12)])
def test_videos_stay_whole(videos, step):
    for video in range(videos):
        add_video(f"clip{video}", video, range(10), step)
    train, val, _ = split()
    assert val and len(val) <= len(train) and not sources(train) & sources(val)


def test_frames_in_which_something_fills_the_view_stay_with_their_video():
    for video in range(8):
        add_video(f"clip{video}", video, [*range(5), *range(9, 14)], step=0)
        for frame in range(5, 9):
            add(f"clip{video}_{frame}.jpg", photo([video, frame]))
    train, val, _ = split()
    assert not sources(train) & sources(val)


@pytest.mark.parametrize("name", ["{}_jpg.rf.{:032x}.jpg", "{}_aug{}.jpg"])
def test_named_copies_stay_together_however_they_look(name):
    for source in range(30):
        for copy in range(3):
            add(name.format(source, copy), photo([source, copy]))
    train, val, _ = split()
    assert 9 <= len(val) <= 30 and not sources(train) & sources(val)


def test_near_duplicates_stay_together_under_any_name():
    for source in range(30):
        pixels = photo(source)
        copies = pixels, pixels[:, ::-1], np.rot90(pixels), pixels // 2 + 20, cv2.resize(pixels, (192, 144))
        for folder, copy in zip("abcde", copies, strict=True):
            add(f"{folder}/{source}.jpg", copy)
    train, val, _ = split()
    assert val and not {name[2:] for name in train} & {name[2:] for name in val}


def test_numbered_photos_with_a_common_look_split_singly_and_stay_as_more_come():
    def add_photos(numbers):
        for number in numbers:
            lit = (photo(number) // 4 + np.linspace(0, 190, 96)[:, None]).astype(np.uint8)
            add(f"IMG_{number:04}.jpg", cv2.copyMakeBorder(lit, 12, 12, 0, 0, cv2.BORDER_CONSTANT))

    add_photos(range(0, 300, 2))
    train, val, _ = split()
    assert 20 <= len(val) <= 40 and val != split(seed=1)[1]
    add_photos(range(1, 100, 2))
    more_train, more_val, _ = split()
    assert train < more_train and val < more_val


def test_one_video_is_cut_in_a_few_runs_that_later_frames_do_not_move():
    add_video("clip", 0, range(100))
    train, val, marks = split()
    assert 14 <= len(val) <= 33
    assert np.count_nonzero(np.diff([f"clip_{frame}.jpg" in val for frame in range(100)])) <= 6
    add_video("clip", 0, range(100, 250))
    for more_train, more_val, _ in (split(), split(marks)):
        assert train < more_train and val < more_val


def test_recorded_images_keep_their_side_and_new_copies_join_them():
    for number in range(40):
        add(f"{number}.jpg", photo(number))
    train, val, marks = split()
    for number in range(40):
        add(f"0copy/{number}.png", photo(number))
    more_train, more_val, _ = split(marks, seed=7)
    assert more_val == val | {f"0copy/{Path(name).stem}.png" for name in val} and train < more_train


def test_images_of_one_name_and_size_are_told_apart():
    for number in range(40):
        add(f"{number}/image.bmp", photo(number))
    train, val, marks = split()
    assert 4 <= len(val) <= 13
    assert split(marks, seed=1)[:2] == (train, val)


def test_marks_of_name_and_size_keep_their_split():
    add_video("clip", 0, range(20))
    held = [Path(f"set/images/clip_{frame}.jpg") for frame in (1, 5, 12, 13)]
    marks = tuple(hashlib.sha256(f"{path.name}:{path.stat().st_size}".encode()).hexdigest()[:12] for path in held)
    assert split(marks)[1:] == ({path.name for path in held}, marks)


def test_training_keeps_multi_label():
    for number in range(30):
        add(f"{number}.jpg", photo(number), min(number, 10))
    for seed in range(4):
        assert split(seed=seed)[0] >= {f"{number}.jpg" for number in range(10)}


def test_a_new_image_is_trained_on_if_its_class_is_otherwise_only_held_out():
    for number in range(20):
        add(f"{number}.jpg", photo(number))
    train, val, marks = split()
    Path("set/labels", min(val)).with_suffix(".txt").write_text("1 0.5 0.5 0.2 0.2")
    add("rare.jpg", photo(100), 1)
    for number in range(20, 30):
        add(f"{number}.jpg", photo(number))
    for seed in range(12):
        more_train, more_val, _ = split(marks, seed)
        assert train | {"rare.jpg"} <= more_train and val <= more_val


def test_a_new_frame_of_a_cut_video_is_trained_on_if_its_class_is_new():
    add_video("clip", 0, range(0, 60, 2))
    train, val, marks = split()
    assert {"clip_48.jpg", "clip_50.jpg"} <= val
    add_video("clip", 0, [49])
    assert split(marks)[:2] == (train, val | {"clip_49.jpg"})
    Path("set/labels/clip_49.txt").write_text("1 0.5 0.5 0.2 0.2")
    assert split(marks)[:2] == (train | {"clip_49.jpg"}, val)


def test_a_short_video_keeps_the_class_of_its_last_frame_in_train():
    add_video("clip", 0, range(5))
    Path("set/labels/clip_4.txt").write_text("1 0.5 0.5 0.2 0.2")
    assert split()[1] == {"clip_3.jpg"}


def test_a_crowd_region_does_not_stand_in_for_the_last_object_of_its_class():
    for number in range(12):
        add(f"{number}.jpg", photo(number), 1 if number < 2 else 0)
    crowd, rare, *others = read_dataset("set").splits["all"]
    crowd = replace(crowd, objects=replace(crowd.objects, crowd=np.array([True])))
    for seed in range(12):
        assert rare.path in {sample.path for sample in hold_out([crowd, rare, *others], seed).train}


def test_the_smallest_datasets():
    add("a.png", photo(0))
    add("b.png", photo(0))
    with pytest.raises(LookonceError, match="the only image with objects"):
        split()
    add("b.png", photo(1))
    assert [len(side) for side in split()[:2]] == [1, 1]


def test_real_photos_split_near_a_fifth(shared):
    for kind in ("images", "labels"):
        shutil.copytree(shared / f"bccd/{kind}/train", f"set/{kind}", copy_function=shutil.copyfile)
    assert 0.15 <= len(split()[1]) / 205 <= 0.27
