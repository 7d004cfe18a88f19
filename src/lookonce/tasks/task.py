"""What a task is."""

from collections.abc import Callable
from dataclasses import dataclass

from lookonce.geometry.candidates import Candidates
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array


@dataclass(frozen=True)
class Selection:
    """Which candidates become objects."""

    threshold: float
    overlap: float
    limit: int
    classes: tuple[int, ...] | None
    across_classes: bool  # whether boxes of different classes suppress each other
    every_class: bool  # whether a point may give an object for each class above the threshold, as in validation


@dataclass(frozen=True)
class Task:
    name: str  # also tells a dataset what its labels must serve
    loss: str  # a key of `lookonce.training.losses.LOSSES`
    decode: Callable[[Candidates, Selection, Letterbox], Instances]
    overlaps: Callable[[Instances, Instances], Array]  # of each prediction with each true object
