"""The network with its decoding, as the exports that go through torch have it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

# torch 2.16 took these three out of `torch.jit`. Their own modules have them in every version.
from torch.jit._serialization import load as load_torchscript
from torch.jit._serialization import save as save_torchscript
from torch.jit._trace import trace

from lookonce.backends.torch.module import Network
from lookonce.backends.torch.ops import TorchOps
from lookonce.geometry.anchors import anchor_points, anchor_points_of
from lookonce.geometry.types import Array, Shape
from lookonce.network.heads.head import HeadOutputs

__all__ = ["Deployed", "load_torchscript", "quiet_tracing", "save_torchscript", "trace"]


@contextmanager
def quiet_tracing() -> Iterator[None]:
    """Silence torch's warnings that TorchScript is old and that a trace may be wrong. Every export is checked."""
    with warnings.catch_warnings(action="ignore"):
        yield


class Deployed(nn.Module, TorchOps):
    """Takes batch × 3 × height × width, RGB from 0 to 1. Decoding is in fp32, whatever the network is in."""

    bins: Tensor
    anchors: Tensor | None
    factors: Tensor | None

    def __init__(self, network: Network, shape: Shape | None = None) -> None:
        """`network` has one set of branches. Without `shape`, any input size works."""
        super().__init__()
        self.network, self._head = network, network.graph.head
        self.register_buffer("bins", torch.arange(float(self._head.config.bins))[:, None])
        anchors = torch.tensor(anchor_points(shape, self._head.strides).T[None].copy()) if shape else None
        self.register_buffer("anchors", anchors)
        self.register_buffer("factors", None)

    def rescale(self, factors: Array) -> None:
        """From now on, multiply each channel of the decoded output by its factor."""
        self.factors = torch.tensor(factors)[:, None]

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        [raw] = self.network.head_outputs(_as(images, next(self.network.parameters()).dtype))
        in_fp32 = HeadOutputs._make(None if part is None else _as(part, torch.float32) for part in raw)
        anchors = anchor_points_of(self, images.float(), self._head.strides) if self.anchors is None else self.anchors
        outputs = self._head.decode(self, in_fp32, anchors)
        if self.factors is not None:
            outputs[0] = outputs[0] * self.factors
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def counting_column(self, count: int, like: Tensor) -> Tensor:
        """Use a buffer, which moves with the module. A trace would tie a new tensor to the CPU."""
        return self.bins


def _as(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert only where that changes something: NCNN's converter cannot drop the idle casts of torch 2.16."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
