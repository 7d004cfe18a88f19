"""The keypoints of one image."""

from lookonce.results.arrays import TensorLike
from lookonce.results.part import ResultPart


class Keypoints(ResultPart):
    """The keypoints of one image's objects, in the order of its boxes.

    `data` is N × K × 3: x, y, and the probability that the keypoint is visible. It is N × K × 2 for a model that was
    trained without visibility. Coordinates are in the original image's pixels, from its top left corner.

    `data`, `xy` and `conf` are views, so assigning to them changes the result.

    Example:
        >>> result = YOLO("yolov8n-pose.pt")("people.jpg")[0]
        >>> noses = result.keypoints.xy[:, 0]
        >>> visible_noses = noses[result.keypoints.conf[:, 0] > 0.5]
    """

    @property
    def has_visible(self) -> bool:
        """Whether each keypoint has a probability of being visible."""
        return self.shape[2] == 3

    @property
    def xy(self) -> TensorLike:
        """N × K × 2: x and y in pixels."""
        return self.data[..., :2]

    @property
    def xyn(self) -> TensorLike:
        """N × K × 2: `xy`, divided by the image's width and height."""
        return self._normalized(self.xy)

    @property
    def conf(self) -> TensorLike | None:
        """N × K probabilities that the keypoints are visible, or None if the model gives none."""
        return self.data[..., 2] if self.has_visible else None
