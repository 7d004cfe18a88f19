"""Task-aligned assignment, over the pairs of an object and a cell inside it, never over objects × points."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lookonce.training.targets import Targets

PICKS = 10
_GUARD = 1e-7


@dataclass(frozen=True)
class Assignment:
    """One slot for each pick that an object may make. A slot that came to nothing has weight 0."""

    points: Tensor  # counted through the whole batch
    objects: Tensor
    weights: Tensor  # the class target


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """CIoU of boxes in pairs, each N × 4 as x1, y1, x2, y2."""
    ax1, ay1, ax2, ay2 = first.T.contiguous()
    bx1, by1, bx2, by2 = second.T.contiguous()
    a_width, a_height, b_width, b_height = ax2 - ax1, ay2 - ay1 + _GUARD, bx2 - bx1, by2 - by1 + _GUARD
    shared = (ax2.minimum(bx2) - ax1.maximum(bx1)).clamp(min=0) * (ay2.minimum(by2) - ay1.maximum(by1)).clamp(min=0)
    iou = shared / (a_width * a_height + b_width * b_height - shared + _GUARD)
    diagonal = (ax2.maximum(bx2) - ax1.minimum(bx1)) ** 2 + (ay2.maximum(by2) - ay1.minimum(by1)) ** 2 + _GUARD
    distance = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    proportion = 4 / math.pi**2 * ((b_width / b_height).atan() - (a_width / a_height).atan()) ** 2
    trade_off = (proportion / (1 - iou + proportion + _GUARD)).detach()
    return iou - distance / diagonal - trade_off * proportion


@torch.no_grad()
def assign(boxes: Tensor, class_logits: Tensor, targets: Targets) -> Assignment:
    """`boxes` (in pixels) and `class_logits` have a row for every point of the batch."""
    count, device = len(targets.boxes), boxes.device
    if device.type == "mps":  # which cannot reduce 64-bit integers
        on_cpu = assign(boxes.cpu(), class_logits.cpu(), targets.to(torch.device("cpu")))
        return Assignment(on_cpu.points.to(device), on_cpu.objects.to(device), on_cpu.weights.to(device))

    def overlap_and_alignment(points: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        overlap = (
            complete_iou(boxes.index_select(0, points), targets.boxes.index_select(0, objects))
            .nan_to_num(0)
            .clamp(min=0)
        )
        probability = class_logits[points, targets.classes[objects]].float().sigmoid().nan_to_num(0)
        return overlap, probability.sqrt() * overlap**6

    points = torch.zeros((count, PICKS), dtype=torch.int64, device=device)
    picked = torch.zeros((count, PICKS), dtype=torch.bool, device=device)
    best_claims = torch.zeros(len(boxes), dtype=torch.int64, device=device)
    for run, pairs in targets.chunks:
        cells, objects = _pairs(targets.windows[run], pairs)
        overlap, alignment = overlap_and_alignment(cells, objects + run.start)
        # Floats from 0 up sort as their bits do, so one integer can carry a value and whose it is.
        best_claims.scatter_reduce_(0, cells, _bits(overlap) << 32 | (count - 1 - objects - run.start), "amax")
        order = (objects << 32 | (0x7FFFFFFF - _bits(alignment))).argsort(stable=True)
        sizes, ranks = targets.windows[run, :, 3].sum(dim=1, keepdim=True), torch.arange(PICKS, device=device)
        best = order[(sizes.cumsum(dim=0) - sizes + ranks).clamp(max=pairs - 1)]
        points[run], picked[run] = cells[best], (ranks < sizes) & (alignment[best] > 0)

    points, picked = points.flatten(), picked.flatten()
    slots = torch.arange(len(points), device=device)
    contested = torch.zeros_like(best_claims).scatter_add_(0, points, picked.long())[points] > 1
    objects = torch.where(contested, count - 1 - (best_claims[points] & 0xFFFFFFFF), slots // PICKS)
    last_slots = torch.full_like(best_claims, -1).scatter_reduce_(0, points, torch.where(picked, slots, -1), "amax")
    live = last_slots[points] == slots  # a contested point keeps one of its slots

    overlap, alignment = (values * live for values in overlap_and_alignment(points, objects))
    best_overlap, best_alignment = (
        values.new_zeros(count).scatter_reduce_(0, objects, values, "amax")[objects] for values in (overlap, alignment)
    )
    return Assignment(points, objects, alignment * best_overlap / (best_alignment + 1e-9))


def _pairs(windows: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
    """The point and the object of every cell in the windows, object by object."""
    starts, widths, level_widths, sizes = windows.flatten(0, 1).T
    window = torch.repeat_interleave(sizes, output_size=pairs)
    offsets = torch.arange(pairs, device=windows.device) - (sizes.cumsum(dim=0) - sizes)[window]
    rows = offsets // widths[window]
    return starts[window] + offsets + rows * (level_widths - widths)[window], window // windows.shape[1]


def _bits(values: Tensor) -> Tensor:
    return values.abs().view(torch.int32).long()  # without the sign of a negative zero
