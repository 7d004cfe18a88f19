"""Timing predictors against each other."""

import time
from collections.abc import Sequence

from lookonce.media.loaded import LoadedImage
from lookonce.prediction.predictor import Predictor


def race(predictors: Sequence[Predictor], images: Sequence[LoadedImage], rounds: int) -> list[float]:
    """Return each predictor's milliseconds an image, from decoded pixels to objects, in its best round.

    They take turns, so that a busy moment of the machine hits them all. One more round comes first, and compiles.
    """

    def milliseconds(predictor: Predictor) -> float:
        started = time.perf_counter()
        done = sum(1 for _ in predictor.run(images, lambda image: image))
        return 1000 * (time.perf_counter() - started) / done

    _, *timed = ([milliseconds(predictor) for predictor in predictors] for _ in range(1 + rounds))
    return [min(own) for own in zip(*timed, strict=True)]
