"""A self-contained page from a template. Every value is escaped, and the page may load nothing."""

import base64
import math
from functools import cache
from pathlib import Path
from typing import Any

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from lookonce.geometry.types import Array
from lookonce.support.console import plural
from lookonce.support.files import write_whole


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render one of the templates with these values, and write it."""
    write_whole(path, render_page(template, **values))


def render_page(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(values).encode(errors="backslashreplace")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("lookonce.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["points"] = _points
    templates.filters["count"] = "{:,}".format
    templates.filters["plural"] = plural
    return templates


def data_url(pixels: Array) -> str:
    """Encode BGR pixels as a JPEG data URL, which a page can hold."""
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _points(share: float, sign: str = "") -> str:
    """Write a score from 0 to 1 as one out of 100."""
    return "-" if math.isnan(share) else f"{100 * share:{sign}.1f}"
