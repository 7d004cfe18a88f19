"""Runs `embed`: a vector of a network's features for each image."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from lookonce.checkpoints.loading import as_weights
from lookonce.engines.selection import Engines
from lookonce.errors import UsageError
from lookonce.media.sources import open_source
from lookonce.network.passes.embedding import with_embedding_head
from lookonce.options.modes import InferenceOptions, PredictOptions
from lookonce.prediction.pipeline import predict_source
from lookonce.prediction.predictor import Predictor, Unreadable
from lookonce.prediction.regions import Regions
from lookonce.results.arrays import TensorLike, tensor_like
from lookonce.tasks import task_named

_COMPILED: "WeakKeyDictionary[Engines, dict[tuple[int, ...], Engines]]" = WeakKeyDictionary()


def embeddings(engines: Engines, source: Any, options: PredictOptions) -> Generator[TensorLike]:
    """Yield a vector for each image or frame. An unreadable one raises, since a vector does not say whose it is."""
    if options.tile or options.augment or options.motion or options.roi or options.blur is not None:
        raise UsageError("An embedding is of the whole image as it is. Leave out tile, augment, motion, roi and blur.")
    opened = open_source(source, options.vid_stride, options.stream_buffer, options.batch)
    predictor = embedding_predictor(engines, options, options.embed or (), opened.images_at_once(options.batch))

    def vectors() -> Generator[TensorLike]:
        for outcome in predict_source(
            partial(predictor.run, read=Regions(options).read), opened, predictor.settings.streams
        ):
            if isinstance(outcome, Unreadable):
                raise outcome.error
            assert outcome.objects.probabilities is not None
            yield tensor_like(outcome.objects.probabilities[0])

    return vectors()


def embedding_predictor(
    engines: Engines, options: InferenceOptions, layers: tuple[int, ...], image_count: int | None
) -> Predictor:
    """Make a predictor whose one object's `probabilities` are the means of these layers' features."""
    plain = replace(options, classes=None, conf=PredictOptions.conf, nms=None, tile=0)
    predictor = Predictor(_cut_down(engines, layers), plain, image_count)
    predictor.task = replace(predictor.task, framing=task_named(engines.model.task).framing)
    return predictor


def _cut_down(engines: Engines, given: tuple[int, ...]) -> Engines:
    weights = as_weights(engines.model)
    body = weights.graph.head_layers[0]
    # A negative number counts from the end of the model, so -2 is the last layer before the head.
    layers = tuple(sorted({index + body + 1 if index < 0 else index for index in given}))
    if layers[0] < 0 or layers[-1] >= body:
        raise UsageError(f"embed={list(given)} does not fit: the layers before the head are 0 to {body - 1}.")
    compiled = _COMPILED.setdefault(engines, {})
    if layers not in compiled:
        compiled[layers] = Engines(replace(weights, graph=with_embedding_head(weights.graph, layers)))
    return compiled[layers]
