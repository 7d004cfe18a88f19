"""A self-contained page from a template. Every value is escaped, and the page may load nothing."""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from lookonce.geometry.types import Array
from lookonce.support.console import plural
from lookonce.support.files import write_whole


def write_page(path: Path, template: str, **values: Any) -> None:
    write_whole(path, _templates().get_template(template).render(values).encode(errors="backslashreplace"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("lookonce.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["points"] = lambda share, sign="": "-" if math.isnan(share) else f"{100 * share:{sign}.1f}"
    templates.filters["count"] = "{:,}".format
    templates.filters["plural"] = plural
    return templates


def picture_address(pixels: Array) -> str:
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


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
        """With round ticks."""
        low, high = min(values := list(values)), max(values)
        rough = max((high - low) / 5, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(multiple * unit for multiple in (1, 2, 5, 10) if multiple * unit >= rough)
        first = math.floor(low / step)
        return Axis(title, [round(at * step, 9) for at in range(first, max(math.ceil(high / step), first + 1) + 1)])

    def place(self, value: float) -> float:
        """From 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Chart(NamedTuple):
    title: str
    across: Axis
    up: Axis
    lines: list[Line]
