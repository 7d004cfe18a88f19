"""A report's figures. `report.json` is these, field by field. Scores go from 0 to 1, and NaN becomes null."""

from dataclasses import dataclass, field
from pathlib import Path

from lookonce.evaluation.analysis.thresholds import LOWEST_CONF
from lookonce.evaluation.bootstrap import FEWEST_IMAGES, Interval

_WORKING_MAP50 = 0.05  # under it, a model finds almost nothing
NEGLIGIBLE = 0.0005  # a gain that rounds to nothing


def title_of(source: Path) -> str:
    """Name a dataset by the end of its path. A report gets passed on, so it shows no more of the machine than this."""
    return source.name if source.is_dir() else f"{source.parent.name}/{source.name}"


@dataclass
class Advice:
    """A finding, and what to try about it."""

    finding: str
    remedy: str
    section: str  # of the page, where the evidence is
    weight: float  # about how much of the score is at stake


@dataclass
class ClassFigures:
    """The figures of one class that has objects."""

    name: str
    objects: int
    images: int
    is_rare: bool  # in too few images for its scores to be reliable
    precision: float  # at the report's `conf`
    recall: float
    scores: dict[str, Interval]
    conf: float  # its own best threshold; the report's, if it is rare
    curve: list[float]  # precision at a recall of 0, 0.01 and so on to 1, at IoU 0.5
    hits: list[int]  # the true positives above a score of 0, 0.01 and so on
    false_alarms: list[int]  # the false positives


@dataclass
class Example:
    """One error or suspect label: a label, a prediction, or both."""

    image: str
    label: str | None  # its class
    place: str | None  # its file, and its line there
    found: str | None  # the prediction's class
    score: float | None
    box: list[float]  # x1, y1, x2, y2 in the image's pixels


@dataclass
class ErrorFigures:
    """One kind of error."""

    kind: str
    count: int  # above the report's `conf`; for "missed", the objects without a prediction at any score
    gain: float  # of mAP50 or top-1, if all of this kind were fixed
    mostly: str | None  # the class, or the pair, that has most of them
    examples: list[Example]


@dataclass
class SizeFigures:
    """The scores of small, medium or large objects."""

    name: str
    objects: int
    scores: dict[str, float]  # NaN without objects


@dataclass
class Comparison:
    """The other model of a comparison, and how far the report's model is ahead of it."""

    model: str
    imgsz: int
    nms: bool
    scores: dict[str, Interval]
    gain: dict[str, Interval]  # the report's model less this one, on the same draws of images
    gain_by_class: dict[str, Interval]  # of the last of the scores


@dataclass
class Figures:
    """All that a report shows."""

    model: str
    data: str
    task: str
    history: list[dict[str, float]] = field(default_factory=list)  # the rows of results.csv
    best_epoch: int | None = None
    # The rest is there once the model has been scored.
    split: str = ""
    images: int = 0
    labelled_images: int = 0  # those with objects
    imgsz: int = 0
    tile: int | None = None
    nms: bool = True  # False if one-to-one branches made the predictions
    least_conf: float = 0.0  # of the predictions that were scored
    scores: dict[str, Interval] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)
    conf: float = 0.0  # with the best mean F1
    conf_by_class: dict[str, float] = field(default_factory=dict)  # as `predict` takes it; empty if one `conf` will do
    classes: list[ClassFigures] = field(default_factory=list)  # those with objects
    other_false_alarms: list[int] = field(default_factory=list)  # of the classes without objects
    confusions: list[tuple[str | None, str | None, int]] = field(default_factory=list)  # labelled, predicted, count
    sizes: list[SizeFigures] = field(default_factory=list)
    tiny_objects: tuple[str, str] | None = None  # where there are many: a finding and its remedy
    tiny_share: float = 0.0  # of the objects
    errors: list[ErrorFigures] = field(default_factory=list)
    suspects: list[Example] = field(default_factory=list)
    rival: Comparison | None = None

    @property
    def has_boxes(self) -> bool:
        return self.task != "classify"

    @property
    def has_enough_images(self) -> bool:
        """Whether an interval, a verdict or advice about the model can rest on the split."""
        return self.labelled_images >= FEWEST_IMAGES

    @property
    def finds_almost_nothing(self) -> bool:
        return self.metrics.get("metrics/mAP50(B)", 1.0) < _WORKING_MAP50

    @property
    def is_cut_off(self) -> bool:
        """Whether the user's `conf` kept weak predictions from being scored."""
        return self.has_boxes and self.least_conf > LOWEST_CONF

    @property
    def supports_advice(self) -> bool:
        return self.has_enough_images and not self.finds_almost_nothing and not self.is_cut_off

    @property
    def recommends_conf(self) -> bool:
        return self.supports_advice and self.conf >= LOWEST_CONF
