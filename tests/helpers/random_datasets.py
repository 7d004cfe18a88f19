"""Seeded datasets with every kind of shape, and comparing two."""

from pathlib import Path

import numpy as np
from PIL import Image

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.findings import Findings
from lookonce.geometry import rotated
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.keypoints import KeypointScheme

NAMES = ("zebra", "=1+1", "猫 <b>&", "no", "007", "a, b")
STEMS = ("a", "é ü", "b#1&x=2", "train_7", "50%", "c.d")


def random_objects(random, task, shape):
    count, size = random.integers(1, 5), np.array(shape[::-1])
    centres, sides = random.uniform(0.35, 0.65, (count, 2)) * size, random.uniform(3, 0.45 * min(shape), (count, 2))
    boxes, more = np.hstack([centres - sides / 2, centres + sides / 2]), {}
    if task == "detect":
        boxes[0] = (0, 0, *size)
    if task == "obb":
        more["rotated"] = np.column_stack([centres, sides, random.uniform(-3, 3, count) * (np.arange(count) != 1)])
        boxes = rotated.upright_boxes(more["rotated"])
    if task == "segment":
        angles = [
            (np.arange(own) + random.uniform(0, 0.5, own)) / own * 2 * np.pi for own in random.integers(3, 9, count)
        ]
        rings = [np.column_stack([np.cos(own), np.sin(own)]) for own in angles]
        parts = [centre + ring * side / 2 for centre, ring, side in zip(centres, rings, sides, strict=True)]
        more["polygons"] = object_column([[part] for part in parts])
        boxes = np.array([[*part.min(axis=0), *part.max(axis=0)] for part in parts])
    if task == "pose":
        seen = random.integers(0, 3, (count, 3, 1))
        points = centres[:, None] + random.uniform(-0.7, 0.7, (count, 3, 2)) * sides[:, None]
        more["keypoints"] = np.concatenate([points * (seen > 0), seen], axis=2)
    return Instances(boxes, random.integers(0, len(NAMES), count), **more)


def random_dataset(seed, task, splits):
    random, members = np.random.default_rng(seed), {}
    for split in splits:
        Path("source", split).mkdir(parents=True, exist_ok=True)
        members[split] = []
        for number, stem in enumerate(STEMS):
            shape, path = tuple(random.integers(40, 700, 2).tolist()), Path("source", split, f"{stem}.png").absolute()
            Image.new("L", shape[::-1]).save(path)
            objects = random_objects(random, task, shape)
            members[split].append(Sample(str(path), shape, objects[:0] if number == 2 else objects))
    scheme = KeypointScheme(3, 3, (2, 1, 0)) if task == "pose" else None
    return Dataset(Path("source"), "", task, NAMES, members, tuple(splits), Findings(), keypoints=scheme)


def assert_same_labels(found, expected, task):
    """Images are told by their sizes. Every coordinate must be within half a pixel."""
    assert [len(samples) for samples in found.splits.values()] == [len(samples) for samples in expected.splits.values()]
    for samples, originals in zip(found.splits.values(), expected.splits.values(), strict=True):
        by_shape = {sample.shape: sample.objects for sample in samples}
        for original in originals:
            ours, theirs = by_shape[original.shape], original.objects
            assert [found.names[number] for number in ours.classes] == [expected.names[own] for own in theirs.classes]
            np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.5)
            for row in range(len(theirs)):
                if task == "segment":
                    np.testing.assert_allclose(ours.polygons[row], theirs.polygons[row], atol=0.5)
                if task == "pose":
                    np.testing.assert_allclose(ours.keypoints[row], theirs.keypoints[row], atol=0.5)
                if task == "obb":
                    one, other = (rotated.corners(side.rotated[row : row + 1])[0] for side in (ours, theirs))
                    assert np.abs(one[:, None] - other).max(axis=2).min(axis=1).max() < 0.5
