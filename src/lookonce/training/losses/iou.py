"""How well boxes fit, in pairs, with gradients."""

import math

import torch
from torch import Tensor

_GUARD = 1e-7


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


def probable_iou(first: Tensor, second: Tensor, blur: float = 0.0) -> Tensor:
    """ProbIoU of rotated boxes, each N × 5, as Gaussians whose variances are raised by `blur`."""
    a, b = _covariance(first, blur), _covariance(second, blur)
    (xx, yy, xy), (x, y) = (a + b) / 2, (first[:, :2] - second[:, :2]).T
    determinant = (xx * yy - xy**2).clamp(min=_GUARD)
    own = [(boxes[:, 2:4] ** 2 / 12 + blur).prod(dim=1).clamp(min=_GUARD).log() for boxes in (first, second)]
    distance = (yy * x**2 + xx * y**2 - 2 * xy * x * y) / determinant / 8 + (
        determinant.log() - (own[0] + own[1]) / 2
    ) / 2
    return 1 - (1 - (-distance.clamp(_GUARD, 100)).exp() + _GUARD).sqrt()


def _covariance(boxes: Tensor, blur: float) -> Tensor:
    """3 × N: xx, yy and xy."""
    (along, across), cosine, sine = boxes[:, 2:4].T ** 2 / 12 + blur, boxes[:, 4].cos(), boxes[:, 4].sin()
    return torch.stack(
        [along * cosine**2 + across * sine**2, along * sine**2 + across * cosine**2, (along - across) * cosine * sine]
    )


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """Clockwise on screen. `vectors` has one more axis, of x and y."""
    x, y, cosine, sine = vectors[..., 0], vectors[..., 1], angles.cos(), angles.sin()
    return torch.stack([x * cosine - y * sine, x * sine + y * cosine], dim=-1)
