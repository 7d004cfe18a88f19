"""A Kalman filter of constant velocity, over all tracks at once.

Centre x, centre y, width and height are independent, so each has a 2 × 2 covariance, kept as its three numbers.
Noise is in proportion to a box's size, and time is counted in frames of a thirtieth of a second.
"""

import numpy as np

from lookonce.geometry.types import Array

# The parts of a state, which is tracks × 5 × 4.
PLACE, SPEED, _PLACE_VARIANCE, _COVARIANCE, _SPEED_VARIANCE = range(5)
_SIZES = [2, 3, 2, 3]
_PLACE_NOISE, _SPEED_NOISE, _MEASUREMENT_NOISE, _FIRST_SPEED = 0.062, 0.004, 0.054, 1 / 16
_DOUBT = 0.12  # the measurement noise that a score of 0 would add
_SLOWING = np.array([0.977, 0.977, 0.63, 0.63])  # of a lost track, in each frame: it is not known to keep its way


def started(boxes: Array) -> Array:
    states, squares = np.zeros((len(boxes), 5, 4)), boxes[:, _SIZES] ** 2
    states[:, PLACE], states[:, _PLACE_VARIANCE] = boxes, 4 * _MEASUREMENT_NOISE**2 * squares
    states[:, _SPEED_VARIANCE] = _FIRST_SPEED**2 * squares
    return states


def predict(states: Array, frames: float, lost: Array) -> None:
    place, speed, place_variance, covariance, speed_variance = states.transpose(1, 0, 2)
    squares = place[:, _SIZES] ** 2 * frames
    speed[lost] *= _SLOWING**frames
    place += frames * speed
    np.maximum(place[:, 2:], 1e-3, out=place[:, 2:])
    place_variance += frames * (2 * covariance + frames * speed_variance) + _PLACE_NOISE**2 * squares
    covariance += frames * speed_variance
    speed_variance += _SPEED_NOISE**2 * squares


def corrected(states: Array, boxes: Array, scores: Array) -> Array:
    """A box is trusted by its score."""
    place, speed, place_variance, covariance, speed_variance = states.transpose(1, 0, 2)
    total = place_variance + ((_MEASUREMENT_NOISE + _DOUBT * (1 - scores[:, None])) * place[:, _SIZES]) ** 2
    gain, speed_gain, surprise = place_variance / total, covariance / total, boxes - place
    place += gain * surprise
    speed += speed_gain * surprise
    speed_variance -= speed_gain * covariance
    covariance *= 1 - gain
    place_variance *= 1 - gain
    return states


def rescale(states: Array, across: float, down: float) -> None:
    factors = np.array([across, down, across, down])
    states[:, :_PLACE_VARIANCE] *= factors
    states[:, _PLACE_VARIANCE:] *= factors**2


def follow_camera(states: Array, motion: Array) -> None:
    """`motion` is 2 × 3: a turn, a zoom and a shift from the last frame to this one."""
    states[:, :2, :2] = states[:, :2, :2] @ motion[:, :2].T
    states[:, PLACE, :2] += motion[:, 2]
    states[:, :2, 2:] *= np.hypot(*motion[0, :2])
