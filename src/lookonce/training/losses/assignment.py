"""Task-aligned assignment, over the pairs of an object and an anchor point inside it, never over all pairs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lookonce.training.losses.iou import complete_iou, probable_iou, rotate_vectors
from lookonce.training.losses.targets import Targets

TOP_K = 10  # how many anchor points an object takes


@dataclass(frozen=True)
class Assignment:
    """Which anchor points learn which objects. There are `top_k` slots an object, and an unused one has weight 0."""

    points: Tensor  # counted through the whole batch
    objects: Tensor
    weights: Tensor  # the class target


@torch.no_grad()
def assign(boxes: Tensor, class_logits: Tensor, targets: Targets, anchors: Tensor, top_k: int = TOP_K) -> Assignment:
    """Give each object the `top_k` anchor points inside it whose predictions align best with it.

    A point that several objects pick goes to the one with the highest IoU. `boxes` (in pixels) and `class_logits` have
    a row for every point of the batch, and `anchors` for those of one image.
    """
    count, device = len(targets.boxes), boxes.device
    if count == 0:
        return Assignment(targets.classes, targets.classes, boxes.new_zeros(0))
    if device.type == "mps":  # which cannot reduce 64-bit integers
        on_cpu = assign(boxes.cpu(), class_logits.cpu(), targets.to(torch.device("cpu")), anchors.cpu(), top_k)
        return Assignment(on_cpu.points.to(device), on_cpu.objects.to(device), on_cpu.weights.to(device))

    def iou_and_alignment(points: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        predicted = boxes.index_select(0, points)
        if targets.rotated is None:
            iou = complete_iou(predicted, targets.boxes.index_select(0, objects))
        else:  # the window is the upright box around it
            truth = targets.rotated.index_select(0, objects)
            offsets = rotate_vectors(anchors[points % len(anchors), :2] - truth[:, :2], -truth[:, 4]).abs()
            inside = (2 * offsets < truth[:, 2:4].clamp(min=targets.shortest_side)).all(dim=1)
            iou = probable_iou(predicted, truth) * inside
        iou = iou.nan_to_num(0).clamp(min=0)
        probability = class_logits[points, targets.classes[objects]].float().sigmoid().nan_to_num(0)
        return iou, probability.sqrt() * iou**6

    points = torch.zeros((count, top_k), dtype=torch.int64, device=device)
    picked = torch.zeros((count, top_k), dtype=torch.bool, device=device)
    best_claims = torch.zeros(len(boxes), dtype=torch.int64, device=device)
    for chunk, pairs in targets.chunks:
        candidates, objects = _pairs(targets.windows[chunk], pairs)
        iou, alignment = iou_and_alignment(candidates, objects + chunk.start)
        # Floats from 0 up sort as their bits do, so one integer can carry a value and whose it is.
        best_claims.scatter_reduce_(0, candidates, _bits(iou) << 32 | (count - 1 - objects - chunk.start), "amax")
        order = (objects << 32 | (0x7FFFFFFF - _bits(alignment))).argsort(stable=True)
        sizes = targets.windows[chunk, :, 3].sum(dim=1, keepdim=True)
        ranks = torch.arange(top_k, device=device)
        best = order[(sizes.cumsum(dim=0) - sizes + ranks).clamp(max=pairs - 1)]
        points[chunk] = candidates[best]
        picked[chunk] = (ranks < sizes) & (alignment[best] > 0)

    points, picked = points.flatten(), picked.flatten()
    slots = torch.arange(len(points), device=device)
    contested = torch.zeros_like(best_claims).scatter_add_(0, points, picked.long())[points] > 1
    objects = torch.where(contested, count - 1 - (best_claims[points] & 0xFFFFFFFF), slots // top_k)
    last_slots = torch.full_like(best_claims, -1).scatter_reduce_(0, points, torch.where(picked, slots, -1), "amax")
    live = last_slots[points] == slots  # a contested point keeps one of its slots

    iou, alignment = (values * live for values in iou_and_alignment(points, objects))
    best_iou, best_alignment = (
        values.new_zeros(count).scatter_reduce_(0, objects, values, "amax")[objects] for values in (iou, alignment)
    )
    return Assignment(points, objects, alignment * best_iou / (best_alignment + 1e-9))


@torch.no_grad()
def best_per_object(assignment: Assignment, count: int) -> Assignment:
    """Keep only the slot with the highest weight for each of `count` objects, as one-to-one branches need."""
    objects, weights = assignment.objects, assignment.weights
    highest = weights.new_zeros(count).scatter_reduce_(0, objects, weights, "amax")
    slots = torch.arange(len(weights), dtype=weights.dtype, device=weights.device)
    best_slots = torch.where(weights == highest[objects], slots, -1)
    chosen = weights.new_zeros(count).scatter_reduce_(0, objects, best_slots, "amax")  # one, where several are equal
    return Assignment(assignment.points, objects, weights * (slots == chosen[objects]))


def _pairs(windows: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
    """List every anchor point in the windows, and its object, object by object."""
    starts, widths, level_widths, sizes = windows.flatten(0, 1).T
    window = torch.repeat_interleave(sizes, output_size=pairs)
    offsets = torch.arange(pairs, device=windows.device) - (sizes.cumsum(dim=0) - sizes)[window]
    rows = offsets // widths[window]
    return starts[window] + offsets + rows * (level_widths - widths)[window], window // windows.shape[1]


def _bits(values: Tensor) -> Tensor:
    """Reinterpret non-negative fp32 values as integers, which sort in the same order."""
    return values.abs().view(torch.int32).long()  # without the sign of a negative zero
