"""Sends each frame through the scene of its stream, several frames at a time."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from lookonce.errors import DataError
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.media.sources import Input
from lookonce.prediction.continuity import Clock, PerStream
from lookonce.prediction.motion.scene import Look, Scene
from lookonce.prediction.predictor import Prediction, Predictor, Reader, Unreadable
from lookonce.prediction.tiling import TimedObjects, View
from lookonce.support.threads import map_ahead

_STEPS = ("preprocess", "inference", "postprocess", "share")


class WatchedStream:
    """The scenes of one stream, by the number of their view."""

    def __init__(self) -> None:
        self.clock = Clock()
        self.scenes: dict[int, Scene] = {}

    @property
    def is_unfinished(self) -> bool:
        return any(scene.unmerged for scene in self.scenes.values())


class Watcher:
    """Stands in for a predictor's `run`. With tiles or `augment`, each view of a frame is a scene of its own."""

    def __init__(self, predictor: Predictor, streams: PerStream[WatchedStream]) -> None:
        self._predictor, self._streams = predictor, streams
        # A GPU takes no longer for a whole frame than for a window.
        takes_windows = predictor.model.is_dynamic and predictor.settings.device == "cpu"
        self._stride = predictor.model.largest_stride if takes_windows else None

    def run(self, inputs: Iterable[Input], read: Reader[Input]) -> Generator[Prediction[Input] | Unreadable[Input]]:
        if views := self._predictor.views:
            for item, image in _images(inputs, read):
                if isinstance(image, DataError):
                    yield Unreadable(item, image)
                else:
                    yield Prediction(item, image, *views.predict(image.pixels, partial(self._predict_views, image)))
            return
        planned = (
            ((item, image), None if isinstance(image, DataError) else self._plan_whole_image(image))
            for item, image in _images(inputs, read)
        )
        with closing(self._finished(planned)) as finished:
            for (item, image), found in finished:
                yield Prediction(item, image, *found) if found else Unreadable(item, image)

    def _plan_whole_image(self, image: LoadedImage) -> Look:
        stream = self._streams.of(image)
        return self._plan(
            stream.scenes, 0, image.pixels, self._predictor.letterbox(image.shape), stream.clock.advance(image)
        )

    def _predict_views(self, image: LoadedImage, views: Iterable[View]) -> Iterator[TimedObjects]:
        stream, listed = self._streams.of(image), list(views)
        seconds = stream.clock.advance(image)
        planned = ((None, self._plan(stream.scenes, index, *view, seconds)) for index, view in enumerate(listed))
        for _, found in self._finished(planned):
            assert found is not None
            objects, speed = found
            yield objects, speed | {"share": speed["share"] / len(listed)}

    def _plan(self, scenes: dict[int, Scene], view: int, pixels: Array, letterbox: Letterbox, seconds: float) -> Look:
        started = time.perf_counter()
        if view not in scenes or scenes[view].letterbox != letterbox:
            scenes[view] = Scene(letterbox, self._stride)
        look = scenes[view].plan(pixels, seconds)
        look.speed.update({"preprocess": 1000 * (time.perf_counter() - started)})
        return look

    def _finished(self, planned: Iterable[tuple[Any, Look | None]]) -> Generator[tuple[Any, TimedObjects | None]]:
        """Run the looks side by side, and merge them in order. What comes with each is passed through."""
        predictor = self._predictor

        def run(entry: tuple[Any, Look | None]) -> tuple[Any, Look | None]:
            if look := entry[1]:
                look.run(predictor.detect)
            return entry

        workers = predictor.settings.streams if predictor.overlapped else 0
        with predictor.own_threads(), closing(map_ahead(run, planned, workers, spare=3)) as done:
            for tag, look in done:
                yield tag, None if look is None else self._merged(look)

    def _merged(self, look: Look) -> TimedObjects:
        objects = look.scene.merge(look, self._predictor.detect)[: self._predictor.selection.max_det]
        speed = {step: float(look.speed[step]) for step in _STEPS}
        # Users may change a result's keypoints in place, and the scene goes on with these objects.
        return replace(objects, keypoints=None if objects.keypoints is None else objects.keypoints.copy()), speed


def _images(inputs: Iterable[Input], read: Reader[Input]) -> Iterator[tuple[Input, LoadedImage | DataError]]:
    for item in inputs:
        try:
            image: LoadedImage | DataError = read(item)
        except DataError as error:
            image = error
        yield item, image
