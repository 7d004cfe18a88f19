"""YOLOv8 in Python: fast on a CPU, no torch to predict, careful with your data."""

from lookonce.errors import LookonceError
from lookonce.model import YOLO
from lookonce.results.result import Result

__version__ = "0.1.0"
__all__ = ["YOLO", "LookonceError", "Result"]
