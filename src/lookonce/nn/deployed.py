"""The network with its decoding, as exported models have it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lookonce.architecture.outputs import decoded, points_of
from lookonce.architecture.plan import unroll
from lookonce.geometry.candidates import grid_points
from lookonce.geometry.types import Shape
from lookonce.nn.network import Network


@contextmanager
def quiet_tracing() -> Iterator[None]:
    """torch warns that TorchScript is old, and that a trace may be wrong. Every export is compared with its source."""
    with warnings.catch_warnings(action="ignore"):
        yield


class Deployed(nn.Module):
    """From batch × 3 × height × width, RGB from 0 to 1. Decoding is in fp32, whatever the network is in."""

    bins: Tensor
    points: Tensor | None

    def __init__(self, network: Network, shape: Shape | None = None) -> None:
        super().__init__()
        self.network, self._strides = network, unroll(network.architecture).strides
        self.register_buffer("bins", torch.arange(float(network.architecture.head.settings.get("bins", 0)))[:, None])
        known = shape is not None and self._strides
        self.register_buffer(
            "points", torch.tensor(grid_points(shape, self._strides).T[None].copy()) if shape and known else None
        )

    def forward(self, planes: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        logits = self.network.from_planes(planes.to(next(self.network.parameters()).dtype))
        if logits.boxes is None:
            return logits.classes.flatten(1).float().softmax(1)
        parts = (
            None if part is None else part.float().transpose(1, 2)
            for part in (logits.boxes, logits.classes, logits.extras)
        )
        points = points_of(self, planes.float(), self._strides) if self.points is None else self.points
        output = decoded(self, self.network.architecture.output, points, *parts)
        return output if logits.prototypes is None else (output, logits.prototypes.float().permute(0, 3, 1, 2))

    def column(self, count: int) -> Tensor:
        return self.bins

    def cat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def fold(self, value: Tensor, *shape: int) -> Tensor:
        return value.reshape(value.shape[0], *shape)
