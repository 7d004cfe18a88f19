"""COCO: one JSON file for each split, with images, categories and annotations."""

from lookonce.datasets.formats.coco.reader import Coco

__all__ = ["Coco"]
