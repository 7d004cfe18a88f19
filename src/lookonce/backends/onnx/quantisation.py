"""Numbers in 8 bits: activations on one grid of 256 values, and kernels on a grid for each output channel."""

from dataclasses import dataclass

import numpy as np

from lookonce.geometry.types import Array
from lookonce.network.nodes import Convolution, Input


@dataclass(frozen=True, eq=False)
class Range:
    """The values that a node takes on the calibration images, which set its 8-bit grid."""

    low: float  # at most 0
    high: float
    means: Array  # of each channel

    @property
    def scale(self) -> float:
        return max(self.high - self.low, 1e-6) / 255

    @property
    def zero(self) -> int:
        return round(-self.low / self.scale)


def quantised_kernel(node: Convolution, kernel: Array, bias: Array, source: Range) -> tuple[Array, Array, Array]:
    """Return the integers, their scales, and a bias that makes up for what rounding adds on average."""
    # Without VNNI, a CPU sums pairs of products in 16 bits. Bright pixels would overflow that with a full kernel.
    most = 63 if node.inputs[0] == Input.name else 127
    scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-12) / most
    integers = np.rint(kernel / scales[:, None, None, None])
    errors = (integers * scales[:, None, None, None] - kernel).sum(axis=(2, 3))
    means = np.repeat(source.means.reshape(node.groups, -1), node.channels // node.groups, axis=0)
    return integers, scales, bias - (errors * means).sum(axis=1)
