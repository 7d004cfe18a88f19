"""Drawn videos whose truth is known, and a model that finds exactly their coloured rectangles."""

import cv2
import numpy as np
import pytest

from lookonce import YOLO
from lookonce.engines.selection import Engines
from lookonce.geometry.candidates import Candidates

BACKGROUND = cv2.resize(np.random.default_rng(0).integers(60, 140, (24, 40), np.uint8), (640, 384))[..., None].repeat(
    3, 2
)
COLOURS = [(0, 0, 255), (0, 255, 0), (255, 0, 0)]  # of the classes circle, triangle and square


def frame_with(*objects, background=BACKGROUND):
    """Each object is x1, y1, x2, y2 and optionally its class and its score, which is drawn as its brightness."""
    frame = background.copy()
    for left, top, right, bottom, *more in objects:
        number, score = (*more, *(0, 0.9)[len(more) :])
        colour = np.array(COLOURS[number]) * (0.5 + score / 2)
        frame[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)] = colour
    return frame


class RectangleFinder:
    precision = "fp32"

    def __init__(self):
        self.shapes = []

    def run(self, images, conf):
        self.shapes += [image.shape[:2] for image in images]
        return [self._find(image, conf) for image in images]

    def _find(self, image, conf):
        boxes, scores = [np.zeros((0, 4))], [np.zeros((0, 4))]
        channels = cv2.split(image)
        for number in range(3):
            others = cv2.max(channels[number - 1], channels[number - 2])
            is_coloured = (cv2.subtract(channels[number], others) > 100).view(np.uint8)
            for x, y, width, height in map(cv2.boundingRect, cv2.findContours(is_coloured, 0, 2)[0]):
                if (score := channels[number][y + height // 2, x + width // 2] / 127.5 - 1) > conf:
                    boxes.append([[x, y, x + width, y + height]])
                    scores.append([np.eye(4)[number] * score])
        return Candidates(np.concatenate(boxes, dtype=np.float32), np.concatenate(scores, dtype=np.float32))


@pytest.fixture
def finder(tiny_weights):
    """A model of input size 640. Its `engine.shapes` lists the inputs that it has run on."""
    model = YOLO(tiny_weights)
    model.engine = RectangleFinder()
    model._engines = Engines(model._engines.model, lambda weights, settings: model.engine)
    model.overrides |= {"imgsz": 640, "verbose": False, "device": "cpu"}
    return model
