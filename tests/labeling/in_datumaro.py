"""Reads a dataset with Datumaro, and writes what it found to read.json."""

import json
import sys
from pathlib import Path

import datumaro
import numpy

dataset = datumaro.Dataset.import_from(*sys.argv[1:3])
names = dataset.categories()[datumaro.AnnotationType.label]


def shape(own):
    points = own.as_polygon() if own.type.name in ("bbox", "rotated_bbox") else own.points
    return [own.type.name, names[own.label].name, numpy.reshape(points, (-1, 2)).tolist()]


items = [
    [item.subset, item.media.data.shape[:2], list(map(shape, sorted(item.annotations, key=lambda own: own.id)))]
    for item in dataset
]
Path("read.json").write_text(json.dumps(items))
