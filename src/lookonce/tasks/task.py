"""The description of a task: how its outputs are decoded, scored and trained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array


def _no_labels(truth: Instances) -> Array:
    return np.zeros(len(truth), bool)


@dataclass(frozen=True)
class Measure:
    """One way to compare a prediction with a label, which gives one mAP. COCO calls it an IoU type."""

    name: str  # its attribute on the metrics
    letter: str  # in the columns of results.csv
    iou: Callable[[Instances, Instances], Array]  # takes predictions and labels, and returns predictions × labels
    max_detections: int = 100  # COCO's cap on the predictions of one image and class
    unscorable: Callable[[Instances], Array] = _no_labels  # flags the labels that count as neither found nor missed


@dataclass(frozen=True)
class Task:
    """All that the predictor, the validator and the trainer need to know of a task.

    The parts that live in higher layers are named by their keys in those layers' registries.
    """

    name: str  # also tells a dataset what its labels must serve
    loss: str  # a key of `lookonce.training.losses.LOSSES`
    decode: Callable[[Candidates, Selection, Letterbox], Instances]  # into objects in the original image's pixels
    measures: tuple[Measure, ...]  # that of the boxes comes first; a classifier has none
    columns: tuple[str, ...] = ()  # the fields of `Instances` that the loss reads beside boxes and classes
    framing: type[Letterbox] = Letterbox  # how an image is fitted to the input
    metrics: str = "objects"  # a key of `lookonce.evaluation.metrics.METRICS`
    augmentation: str = "scenes"  # a key of `lookonce.training.data.batches.AUGMENTERS`
