"""Line charts, as the template chart.html draws them, and those of a report."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookonce.evaluation.analysis.figures import ClassFigures
from lookonce.evaluation.scorer import RECALLS

_COLOURS = 6  # in the style sheet; more lines than that are drawn faint
_MOST_CURVES = 200


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    style: str = ""  # a class of the style sheet; by its place in the chart if not given


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]

    @staticmethod
    def over(title: str, values: Iterable[float], least_step: float = 1e-3) -> "Axis":
        """Make an axis that spans the values, with about five round ticks."""
        values = list(values)
        low, high = min(values), max(values)
        rough_step = max((high - low) / 5, least_step)
        unit = 10 ** math.floor(math.log10(rough_step))
        step = next(multiple * unit for multiple in (1, 2, 5, 10) if multiple * unit >= rough_step)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return Axis(title, [round(index * step, 9) for index in range(first, last + 1)])

    def place(self, value: float) -> float:
        """Return where a value lies, from 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Chart(NamedTuple):
    title: str
    x_axis: Axis
    y_axis: Axis
    lines: list[Line]


def threshold_chart() -> Chart:
    """Make the empty chart in which the page's script draws the chosen class's precision and recall."""
    lines = [Line("precision", []), Line("recall", [])]
    return Chart("Precision and recall by threshold", Axis.over("threshold", [0, 1]), Axis.over("", [0, 1]), lines)


def precision_recall_chart(classes: Sequence[ClassFigures]) -> Chart:
    """Chart each class's precision-recall curve, and their mean."""
    style = "" if len(classes) <= _COLOURS else "faint"
    lines = [Line(entry.name, list(zip(RECALLS, entry.curve, strict=True)), style) for entry in classes[:_MOST_CURVES]]
    if len(classes) > 1:
        mean_curve = np.mean([entry.curve for entry in classes], axis=0)
        lines.append(Line("all classes", list(zip(RECALLS, mean_curve, strict=True)), "strong"))
    return Chart("Precision against recall", Axis.over("recall", [0, 1]), Axis.over("precision", [0, 1]), lines)


def training_charts(history: list[dict[str, float]]) -> list[Chart]:
    """Chart the scores, and then each term of the loss, by epoch. `history` has the rows of results.csv."""
    columns = dict.fromkeys(column for row in history for column in row)
    scores = [column for column in columns if column.startswith(("metrics/mAP", "metrics/accuracy"))]
    score_names = {column: column.removeprefix("metrics/") for column in scores}
    charts = [_by_epoch("Score on the validation images", history, score_names, factor=100)]
    for loss in (column.removeprefix("train/") for column in columns if column.startswith("train/")):
        names = {f"train/{loss}": "training", f"val/{loss}": "validation"}
        charts.append(_by_epoch(loss.replace("_", " "), history, names))
    return [chart for chart in charts if chart]


def _by_epoch(title: str, history: list[dict[str, float]], names: Mapping[str, str], factor: float = 1) -> Chart | None:
    """Chart the columns that `names` has a line's name for. Returns None if none of them has a value."""
    lines = []
    for column, name in names.items():
        points = [(row["epoch"], factor * row[column]) for row in history if math.isfinite(row.get(column, math.nan))]
        if points:
            lines.append(Line(name, points))
    if not lines:
        return None
    values = [value for line in lines for _, value in line.points]
    return Chart(title, Axis.over("epoch", [0, history[-1]["epoch"]], 1), Axis.over("", values, factor / 1000), lines)
