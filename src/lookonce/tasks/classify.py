"""Classification: the one object is the whole image."""

import numpy as np

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import CentreCrop, Letterbox
from lookonce.tasks.task import Task


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    """Return one object that covers the image, with the top-1 class and all the probabilities."""
    height, width = letterbox.original
    whole_image = np.array([[0, 0, width, height]], np.float32)
    scores = candidates.scores
    return Instances(whole_image, scores.argmax(axis=1), scores.max(axis=1), probabilities=scores)


CLASSIFY = Task("classify", "classification", decode, (), framing=CentreCrop, metrics="classes", augmentation="crops")
