"""A classifier's answer."""

from typing import Any

import numpy as np

from lookonce.results.arrays import TensorLike
from lookonce.results.rows import Rows


class Probs(Rows):
    """`data` holds each class's probability."""

    @property
    def top1(self) -> int:
        return int(self._rows.argmax())

    @property
    def top5(self) -> list[int]:
        return np.argsort(-self._rows, kind="stable")[:5].tolist()

    @property
    def top1conf(self) -> Any:
        return self.data[self.top1]

    @property
    def top5conf(self) -> TensorLike:
        return self.data[self.top5]
