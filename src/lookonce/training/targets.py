"""A batch's objects, with the cells that each could be assigned.

Which cells those are depends on the labels alone. Counting them here, on the CPU, lets the assignment allocate by
known sizes, so that a GPU is never asked how many there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Shape

# About how many pairs of an object and a cell are in memory at once.
PAIRS_PER_CHUNK = 1 << 20


@dataclass(frozen=True)
class Targets:
    shape: Shape  # of the input
    boxes: Tensor  # objects × 4: x1, y1, x2, y2 in the input's pixels
    classes: Tensor
    # objects × levels × 4. The cells strictly inside a box form a window on each level. It is given by its first
    # point, counted through the whole batch; its width; the width of the level; and its number of cells.
    windows: Tensor
    chunks: list[tuple[slice, int]]  # runs of objects, each with its number of cells

    def to(self, device: torch.device) -> "Targets":
        boxes, classes, windows = (
            part.to(device, non_blocking=device.type == "cuda") for part in (self.boxes, self.classes, self.windows)
        )
        return replace(self, boxes=boxes, classes=classes, windows=windows)


def make_targets(images: Sequence[Instances], shape: Shape, strides: Sequence[int], *, pinned: bool = False) -> Targets:
    objects = Instances.concatenate(images)
    owners = np.repeat(np.arange(len(images)), [len(image) for image in images])
    centres = (objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2
    # So that even a tiny object has cells.
    reach = strides[min(1, len(strides) - 1)] / 2
    low, high = np.minimum(objects.boxes[:, :2], centres - reach), np.maximum(objects.boxes[:, 2:], centres + reach)

    grids = np.array([(shape[1] // stride, shape[0] // stride) for stride in strides])  # columns, rows
    level_starts = np.append(0, grids.prod(axis=1).cumsum())
    cells = np.array(strides)[:, None]
    first = np.maximum(np.floor(low[:, None] / cells + 0.5), 0).astype(np.int64)
    beyond = np.minimum(np.ceil(high[:, None] / cells - 0.5), grids).astype(np.int64)
    extent = np.maximum(beyond - first, 0)
    starts = owners[:, None] * level_starts[-1] + level_starts[:-1] + first[..., 1] * grids[:, 0] + first[..., 0]
    windows = np.stack(
        [starts, extent[..., 0], np.broadcast_to(grids[:, 0], starts.shape), extent.prod(axis=2)], axis=2
    )

    counts = windows[..., 3].sum(axis=1)
    edges = [0, *(np.flatnonzero(np.diff(counts.cumsum() // PAIRS_PER_CHUNK)) + 1).tolist(), len(counts)]
    chunks = [(slice(start, end), int(counts[start:end].sum())) for start, end in pairwise(edges)]
    tensors = [
        torch.from_numpy(part) for part in (objects.boxes.astype(np.float32), objects.classes.astype(np.int64), windows)
    ]
    boxes, classes, window_tensor = (tensor.pin_memory() if pinned else tensor for tensor in tensors)
    return Targets(shape, boxes, classes, window_tensor, [chunk for chunk in chunks if chunk[1]])
