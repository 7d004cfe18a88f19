"""Small results that need no model."""

import numpy as np

from lookonce import Result
from lookonce.geometry.instances import Instances
from lookonce.media.loaded import LoadedImage


def make_result(names=("cat", "dog"), shape=(100, 200), rows=slice(None)):
    boxes = np.array([[10.0, 20, 50, 80], [100, 0, 200, 50]]) * shape[0] / 100
    found = Instances(boxes, np.array([1, 0]), np.array([0.9, 0.5]))[rows]
    return Result(LoadedImage("a/photo.png", np.zeros((*shape, 3), np.uint8), shape), found, dict(enumerate(names)), {})
