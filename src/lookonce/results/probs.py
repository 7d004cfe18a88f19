"""The class probabilities that a classifier gives one image."""

from typing import Any

import numpy as np

from lookonce.results.arrays import TensorLike
from lookonce.results.part import ResultPart


class Probs(ResultPart):
    """The probability of each class for one image. `data` has one value for each class, and they add up to 1.

    Example:
        >>> result = YOLO("yolov8n-cls.pt")("cat.jpg")[0]
        >>> print(result.names[result.probs.top1], float(result.probs.top1conf))
    """

    @property
    def top1(self) -> int:
        """The number of the most probable class."""
        return int(self._rows.argmax())

    @property
    def top5(self) -> list[int]:
        """The numbers of the five most probable classes, best first, or of all where there are fewer."""
        return np.argsort(-self._rows, kind="stable")[:5].tolist()

    @property
    def top1conf(self) -> Any:
        """The probability of `top1`, as a NumPy scalar."""
        return self.data[self.top1]

    @property
    def top5conf(self) -> TensorLike:
        """The probabilities of the classes in `top5`."""
        return self.data[self.top5]
