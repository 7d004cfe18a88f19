"""The families of models. Importing a module here registers its family, blocks and heads."""
# ruff: noqa: F401

from lookonce.network.families import yolo11, yolo26, yolov8
from lookonce.network.heads import classify, detect, obb, pose, segment
