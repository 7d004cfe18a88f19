"""Recognising the models that lookonce does not run, so that they are refused by name."""

import re
from pathlib import Path
from typing import Any

from lookonce.errors import ModelError

# A block that gives a family away. The first match counts, since later families reuse earlier blocks.
_TELLTALE_BLOCKS = {
    "YOLOEDetect": "YOLOE",
    "YOLOESegment": "YOLOE",
    "WorldDetect": "YOLO-World",
    "RTDETRDecoder": "RT-DETR",
    "A2C2f": "YOLO12",
    "C3k2": "YOLO11",
    "v10Detect": "YOLOv10",
    "RepNCSPELAN4": "YOLOv9",
    "SPPCSPC": "YOLOv7",
    "IDetect": "YOLOv7",
}


def refuse_other_families(origin: Path, blocks: set[str], content: dict[str, Any] | None = None) -> None:
    """Judge by the blocks of a model file or, for a file that is not there, by its name."""
    family = next((family for block, family in _TELLTALE_BLOCKS.items() if block in blocks), None)
    if content is None:
        if named := re.fullmatch(r"yolo(v9|v10|11|12|26)[a-z](-\w+)?", origin.stem):
            family = f"YOLO{named[1]}"
    elif family == "YOLO11" and content.get("end2end"):
        family = "YOLO26"
    elif family is None and "anchors" in content:
        family = "the original, anchor-based YOLOv5"
    if family:
        raise ModelError(
            f"{origin} is a model of {family}, which lookonce does not run. "
            "Use YOLOv8 weights such as yolov8n.pt, or those of YOLOv5u."
        )
