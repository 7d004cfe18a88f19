"""A report's figures. `report.json` is these, field by field. Scores go from 0 to 1, and NaN becomes null."""

from dataclasses import dataclass, field
from pathlib import Path

from lookonce.evaluation.bootstrap import FEWEST_IMAGES, Interval

LOWEST_CONF = 0.05  # below it, val's several classes at one point are far from what predict gives
_WORKING_MAP50 = 0.05
NEGLIGIBLE = 0.0005  # a gain that rounds to nothing
STEPS = 100  # of the thresholds from 0


def title_of(source: Path) -> str:
    """Of a dataset. A report gets passed on, so it names no more of the machine than this."""
    return source.name if source.is_dir() else f"{source.parent.name}/{source.name}"


@dataclass
class Advice:
    finding: str
    remedy: str
    section: str  # of the page, where the evidence is
    weight: float  # about how much of the score is at stake


@dataclass
class ClassFigures:
    name: str
    objects: int
    images: int
    is_rare: bool  # in too few images to judge
    precision: float  # at the report's `conf`
    recall: float
    scores: dict[str, Interval]
    conf: float  # its own best threshold; the report's, if it is rare
    curve: list[float]  # precision at a recall of 0, 0.01 and so on to 1, at an overlap of one half
    hits: list[int]  # above a score of 0, 0.01 and so on
    false_alarms: list[int]


@dataclass
class Example:
    image: str
    label: str | None  # its class
    place: str | None  # its file, and its line there
    found: str | None  # the prediction's class
    score: float | None
    box: list[float]  # x1, y1, x2, y2 in the image's pixels


@dataclass
class ErrorFigures:
    kind: str
    count: int  # above the report's `conf`; for "missed", the objects without a prediction at any score
    gain: float  # of mAP50 or top-1, were all of this kind mended
    mostly: str | None  # the class, or the pair, that has most of them
    examples: list[Example]


@dataclass
class SizeFigures:
    name: str
    objects: int
    scores: dict[str, float]  # NaN without objects


@dataclass
class Rival:
    model: str
    imgsz: int
    scores: dict[str, Interval]
    gain: dict[str, Interval]  # the report's model less this one, on the same draws of images
    gain_by_class: dict[str, Interval]  # of the last of the scores


@dataclass
class Figures:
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
    least_conf: float = 0.0  # of the predictions that were scored
    scores: dict[str, Interval] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    advice: list[Advice] = field(default_factory=list)
    conf: float = 0.0  # with the best mean F1
    conf_by_class: dict[str, float] = field(default_factory=dict)  # as `predict` takes it; empty if one `conf` will do
    classes: list[ClassFigures] = field(default_factory=list)  # those with objects
    other_false_alarms: list[int] = field(default_factory=list)  # of the classes without objects
    confusions: list[tuple[str | None, str | None, int]] = field(default_factory=list)  # labelled, found, how often
    sizes: list[SizeFigures] = field(default_factory=list)
    tiny_objects: tuple[str, str] | None = None  # where there are many: a finding and its remedy
    tiny_share: float = 0.0
    errors: list[ErrorFigures] = field(default_factory=list)
    suspects: list[Example] = field(default_factory=list)
    rival: Rival | None = None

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
        return self.task != "classify" and self.least_conf > LOWEST_CONF

    @property
    def supports_advice(self) -> bool:
        return self.has_enough_images and not self.finds_almost_nothing and not self.is_cut_off

    @property
    def recommends_conf(self) -> bool:
        return self.supports_advice and self.conf >= LOWEST_CONF
