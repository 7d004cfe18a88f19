"""YOLOv8, YOLO11 and YOLO26 in Python: fast on a CPU, no torch to predict, careful with your data."""

from typing import TYPE_CHECKING

from lookonce.alternatives import ALTERNATIVES, NotHereError
from lookonce.diagnostics import checks
from lookonce.errors import LookonceError
from lookonce.labeling.converting import convert
from lookonce.model import YOLO
from lookonce.network.custom_blocks import register_block
from lookonce.results.annotator import Annotator, colors
from lookonce.results.result import Result
from lookonce.tracking.tracker import Tracker

__version__ = "0.3.0"
__all__ = ["YOLO", "Annotator", "LookonceError", "Result", "Tracker", "checks", "colors", "convert", "register_block"]

if not TYPE_CHECKING:  # or a type checker would accept every misspelt name

    def __getattr__(name: str) -> object:
        raise (
            NotHereError(name)
            if name in ALTERNATIVES
            else AttributeError(f"module 'lookonce' has no attribute '{name}'")
        )
