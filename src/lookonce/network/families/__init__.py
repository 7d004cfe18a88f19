"""The families of models. Importing a family's module registers it, with the blocks and heads that it adds."""

from lookonce.network.families import yolo11, yolo26, yolov8
from lookonce.network.heads import classify, detect, obb, pose, segment

__all__ = ["classify", "detect", "obb", "pose", "segment", "yolo11", "yolo26", "yolov8"]
