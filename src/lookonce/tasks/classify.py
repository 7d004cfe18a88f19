"""Classification: the one object is the whole image."""

import numpy as np

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import CentreCrop, Letterbox
from lookonce.tasks.task import Task


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    whole, scores = np.array([[0, 0, *letterbox.original[::-1]]], np.float32), candidates.scores
    return Instances(whole, scores.argmax(axis=1), scores.max(axis=1), probabilities=scores)


CLASSIFY = Task("classify", "classification", decode, (), framing=CentreCrop, metrics="classes", augmentation="crops")
