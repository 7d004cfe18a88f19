"""YOLO: a text file for each image, in a `labels` folder that mirrors `images`, or beside the image."""

from lookonce.datasets.formats.yolo.reader import Yolo

__all__ = ["Yolo"]
