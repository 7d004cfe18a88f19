"""A Kalman filter of constant velocity, over all tracks at once.

Centre x, centre y, width and height are independent, so each has a 2 × 2 covariance, kept as its three numbers.
Noise is in proportion to a box's size, and time is counted in frames of a thirtieth of a second.
"""

import numpy as np

from lookonce.geometry.types import Array

# The parts of a state, which is tracks × 5 × 4.
POSITION, VELOCITY, _POSITION_VARIANCE, _COVARIANCE, _VELOCITY_VARIANCE = range(5)
_SIZES = [2, 3, 2, 3]  # the side, width or height, that scales the noise of each coordinate
_POSITION_NOISE = 0.062
_VELOCITY_NOISE = 0.004
_MEASUREMENT_NOISE = 0.054
_INITIAL_VELOCITY_NOISE = 1 / 16
_LOW_SCORE_NOISE = 0.12  # the measurement noise that a score of 0 would add
_LOST_DAMPING = np.array([0.977, 0.977, 0.63, 0.63])  # of a lost track's velocity, in each frame


def initiate(boxes: Array) -> Array:
    """Return the states of new tracks, at rest at N × 4 boxes."""
    squared_sizes = boxes[:, _SIZES] ** 2
    states = np.zeros((len(boxes), 5, 4))
    states[:, POSITION] = boxes
    states[:, _POSITION_VARIANCE] = 4 * _MEASUREMENT_NOISE**2 * squared_sizes
    states[:, _VELOCITY_VARIANCE] = _INITIAL_VELOCITY_NOISE**2 * squared_sizes
    return states


def predict(states: Array, frames: float, lost: Array) -> None:
    """Advance states in place by a number of frames. The tracks flagged in `lost` slow down."""
    position, velocity, position_variance, covariance, velocity_variance = states.transpose(1, 0, 2)
    squared_sizes = position[:, _SIZES] ** 2 * frames
    velocity[lost] *= _LOST_DAMPING**frames
    position += frames * velocity
    np.maximum(position[:, 2:], 1e-3, out=position[:, 2:])
    position_variance += frames * (2 * covariance + frames * velocity_variance) + _POSITION_NOISE**2 * squared_sizes
    covariance += frames * velocity_variance
    velocity_variance += _VELOCITY_NOISE**2 * squared_sizes


def update(states: Array, boxes: Array, scores: Array) -> Array:
    """Correct states in place with N × 4 measured boxes, and return them. A higher score means less noise."""
    position, velocity, position_variance, covariance, velocity_variance = states.transpose(1, 0, 2)
    noise = (_MEASUREMENT_NOISE + _LOW_SCORE_NOISE * (1 - scores[:, None])) * position[:, _SIZES]
    innovation = boxes - position
    innovation_variance = position_variance + noise**2
    gain = position_variance / innovation_variance
    velocity_gain = covariance / innovation_variance
    position += gain * innovation
    velocity += velocity_gain * innovation
    velocity_variance -= velocity_gain * covariance
    covariance *= 1 - gain
    position_variance *= 1 - gain
    return states


def rescale(states: Array, scale_x: float, scale_y: float) -> None:
    """Convert states in place to a frame of another size."""
    factors = np.array([scale_x, scale_y, scale_x, scale_y])
    states[:, :_POSITION_VARIANCE] *= factors
    states[:, _POSITION_VARIANCE:] *= factors**2


def follow_camera(states: Array, motion: Array) -> None:
    """Move states in place by a 2 × 3 rotation, zoom and shift, from the last frame to this one."""
    states[:, :2, :2] = states[:, :2, :2] @ motion[:, :2].T
    states[:, POSITION, :2] += motion[:, 2]
    states[:, :2, 2:] *= np.hypot(*motion[0, :2])
