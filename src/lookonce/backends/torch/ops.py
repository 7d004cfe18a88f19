"""`ArrayOps` for torch tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.geometry.types import Array


class TorchOps:
    softmax, sigmoid = staticmethod(torch.softmax), staticmethod(torch.sigmoid)
    cos, sin = staticmethod(torch.cos), staticmethod(torch.sin)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def concat_points(self, parts: Sequence[Tensor]) -> Tensor:
        """In memory, the channels stay last, as convolutions leave them and as `point_rows` needs them."""
        return torch.cat([part.transpose(1, 2) for part in parts], 1).transpose(1, 2)

    def flatten_points(self, feature_map: Tensor) -> Tensor:
        return feature_map.flatten(2)

    def reshape_channels(self, value: Tensor, *sizes: int) -> Tensor:
        return value.reshape(value.shape[0], *sizes, value.shape[-1])

    def drop_last_axis(self, value: Tensor, axis: int) -> Tensor:
        return value.reshape(value.shape[:axis])

    def permute(self, value: Tensor, *order: int) -> Tensor:
        return value.permute(order)

    def pad_channels(self, value: Tensor, before: int, after: int, fill: float) -> Tensor:
        return functional.pad(value, (0, 0, before, after), value=fill)

    def counting_column(self, count: int, like: Tensor) -> Tensor:
        return torch.arange(count, dtype=like.dtype, device=like.device)[:, None]


TORCH = TorchOps()


def point_rows(value: Tensor) -> Tensor:
    """Turn batch × channels × points into a row of channels for every point of the batch."""
    return value.transpose(1, 2).flatten(0, 1)


def to_array(tensor: Tensor) -> Array:
    return tensor.float().contiguous().cpu().numpy()
