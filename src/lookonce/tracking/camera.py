"""How the camera has moved between frames, from the background's corners."""

import cv2
import numpy as np

from lookonce.geometry.matrices import between_pixels, stretch
from lookonce.geometry.types import Array

_LONG_SIDE = 320
_CORNERS, _FEWEST_AGREEING = 80, 12
# A frame in which so few of the background's pixels change by so many grey levels is from a camera at rest.
_CHANGE, _STILL_SHARE = 10, 0.02


class CameraMotion:
    def __init__(self) -> None:
        self._previous: tuple[Array, Array] | None = None  # a small grey picture, and where its background is

    def since_last(self, frame: Array, boxes: Array) -> Array | None:
        """2 × 3, in the frame's pixels. None where the camera is at rest, or the background tells too little."""
        scale = min(_LONG_SIDE / max(frame.shape[:2]), 1)
        size = (max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1))
        grey = cv2.resize(frame, size)
        grey = cv2.blur(grey if grey.ndim == 2 else cv2.cvtColor(grey, cv2.COLOR_BGR2GRAY), (3, 3))
        background = np.full_like(grey, 255)
        for left, top, right, bottom in (boxes * scale + (-2, -2, 3, 3)).clip(0, _LONG_SIDE).astype(int).tolist():
            background[top:bottom, left:right] = 0
        previous, self._previous = self._previous, (grey, background)
        if previous is None or previous[0].shape != grey.shape:
            return None
        earlier, background = previous[0], previous[1] & background
        if np.count_nonzero(cv2.absdiff(earlier, grey) & background > _CHANGE) <= _STILL_SHARE * grey.size:
            return None
        corners = cv2.goodFeaturesToTrack(earlier, _CORNERS, 0.01, 12, mask=background)
        if corners is None or len(corners) < _FEWEST_AGREEING:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(earlier, grey, corners, corners.copy(), winSize=(15, 15))
        if found.sum() < _FEWEST_AGREEING:
            return None
        motion, agreeing = cv2.estimateAffinePartial2D(corners[found == 1], moved[found == 1], ransacReprojThreshold=1)
        if motion is None or agreeing.sum() < max(_FEWEST_AGREEING, found.sum() / 2):
            return None
        to_small = between_pixels(stretch(size[0] / frame.shape[1], size[1] / frame.shape[0]))
        return (np.linalg.inv(to_small) @ np.vstack([motion, (0, 0, 1)]) @ to_small)[:2]
