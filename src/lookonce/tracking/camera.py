"""Camera motion compensation, from the sparse optical flow of the background."""

import cv2
import numpy as np

from lookonce.geometry.matrices import between_pixels, stretch
from lookonce.geometry.types import Array

_LONG_SIDE = 320
_CORNERS, _MIN_INLIERS = 80, 12
# A frame in which so few of the background's pixels change by so many grey levels is from a camera at rest.
_CHANGE, _STILL_SHARE = 10, 0.02


class CameraMotion:
    """Estimates how the camera has moved from each frame to the next."""

    def __init__(self) -> None:
        self._previous: tuple[Array, Array] | None = None  # a small grey image, and where its background is

    def since_last(self, frame: Array, boxes: Array) -> Array | None:
        """Return the 2 × 3 motion from the last frame to this one, in its pixels.

        What lies in `boxes` (N × 4: x1, y1, x2, y2) is not background. Returns None if the camera is at rest, or the
        background has too few corners to tell.
        """
        scale = min(_LONG_SIDE / max(frame.shape[:2]), 1)
        size = (max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1))
        grey = cv2.resize(frame, size)
        grey = cv2.blur(grey if grey.ndim == 2 else cv2.cvtColor(grey, cv2.COLOR_BGR2GRAY), (3, 3))
        background = np.full_like(grey, 255)
        for left, top, right, bottom in (boxes * scale + (-2, -2, 3, 3)).clip(0, _LONG_SIDE).astype(int).tolist():
            background[top:bottom, left:right] = 0
        previous = self._previous
        self._previous = grey, background
        if previous is None or previous[0].shape != grey.shape:
            return None
        earlier, earlier_background = previous
        background = background & earlier_background
        changed = (cv2.absdiff(earlier, grey) & background) > _CHANGE
        if np.count_nonzero(changed) <= _STILL_SHARE * grey.size:
            return None
        corners = cv2.goodFeaturesToTrack(earlier, _CORNERS, 0.01, 12, mask=background)
        if corners is None or len(corners) < _MIN_INLIERS:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(earlier, grey, corners, corners.copy(), winSize=(15, 15))
        if found.sum() < _MIN_INLIERS:
            return None
        motion, inliers = cv2.estimateAffinePartial2D(corners[found == 1], moved[found == 1], ransacReprojThreshold=1)
        if motion is None or inliers.sum() < max(_MIN_INLIERS, found.sum() / 2):
            return None
        to_small = between_pixels(stretch(size[0] / frame.shape[1], size[1] / frame.shape[0]))
        return (np.linalg.inv(to_small) @ np.vstack([motion, (0, 0, 1)]) @ to_small)[:2]
