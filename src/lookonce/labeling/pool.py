"""Goes through the unlabelled images once, and keeps what is needed to pick some and to write them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.datasets.holdout import content_key
from lookonce.datasets.joining import identities
from lookonce.engines.selection import Engines
from lookonce.errors import DataError, UsageError
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.labeling.picking import pick
from lookonce.media.loaded import LoadedImage
from lookonce.media.output import free_image_path, write_image
from lookonce.media.sources import Input, open_source
from lookonce.options.labeling import LabelOptions
from lookonce.prediction.embedding import embedding_predictor
from lookonce.prediction.pipeline import predict_source
from lookonce.prediction.predictor import Prediction, Predictor, Unreadable
from lookonce.results.result import file_stem
from lookonce.support.console import notice, plural, progress, warn

_EMBEDDING_SIZE = 224  # enough to tell scenes apart, at an eighth of the work of 640
_NO_PIXELS = np.zeros((0, 0, 3), np.uint8)
_NO_OBJECTS = Instances(np.zeros((0, 4), np.float32), np.zeros(0, int))


@dataclass(frozen=True)
class Candidate:
    """An image of the source with the model's objects. Only one that cannot be read again keeps its pixels."""

    image: LoadedImage
    is_file: bool
    objects: Instances

    def read(self) -> LoadedImage:
        if self.is_file:
            return Input(self.image.name).read()
        return replace(self.image, pixels=self.image.reload()) if self.image.reload else self.image

    def as_sample(self, scratch: Path) -> Sample:
        """Make it an unreviewed sample. A frame or an array is saved in `scratch` first."""
        path = self.image.name
        if not self.is_file:
            path = str(free_image_path(scratch, _stem_of(self.image)))
            write_image(Path(path), self.read().pixels)
        return Sample(path, self.image.shape, self.objects, unreviewed=True)


def picked_from(
    source: Any, engines: Engines, options: LabelOptions, thresholds: Sequence[float], labelled: Sequence[Sample]
) -> list[Candidate]:
    """Predict on a source, and return the images to label, in the source's order.

    Where some are picked, all are embedded, and only the picks are predicted on.
    """
    opened = open_source(source, options.vid_stride)
    if opened.live:
        raise UsageError("A live source has no end to pick from. Record it first, and give the video.")
    predictor = Predictor(engines, replace(options, conf=min(thresholds)), opened.count)
    small = replace(options, imgsz=min(_EMBEDDING_SIZE, *predictor.size), conf=1, augment=False)
    must_pick = options.count is not None and (opened.count is None or options.count < opened.count)
    embedder = embedding_predictor(engines, small, (-2,), opened.count) if must_pick else None

    candidates, vectors = [], []
    with (
        closing(predict_source(partial((embedder or predictor).run, read=Input.read), opened, 1)) as outcomes,
        progress("Looking at the images", opened.count) as update,
    ):
        for prediction in _new_images(outcomes, labelled):
            candidate = _candidate(prediction)
            if embedder:
                vectors.append(_vector(prediction))
            else:
                candidate = _with_objects(candidate, prediction, thresholds)
            candidates.append(candidate)
            update(len(candidates))
    if not candidates:
        raise DataError("The source has no readable image that is not labelled already. Give other images.")
    if not embedder or not options.count:
        return candidates
    pool = np.array(vectors)
    known = np.reshape([_vector(own) for own in embedder.run(labelled, Sample.read)], (-1, pool.shape[1]))
    chosen = [candidates[index] for index in sorted(pick(pool, known, options.count))]
    notice(f"Picked {len(chosen):,} of {plural(len(candidates), 'image')}.")
    picks = []
    with progress("Labelling", len(chosen)) as update:
        for outcome in predictor.run(chosen, Candidate.read):
            picks.append(_with_objects(outcome.item, outcome, thresholds))
            update(len(picks))
    return picks


def _stem_of(image: LoadedImage) -> str:
    """Name the file that a frame or an array is saved in."""
    return file_stem(image.name) + (f"_{image.frame_info.number:06}" if image.frame_info else "")


def _new_images(
    outcomes: Iterator[Prediction[Input] | Unreadable[Input]], labelled: Sequence[Sample]
) -> Iterator[Prediction[Input]]:
    """Leave out the files and frames that are labelled already, and the files that came before under another name."""
    known, stems = set(identities(labelled)), {Path(sample.path).stem for sample in labelled}
    skipped = 0
    for outcome in outcomes:
        if isinstance(outcome, Unreadable):
            if not outcome.item.found:
                raise outcome.error
            warn(f"Skipped {outcome.error}")
        elif outcome.image.frame_info and _stem_of(outcome.image) in stems:
            skipped += 1
        elif not _is_file(outcome):
            yield outcome
        elif (key := content_key(outcome.item.name)) in known:
            skipped += 1
        else:
            known.add(key)
            yield outcome
    if skipped:
        notice(f"Left out {plural(skipped, 'image')}: labelled already, or exact copies of others.")


def _is_file(prediction: Prediction[Input]) -> bool:
    return prediction.item.is_file and os.path.isfile(prediction.item.name)


def _vector(outcome: Prediction[Any] | Unreadable[Any]) -> Array:
    if isinstance(outcome, Unreadable):
        raise outcome.error
    return np.asarray(outcome.objects.probabilities)[0]


def _candidate(prediction: Prediction[Input]) -> Candidate:
    image, is_file = prediction.image, _is_file(prediction)
    if is_file or image.reload:
        image = replace(image, pixels=_NO_PIXELS)
    return Candidate(image, is_file, _NO_OBJECTS)


def _with_objects(
    candidate: Candidate, outcome: Prediction[Any] | Unreadable[Any], thresholds: Sequence[float]
) -> Candidate:
    if isinstance(outcome, Unreadable):
        raise outcome.error
    objects = outcome.objects
    return replace(candidate, objects=objects[np.asarray(objects.scores) > np.take(thresholds, objects.classes)])
