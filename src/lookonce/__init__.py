"""YOLOv8, YOLO11 and YOLO26 in Python: fast on a CPU, no torch to predict, careful with your data."""

from lookonce.errors import LookonceError
from lookonce.model import YOLO
from lookonce.network.custom_blocks import register_block
from lookonce.results.result import Result
from lookonce.tracking.tracker import Tracker

__version__ = "0.2.0"
__all__ = ["YOLO", "LookonceError", "Result", "Tracker", "register_block"]
