"""The one bounded queue of requests, and the threads that take them through the model."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

import numpy as np

from lookonce.engines.registry import ENGINES
from lookonce.engines.selection import Engines, choose_engine
from lookonce.errors import DataError, UsageError
from lookonce.media.images import TooManyPixelsError, read_image
from lookonce.media.sources import open_source
from lookonce.options.serve import ServeOptions
from lookonce.prediction.pipeline import Memory, Pipeline
from lookonce.prediction.predictor import Prediction
from lookonce.results.result import Result
from lookonce.serve.refusal import Refusal, busy
from lookonce.support.pool import ThreadPool

Answer = TypeVar("Answer")

LARGEST_ASKED_SIZE = 1280  # of the network's input, whose memory grows with its square
_USUAL_SHAPES = ((480, 480), (480, 640), (360, 640), (640, 480))
_READERS_FOR_ONE_STREAM = 4


class Workers:
    """Its coroutines and its count belong to the server's event loop."""

    def __init__(self, engines: Engines, options: ServeOptions) -> None:
        self._engines, self._options = engines, options
        self._names = dict(enumerate(engines.model.names))
        settings = choose_engine(engines.model, options, None)
        # An engine of one stream, such as a GPU's, is kept busy by decoding several images while it runs.
        is_serial = ENGINES[settings.name].batches
        self._count = min(settings.threads, _READERS_FOR_ONE_STREAM) if is_serial else settings.streams
        self._pool = ThreadPool(self._count)
        self.accepted = 0  # the requests that wait or run

    def warm_up(self) -> None:
        """Compile the engines, and run them on the usual shapes. This also finds what is wrong with the options."""
        options = replace(self._options, mask=None, roi=None)  # which are for images of another size
        for shape in _USUAL_SHAPES:
            blank = np.zeros((*shape, 3), np.uint8)
            self._result(blank, options, is_alone=True)
            side_by_side = partial(self._result, blank, options, is_alone=False)
            for job in [self._pool.submit(side_by_side) for _ in range(self._count)]:
                job.result()

    def close(self) -> None:
        self._pool.close()

    def require_room(self) -> None:
        if self.accepted >= self._count + self._options.queue:
            raise busy()

    def options_with(self, asked: Mapping[str, Any]) -> ServeOptions:
        """Return the server's options with those of one request."""
        try:
            typed = ServeOptions.typed(asked)
            largest = max(LARGEST_ASKED_SIZE, *self._options.imgsz or self._engines.model.size)
            if max(typed.get("imgsz") or (0,)) > largest:
                raise UsageError(f"imgsz={asked['imgsz']} is more than this server allows, which is {largest}.")
            return replace(self._options, **typed) if typed else self._options
        except UsageError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None

    async def answer(self, image: bytes, options: ServeOptions, present: Callable[[Result], Answer]) -> Answer:
        """Predict on an encoded image, and `present` the result, in a worker. If cancelled, it leaves the queue."""
        self.require_room()
        self.accepted += 1
        job = self._pool.submit(self._work, [image], options, present, time.perf_counter())
        try:
            return await asyncio.wrap_future(job)
        finally:
            self.accepted -= 1

    def _work(
        self, images: list[bytes], options: ServeOptions, present: Callable[[Result], Answer], queued: float
    ) -> Answer:
        started = time.perf_counter()
        try:
            pixels, _ = read_image(images.pop(), name="The upload", most_pixels=round(1e6 * options.max_megapixels))
            decoded = time.perf_counter()
            result = self._result(pixels, options, is_alone=self.accepted == 1)
        except TooManyPixelsError as error:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
        except (DataError, UsageError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        result.speed = {"queue": 1000 * (started - queued), "decode": 1000 * (decoded - started), **result.speed}
        return present(result)

    def _result(self, pixels: Any, options: ServeOptions, *, is_alone: bool) -> Result:
        """A request that is alone gets all the threads. Several get an inference stream each."""
        [found] = Pipeline(self._engines, open_source(pixels), options, Memory(), one_of_many=not is_alone).outcomes()
        assert isinstance(found, Prediction)
        return Result(found.image, found.objects, self._names, found.speed, self._engines.model.skeleton)
