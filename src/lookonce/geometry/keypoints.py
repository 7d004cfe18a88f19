"""What a dataset says of its keypoints."""

from dataclasses import dataclass
from itertools import pairwise

Skeleton = tuple[tuple[int, int], ...]  # the pairs of keypoints that a line joins, counted from 0

# Of COCO's person: nose, eyes, ears, shoulders, elbows, wrists, hips, knees and ankles, left before right.
_PERSON_SIGMAS = tuple(
    thousandths / 1000 for thousandths in (26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89)
)
_PERSON_LIMBS = ((3, 1, 0, 2, 4, 6, 8, 10), (3, 5, 7, 9), (1, 2), (5, 6), (5, 11, 13, 15), (6, 12, 14, 16), (11, 12))
PERSON_SKELETON: Skeleton = tuple(pair for limb in _PERSON_LIMBS for pair in pairwise(limb))
PERSON_POINTS = 17


@dataclass(frozen=True)
class KeypointScheme:
    """The number of an object's keypoints, and how they are mirrored, scored and joined."""

    count: int
    dimensions: int  # 3 where a point has a visibility
    flip_index: tuple[int, ...] | None = None  # which keypoint each becomes in a mirror
    stated_sigmas: tuple[float, ...] | None = None
    skeleton: Skeleton | None = None

    def __post_init__(self) -> None:
        """Raise ValueError for an invalid scheme, naming the key of data.yaml."""
        points = range(self.count)
        if self.dimensions not in (2, 3) or not 0 < self.count <= 10_000:
            raise ValueError("kpt_shape is not valid: write [keypoints, 2] or [keypoints, 3]")
        if self.flip_index is not None and sorted(self.flip_index) != list(points):
            raise ValueError(f"flip_idx must hold each keypoint's number, 0 to {self.count - 1}, once")
        if len(self.sigmas) != self.count or not all(0 < sigma < 100 for sigma in self.sigmas):
            raise ValueError(f"kpt_oks_sigmas must hold {self.count} positive numbers")
        if not all(len(pair) == 2 and set(pair) <= set(points) for pair in self.skeleton or ()):
            raise ValueError(f"skeleton must hold pairs of keypoints' numbers, 0 to {self.count - 1}")

    @property
    def sigmas(self) -> tuple[float, ...]:
        """The OKS sigmas: how far each keypoint may stray, as a share of the object's size."""
        if self.stated_sigmas:
            return self.stated_sigmas
        return _PERSON_SIGMAS if self.count == PERSON_POINTS else (1 / self.count,) * self.count
