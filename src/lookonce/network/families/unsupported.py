"""Recognising the families that lookonce does not run, so that they are refused by name."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

from lookonce.errors import ModelError
from lookonce.network.families.family import FAMILIES

# A block that gives a family away. The first match counts, since later families reuse earlier blocks.
_TELLTALE_BLOCKS = {
    "YOLOEDetect": "YOLOE",
    "YOLOESegment": "YOLOE",
    "YOLOESegment26": "YOLOE",
    "WorldDetect": "YOLO-World",
    "RTDETRDecoder": "RT-DETR",
    "A2C2f": "YOLO12",
    "v10Detect": "YOLOv10",
    "RepNCSPELAN4": "YOLOv9",
    "SPPCSPC": "YOLOv7",
    "IDetect": "YOLOv7",
}


def refuse_by_content(origin: Path, unknown_blocks: Collection[str], content: Mapping[str, Any]) -> None:
    """Raise ModelError if a model file, with these blocks that nobody has registered, is of another family."""
    for block, family in _TELLTALE_BLOCKS.items():
        if block in unknown_blocks:
            _refuse(origin, family)
    if "anchors" in content:
        _refuse(origin, "the original, anchor-based YOLOv5")


def refuse_by_name(path: Path) -> None:
    """Raise ModelError if a file that is not there has the name of another family's model."""
    if named := re.fullmatch(r"yolo(v9|v10|12)[a-z](-\w+)?", path.stem):
        _refuse(path, f"YOLO{named[1]}")


def _refuse(origin: Path, family: str) -> NoReturn:
    supported = ", ".join(sorted(known.name for known in FAMILIES))
    raise ModelError(f"{origin} is a model of {family}, which lookonce does not run. It runs {supported}.")
