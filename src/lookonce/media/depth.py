"""Scaling images of 16-bit, integer or float values to 8 bits."""

import math

import cv2
import numpy as np

from lookonce.geometry.types import Array

_OUTLIERS = 0.005  # the share of the darkest values, and of the brightest, that has no say in the scale
_SAMPLED_PIXELS = 250_000
_OVERSHOOT = 1.25  # how far resizing and sharpening may take values beyond 255
_NARROW = 0.5  # a range is stretched if its lowest value is more than this share of its highest


def to_eight_bits(values: Array) -> Array:
    """Scale an image (height × width, with or without channels) to bytes. All channels get the same scale.

    Values from 0 to 255 stay, floats from 0 to 1 are multiplied by 255, and larger values are a sensor's counts.
    """
    if values.dtype == np.uint8:
        return values
    scaled = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0).clip(min=0)
    step = max(math.isqrt(values.shape[0] * values.shape[1] // _SAMPLED_PIXELS), 1)
    low, high = _value_range(scaled[::step, ::step])
    can_overshoot = values.dtype.kind != "u" and low <= 256
    if values.dtype.kind == "f" and high <= 2:
        scaled = np.rint(scaled.clip(max=1) * 255)
    elif high <= 255 * (_OVERSHOOT if can_overshoot else 1):
        scaled = np.rint(scaled)
    else:
        black, white = _black_and_white(low, high)
        scaled = (scaled - black) * (256 / (white - black))
    return scaled.clip(0, 255).astype(np.uint8)


def _value_range(values: Array) -> tuple[float, float]:
    """Return the lowest and the highest value, without outliers.

    Zeros beside a narrow range far from zero mean "no data", as around a rectified thermal image, and are left out.
    """
    quantiles = [_OUTLIERS, 1 - _OUTLIERS]
    low, high = np.quantile(values, quantiles).tolist()
    is_nonzero = np.asarray(np.atleast_3d(values).any(axis=2), np.uint8)
    if low >= _NARROW * high or is_nonzero.all():
        return low, high
    # Warping blends the pixels at the edge of the data with the zeros.
    has_data = cv2.erode(is_nonzero, np.ones((3, 3), np.uint8)).astype(bool)
    if has_data.any():
        data_low, data_high = np.quantile(values[has_data], quantiles).tolist()
        if _NARROW * data_high < data_low < data_high:
            return data_low, data_high
    return low, high


def _black_and_white(low: float, high: float) -> tuple[float, float]:
    """Return the counts that become black and white, for an image whose counts lie between `low` and `high`.

    A photo keeps the range of its sensor's depth: 10, 12, 14 or 16 bits. A narrow range far from zero, such as a
    thermal camera's, is stretched. Each case blends into the next, so that similar images get similar scales.
    """
    bits = int(high).bit_length()
    full_scale = 2.0 ** (bits + bits % 2)
    # Counts that only just need this depth are as bright as those that only just fit in two bits fewer.
    photo_white = float(np.interp(high, [0.25 * full_scale, 0.375 * full_scale], [0.25 * full_scale, full_scale]))
    margin = max(0.1 * (high - low), 16)  # so that a small hot or cold object still differs from the rest
    stretch = float(np.interp(low / high, [_NARROW, 0.75], [0, 1]))
    return stretch * (low - margin), stretch * (high + margin) + (1 - stretch) * photo_white
