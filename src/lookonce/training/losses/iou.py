"""IoU of boxes in pairs, with gradients."""

import math

import torch
from torch import Tensor

_EPS = 1e-7


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """Compute the CIoU of boxes in pairs, each N × 4 as x1, y1, x2, y2."""
    ax1, ay1, ax2, ay2 = first.T.contiguous()
    bx1, by1, bx2, by2 = second.T.contiguous()
    a_width, a_height = ax2 - ax1, ay2 - ay1 + _EPS
    b_width, b_height = bx2 - bx1, by2 - by1 + _EPS
    common_width = (ax2.minimum(bx2) - ax1.maximum(bx1)).clamp(min=0)
    common_height = (ay2.minimum(by2) - ay1.maximum(by1)).clamp(min=0)
    intersection = common_width * common_height
    iou = intersection / (a_width * a_height + b_width * b_height - intersection + _EPS)
    diagonal = (ax2.maximum(bx2) - ax1.minimum(bx1)) ** 2 + (ay2.maximum(by2) - ay1.minimum(by1)) ** 2 + _EPS
    distance = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    proportion = 4 / math.pi**2 * ((b_width / b_height).atan() - (a_width / a_height).atan()) ** 2
    trade_off = (proportion / (1 - iou + proportion + _EPS)).detach()
    return iou - distance / diagonal - trade_off * proportion


def probable_iou(first: Tensor, second: Tensor, blur: float = 0.0) -> Tensor:
    """Compute the ProbIoU of rotated boxes, each N × 5, as Gaussians whose variances are raised by `blur`."""
    xx, yy, xy = (_covariance(first, blur) + _covariance(second, blur)) / 2
    x, y = (first[:, :2] - second[:, :2]).T
    determinant = (xx * yy - xy**2).clamp(min=_EPS)
    own = [(boxes[:, 2:4] ** 2 / 12 + blur).prod(dim=1).clamp(min=_EPS).log() for boxes in (first, second)]
    centre_term = (yy * x**2 + xx * y**2 - 2 * xy * x * y) / determinant / 8
    shape_term = (determinant.log() - (own[0] + own[1]) / 2) / 2
    bhattacharyya = (centre_term + shape_term).clamp(_EPS, 100)
    return 1 - (1 - (-bhattacharyya).exp() + _EPS).sqrt()


def _covariance(boxes: Tensor, blur: float) -> Tensor:
    """Return the covariances of rotated boxes' Gaussians, as 3 × N: xx, yy and xy."""
    along, across = boxes[:, 2:4].T ** 2 / 12 + blur
    cosine, sine = boxes[:, 4].cos(), boxes[:, 4].sin()
    return torch.stack(
        [along * cosine**2 + across * sine**2, along * sine**2 + across * cosine**2, (along - across) * cosine * sine]
    )


def rotate_vectors(vectors: Tensor, angles: Tensor) -> Tensor:
    """Rotate vectors (... × 2) by angles (...) in radians, clockwise on screen."""
    x, y = vectors[..., 0], vectors[..., 1]
    cosine, sine = angles.cos(), angles.sin()
    return torch.stack([x * cosine - y * sine, x * sine + y * cosine], dim=-1)
