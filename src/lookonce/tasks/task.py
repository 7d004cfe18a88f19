"""What a task is."""

from collections.abc import Callable
from dataclasses import dataclass

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array


@dataclass(frozen=True)
class Measure:
    """One way to compare objects, which gives one mAP."""

    name: str  # its attribute on the metrics
    letter: str  # in the columns of results.csv
    overlaps: Callable[[Instances, Instances], Array]  # of each prediction with each true object
    limit: int = 100  # COCO's cap on the predictions of one image and class
    unscorable: Callable[[Instances], Array] | None = None  # the true objects that are neither found nor missed


@dataclass(frozen=True)
class Task:
    name: str  # also tells a dataset what its labels must serve
    loss: str  # a key of `lookonce.training.losses.LOSSES`
    decode: Callable[[Candidates, Selection, Letterbox], Instances]
    measures: tuple[Measure, ...]
    columns: tuple[str, ...] = ()  # of `Instances`: what the loss reads beside boxes and classes
    framing: type[Letterbox] = Letterbox
    metrics: str = "objects"  # a key of `lookonce.evaluation.metrics.METRICS`
    augmentation: str = "scenes"  # a key of `lookonce.training.data.batches.AUGMENTERS`
