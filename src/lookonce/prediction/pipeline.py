"""Takes a source to the predictions that its results are made of: mask, network or motion, blur, and `roi`."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from lookonce.datasets.class_names import class_numbers
from lookonce.engines.selection import Engines
from lookonce.errors import UsageError
from lookonce.media.sources import Input, Source
from lookonce.options.modes import ImageOptions, PredictOptions
from lookonce.prediction.continuity import PerStream
from lookonce.prediction.hiding import HiddenStream, Outcome, narrowed, widened, with_classes_hidden
from lookonce.prediction.motion.watcher import WatchedStream, Watcher
from lookonce.prediction.predictor import Prediction, Predictor
from lookonce.prediction.regions import Regions

# With motion, frames differ in their work, so a round of live frames must be longer to keep every core busy.
_MOTION_FRAMES_A_STREAM = 6


class Memory:
    """What `motion` and `blur` know of the streams, which a call with `persist=True` takes over from the last."""

    def __init__(self) -> None:
        self.hidden = PerStream(HiddenStream)
        self._watched = PerStream(WatchedStream)
        self._watched_with: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, ()

    def watched(self, predictor: Predictor) -> PerStream[WatchedStream]:
        """Return the scenes, or new ones if they are another predictor's, or a call has left them unfinished."""
        settings = predictor.engines, predictor.selection, predictor.views
        is_unfinished = any(stream.is_unfinished for stream in self._watched.states.values())
        if settings != self._watched_with or is_unfinished:
            self._watched, self._watched_with = PerStream(WatchedStream), settings
        return self._watched


def predict_source(run: Callable[..., Generator[Outcome]], source: Source, at_once: int) -> Generator[Outcome]:
    """Call `run` on the inputs of a source, in order. Of live sources, it gets up to `at_once` frames a call."""
    if source.live is None:
        for inputs in source.batches or [source.inputs]:
            yield from run(inputs)
        return
    with closing(source.live.rounds(at_once)) as rounds:
        for images in rounds:
            yield from run([Input(image.name, image) for image in images])


class Pipeline:
    """The steps of one call of predict or track, or of one request to a server, which may be `one_of_many`."""

    def __init__(
        self, engines: Engines, source: Source, options: ImageOptions, memory: Memory, *, one_of_many: bool = False
    ) -> None:
        model = engines.model
        self._motion = isinstance(options, PredictOptions) and options.motion
        self._stills_are_frames = self._motion or options.mode == "track" or getattr(options, "persist", False)
        if model.task == "classify" and (self._motion or options.blur is not None or options.roi):
            raise UsageError("A classifier does not say where objects are. Leave out motion, blur and roi.")
        self._hidden = class_numbers(options.blur, model.names, "blur") if options.blur is not None else ()
        widen = partial(widened, hidden=self._hidden, class_count=len(model.names))
        # Objects outside the region must not use up `max_det`.
        self._is_widened = bool(self._hidden or options.roi or options.mask) and model.task != "classify"
        self.predictor = Predictor(
            engines,
            options,
            source.images_at_once(options.batch),
            widen=widen if self._is_widened else None,
            one_of_many=one_of_many,
        )
        self._source, self._options, self._memory = source, options, memory

    def outcomes(self) -> Generator[Outcome]:
        predictor, regions = self.predictor, Regions(self._options)
        runner = Watcher(predictor, self._memory.watched(predictor)) if self._motion else predictor
        at_once = predictor.settings.streams * (_MOTION_FRAMES_A_STREAM if self._motion else 1)
        with closing(predict_source(partial(runner.run, read=regions.read), self._source, at_once)) as outcomes:
            for outcome in self._with_blur(outcomes) if self._hidden else outcomes:
                if isinstance(outcome, Prediction) and self._is_widened:
                    kept = regions.kept(outcome.objects, outcome.image)
                    outcome = replace(outcome, objects=narrowed(kept, predictor.asked, predictor.asked_limit))
                yield outcome

    def _with_blur(self, outcomes: Generator[Outcome]) -> Generator[Outcome]:
        streams = self._memory.hidden
        for stream in streams.states.values():
            stream.waiting.clear()  # of a call that was abandoned
        may_wait = self._source.batches is None  # an iterator's next frame may depend on this result
        return with_classes_hidden(
            outcomes, self._hidden, streams, stills_are_frames=self._stills_are_frames, may_wait=may_wait
        )
