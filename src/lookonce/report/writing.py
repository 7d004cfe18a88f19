"""A report's files."""

import json
import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookonce.errors import LookonceError
from lookonce.evaluation.analysis.analyser import Analysis
from lookonce.evaluation.analysis.figures import NEGLIGIBLE, STEPS, Example, Figures
from lookonce.evaluation.bootstrap import FEWEST_IMAGES
from lookonce.report.advice import ERRORS, advise
from lookonce.report.crops import draw_crops
from lookonce.report.page import Axis, Chart, Line, write_page
from lookonce.support.console import notice
from lookonce.support.files import write_whole
from lookonce.support.tables import csv_text

PAGE = "report.html"
_CLASS_COLUMNS = ("name", "objects", "images", "precision", "recall", "conf")
_SHOWN_SUSPECTS, _SMALL_MATRIX, _LARGE_MATRIX, _MOST_CURVES = 60, 14, 100, 200
# The page's script draws its lines.
_BALANCE = Chart(
    "Precision and recall by threshold",
    Axis.over("threshold", [0, 1]),
    Axis.over("", [0, 1]),
    [Line("precision", []), Line("recall", [])],
)


@contextmanager
def sparing_the_result() -> Iterator[None]:
    """A report that cannot be written must not cost the scores or the run that it is about."""
    try:
        yield
    except LookonceError as error:
        notice(f"The report was not written. {error}")


def write_report(folder: Path, analysis: Analysis, batches: Mapping[str, str] | None = None) -> None:
    figures = analysis.figures
    figures.advice = advise(figures)
    shown = [*figures.suspects[:_SHOWN_SUSPECTS], *(example for entry in figures.errors for example in entry.examples)]
    pictures = draw_crops({id(example): analysis.crops[id(example)] for example in shown})
    write_figures(folder, figures, batches, pictures)
    classes = [
        (*(getattr(entry, column) for column in _CLASS_COLUMNS), *(score.value for score in entry.scores.values()))
        for entry in figures.classes
    ]
    _write_table(folder / "classes.csv", (*_CLASS_COLUMNS, *figures.scores), classes)
    suspects = [
        (entry.place, entry.image, entry.label, entry.found, entry.score, *entry.box) for entry in figures.suspects
    ]
    _write_table(
        folder / "suspects.csv", ("place", "image", "label", "found", "score", "x1", "y1", "x2", "y2"), suspects
    )


def write_figures(
    folder: Path, figures: Figures, batches: Mapping[str, str] | None, pictures: Mapping[int, str] | None = None
) -> None:
    """The page and the JSON, with as much as is known so far."""

    def picture_of(example: Example) -> str | None:
        return (pictures or {}).get(id(example))

    matrices = [_matrix(figures, most) for most in (_SMALL_MATRIX, _LARGE_MATRIX)]
    write_page(
        folder / PAGE,
        PAGE,
        report=figures,
        batches=batches or {},
        picture_of=picture_of,
        training_charts=list(_training_charts(figures.history)),
        chosen_by_score=sum(any(key.startswith("metrics/") for key in row) for row in figures.history) > 1,
        curves=_curves(figures),
        balance=_BALANCE,
        matrices=matrices[: 1 if matrices[0] == matrices[1] else 2],
        counts=[
            *((entry.objects, entry.conf, entry.hits, entry.false_alarms) for entry in figures.classes),
            (0, 0, [0] * STEPS, figures.other_false_alarms),
        ],
        conf_option=f"conf={shlex.quote(json.dumps(figures.conf_by_class or figures.conf, ensure_ascii=False))}",
        meanings=ERRORS,
        fewest=FEWEST_IMAGES,
        negligible=NEGLIGIBLE,
        shown_suspects=_SHOWN_SUSPECTS,
    )
    write_whole(folder / "report.json", json.dumps(_plain(figures), allow_nan=False).encode())


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict) or hasattr(value, "_asdict"):
        return {key: _plain(part) for key, part in (value if isinstance(value, dict) else value._asdict()).items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if not isinstance(value, float) else round(float(value), 6) if math.isfinite(value) else None


def _write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    write_whole(path, csv_text([header, *_plain(rows)]).encode(errors="backslashreplace"))


def _training_charts(history: list[dict[str, float]]) -> Iterator[Chart]:
    def chart(title: str, columns: Mapping[str, str], factor: float = 1) -> Iterator[Chart]:
        lines = [
            Line(name, [(row["epoch"], factor * row[key]) for row in history if math.isfinite(row.get(key, math.nan))])
            for key, name in columns.items()
        ]
        if lines := [line for line in lines if line.points]:
            across = Axis.over("epoch", [0, history[-1]["epoch"]], 1)
            up = Axis.over("", (y for line in lines for _, y in line.points), factor / 1000)
            yield Chart(title, across, up, lines)

    keys = dict.fromkeys(key for row in history for key in row)
    scores = [key for key in keys if key.startswith(("metrics/mAP", "metrics/accuracy"))]
    yield from chart("Score on the validation images", {key: key.partition("/")[2] for key in scores}, 100)
    for name in (key.partition("/")[2] for key in keys if key.startswith("train/")):
        yield from chart(name.replace("_", " "), {f"train/{name}": "training", f"val/{name}": "validation"})


def _curves(figures: Figures) -> Chart:
    recalls, curves = np.linspace(0, 1, 101), [entry.curve for entry in figures.classes]
    style = "" if len(curves) <= 6 else "faint"
    lines = [
        Line(entry.name, list(zip(recalls, entry.curve, strict=True)), style)
        for entry in figures.classes[:_MOST_CURVES]
    ]
    if len(curves) > 1:
        lines.append(Line("all classes", list(zip(recalls, np.mean(curves, axis=0), strict=True)), "strong"))
    return Chart("Precision against recall", Axis.over("recall", [0, 1]), Axis.over("precision", [0, 1]), lines)


class _Matrix(NamedTuple):
    """Rows are labels and columns predictions: `names`, then the other classes if there are any, then nothing."""

    names: list[str]
    others: int
    cells: list[list[int]]


def _matrix(figures: Figures, most: int) -> _Matrix:
    """Of more classes than fit, those that are most often taken for each other."""
    mixed: Counter[str] = Counter()
    for labelled, found, count in figures.confusions:
        for name in filter(None, (labelled, found)):
            mixed[name] += count if labelled and found and labelled != found else 0
    names = list(mixed) if len(mixed) <= most else [name for name, _ in mixed.most_common(most)]
    others, places = len(mixed) - len(names), {name: place for place, name in enumerate(names)}
    cells = np.zeros((len(names) + bool(others) + 1,) * 2, int)
    for *pair, count in figures.confusions:
        cells[tuple(-1 if name is None else places.get(str(name), -2) for name in pair)] += count
    return _Matrix(names, others, cells.tolist())
