import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import contents

NOISE = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


@pytest.fixture
def photos(shapes):
    return sorted((shapes.parent / "images/val").iterdir())


def test_inputs_of_one_name_keep_their_outputs(tiny, photos):
    names = ["a/photo.jpg", "b/photo.jpg", "b/photo.png", "b/PHOTO.jpg", "b/photo-2.jpg"]
    for name, photo in zip(names, photos, strict=False):
        Path(name).parent.mkdir(exist_ok=True)
        Image.open(photo).save(name)
    options = {"save": True, "save_txt": True, "save_conf": True, "save_crop": True, "max_det": 2}
    tiny(names[:4], **options)
    tiny(names[4], **options)
    tiny(names[0], **options)
    folder = Path("runs/detect/predict")
    assert len(list(folder.glob("*.jpg"))) == 5
    assert [np.loadtxt(file).shape for file in folder.glob("labels/*.txt")] == [(2, 6)] * 5


def test_saving_beside_the_inputs_replaces_none(tiny, photos):
    shutil.copytree(photos[0].parent, "photos")
    before = contents(Path("photos"))
    tiny("photos", save=True, project=".", name="photos", exist_ok=True)
    after = contents(Path("photos"))
    assert len(after) == 2 * len(before)
    assert before.items() <= after.items()


def test_results_with_one_stem_are_saved_apart(tiny):
    cv2.imwrite("a.jpg", NOISE)
    cv2.imwrite("a.png", NOISE[:100])
    saved = [result.save() for result in tiny(["a.jpg", "a.png"])]
    assert [len(cv2.imread(path)) for path in saved] == [256, 100]
