"""The boxes of one image, upright or rotated, in each of the usual forms."""

from typing import ClassVar

from lookonce.geometry import rotated
from lookonce.geometry.boxes import to_centre_size, to_fractions
from lookonce.results.arrays import TensorLike, tensor_like
from lookonce.results.rows import Rows


class _Scored(Rows):
    """A row is the coordinates, a track's id if there is one, the score and the class. The best come first."""

    _COORDINATES: ClassVar[int]

    @property
    def conf(self) -> TensorLike:
        return self.data[:, -2]

    @property
    def cls(self) -> TensorLike:
        return self.data[:, -1]

    @property
    def is_track(self) -> bool:
        return self.shape[1] == self._COORDINATES + 3 and len(self) > 0

    @property
    def id(self) -> TensorLike | None:
        return self.data[:, -3] if self.is_track else None


class Boxes(_Scored):
    """The coordinates are x1, y1, x2, y2, in the original image's pixels."""

    _COORDINATES = 4

    @property
    def xyxy(self) -> TensorLike:
        return self.data[:, :4]

    @property
    def xywh(self) -> TensorLike:
        """Centre x, centre y, width and height."""
        return tensor_like(to_centre_size(self.xyxy))

    @property
    def xyxyn(self) -> TensorLike:
        """As `xyxy`, in fractions of the image."""
        return tensor_like(to_fractions(self.xyxy, self.orig_shape))

    @property
    def xywhn(self) -> TensorLike:
        """As `xywh`, in fractions of the image."""
        return tensor_like(to_fractions(self.xywh, self.orig_shape))


class OBB(_Scored):
    """The coordinates are centre x, centre y, width, height, and radians clockwise on screen."""

    _COORDINATES = 5

    @property
    def xywhr(self) -> TensorLike:
        return self.data[:, :5]

    @property
    def xyxyxyxy(self) -> TensorLike:
        """N × 4 × 2 corners."""
        return tensor_like(rotated.corners(self._rows))

    @property
    def xyxyxyxyn(self) -> TensorLike:
        return self._in_fractions(self.xyxyxyxy)

    @property
    def xyxy(self) -> TensorLike:
        """The upright box around each."""
        return tensor_like(rotated.upright_boxes(self._rows))
