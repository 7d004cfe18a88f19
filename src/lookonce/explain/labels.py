"""The labels of the photo that is explained."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import ONE_CLASS, Sample
from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.rows import parse_rows
from lookonce.datasets.layout import Layout
from lookonce.datasets.objects import ObjectBuilder
from lookonce.datasets.reading import read_dataset
from lookonce.errors import DataError, UsageError
from lookonce.evaluation.classes import data_class_of_model_class
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Shape
from lookonce.support.documents import read_text
from lookonce.support.files import missing


def from_label_file(file: str, weights: Weights, shape: Shape) -> Instances:
    """Read a YOLO label file that has the model's class numbers, for a photo of this height and width."""
    if not weights.graph.head.levels:
        raise UsageError("A classifier's labels are folders. Give data= in place of labels=.")
    if not os.path.exists(file):
        raise missing(Path(file), "label file")
    findings = Findings()
    keypoint_shape = weights.keypoint_shape
    keypoints = KeypointScheme(*keypoint_shape) if keypoint_shape else None
    layout = Layout("YOLO", list(weights.names), {}, in_fractions=True, keypoints=keypoints)
    builder = ObjectBuilder(layout, weights.task, findings)
    objects = builder.build(parse_rows(read_text(file), file, keypoint_shape, findings), shape)
    builder.finish([])
    if findings.has_errors:
        raise DataError(findings.describe(5))
    return objects


def from_dataset(data: str, photo: str, weights: Weights, backgrounds: bool) -> Sample:
    """Find the photo in a dataset, and return its sample with the model's class numbers."""
    dataset = read_dataset(data, weights.task, backgrounds=backgrounds)
    dataset.findings.enforce(dataset.source, quiet=True)
    dataset = dataset.narrowed(None, weights.names == ONE_CLASS)
    samples = (sample for split in dataset.splits.values() for sample in split)
    wanted = os.path.realpath(photo)
    sample = next((sample for sample in samples if os.path.realpath(sample.path) == wanted), None)
    if sample is None:
        raise DataError(f"{photo} is not an image of {dataset.source}. Give one that is, or its label file in labels=.")
    if (shape := weights.keypoint_shape) and dataset.keypoints and dataset.keypoints.count != shape[0]:
        raise DataError(f"{dataset.source} has other keypoints than the model. Use a model that was trained on it.")
    class_map = data_class_of_model_class(weights.names, dataset, [sample])
    classes = np.argmax(sample.objects.classes[:, None] == class_map, axis=1)
    return replace(sample, objects=replace(sample.objects, classes=classes))
