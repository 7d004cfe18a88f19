"""Task-aligned assignment, over the pairs of an object and a cell inside it, never over objects × points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lookonce.training.losses.iou import complete_iou, probable_iou, turned
from lookonce.training.losses.targets import Targets

TOP_K = 10  # how many anchor points an object takes


@dataclass(frozen=True)
class Assignment:
    """One slot for each pick that an object may make. A slot that came to nothing has weight 0."""

    points: Tensor  # counted through the whole batch
    objects: Tensor
    weights: Tensor  # the class target


@torch.no_grad()
def assign(boxes: Tensor, class_logits: Tensor, targets: Targets, anchors: Tensor, top_k: int = TOP_K) -> Assignment:
    """`boxes` (in pixels) and `class_logits` have a row for every point of the batch, and `anchors` for one image's."""
    count, device = len(targets.boxes), boxes.device
    if count == 0:
        return Assignment(targets.classes, targets.classes, boxes.new_zeros(0))
    if device.type == "mps":  # which cannot reduce 64-bit integers
        on_cpu = assign(boxes.cpu(), class_logits.cpu(), targets.to(torch.device("cpu")), anchors.cpu(), top_k)
        return Assignment(on_cpu.points.to(device), on_cpu.objects.to(device), on_cpu.weights.to(device))

    def overlap_and_alignment(points: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        predicted = boxes.index_select(0, points)
        if targets.rotated is None:
            overlap = complete_iou(predicted, targets.boxes.index_select(0, objects))
        else:  # the window is the upright box around it
            truth = targets.rotated.index_select(0, objects)
            offsets = turned(anchors[points % len(anchors), :2] - truth[:, :2], -truth[:, 4]).abs()
            inside = (2 * offsets < truth[:, 2:4].clamp(min=targets.shortest_side)).all(dim=1)
            overlap = probable_iou(predicted, truth) * inside
        overlap = overlap.nan_to_num(0).clamp(min=0)
        probability = class_logits[points, targets.classes[objects]].float().sigmoid().nan_to_num(0)
        return overlap, probability.sqrt() * overlap**6

    points = torch.zeros((count, top_k), dtype=torch.int64, device=device)
    picked = torch.zeros((count, top_k), dtype=torch.bool, device=device)
    best_claims = torch.zeros(len(boxes), dtype=torch.int64, device=device)
    for run, pairs in targets.chunks:
        cells, objects = _pairs(targets.windows[run], pairs)
        overlap, alignment = overlap_and_alignment(cells, objects + run.start)
        # Floats from 0 up sort as their bits do, so one integer can carry a value and whose it is.
        best_claims.scatter_reduce_(0, cells, _bits(overlap) << 32 | (count - 1 - objects - run.start), "amax")
        order = (objects << 32 | (0x7FFFFFFF - _bits(alignment))).argsort(stable=True)
        sizes, ranks = targets.windows[run, :, 3].sum(dim=1, keepdim=True), torch.arange(top_k, device=device)
        best = order[(sizes.cumsum(dim=0) - sizes + ranks).clamp(max=pairs - 1)]
        points[run], picked[run] = cells[best], (ranks < sizes) & (alignment[best] > 0)

    points, picked = points.flatten(), picked.flatten()
    slots = torch.arange(len(points), device=device)
    contested = torch.zeros_like(best_claims).scatter_add_(0, points, picked.long())[points] > 1
    objects = torch.where(contested, count - 1 - (best_claims[points] & 0xFFFFFFFF), slots // top_k)
    last_slots = torch.full_like(best_claims, -1).scatter_reduce_(0, points, torch.where(picked, slots, -1), "amax")
    live = last_slots[points] == slots  # a contested point keeps one of its slots

    overlap, alignment = (values * live for values in overlap_and_alignment(points, objects))
    best_overlap, best_alignment = (
        values.new_zeros(count).scatter_reduce_(0, objects, values, "amax")[objects] for values in (overlap, alignment)
    )
    return Assignment(points, objects, alignment * best_overlap / (best_alignment + 1e-9))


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
    """The point and the object of every cell in the windows, object by object."""
    starts, widths, level_widths, sizes = windows.flatten(0, 1).T
    window = torch.repeat_interleave(sizes, output_size=pairs)
    offsets = torch.arange(pairs, device=windows.device) - (sizes.cumsum(dim=0) - sizes)[window]
    rows = offsets // widths[window]
    return starts[window] + offsets + rows * (level_widths - widths)[window], window // windows.shape[1]


def _bits(values: Tensor) -> Tensor:
    return values.abs().view(torch.int32).long()  # without the sign of a negative zero
