"""The names of keypoints, for the formats that have them, and the mirror that they imply."""

import re
from collections.abc import Sequence

from lookonce.geometry.keypoints import KeypointScheme

_PAIRED_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
PERSON_NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRED_PARTS for side in ("left", "right")))
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def mirror_of(names: Sequence[str]) -> tuple[int, ...] | None:
    """Return which keypoint each becomes in a mirror, or None unless the names come in left and right pairs."""
    folded = [name.casefold() for name in names]
    mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in folded]
    if mirrored == folded or len(set(folded)) < len(folded) or set(mirrored) != set(folded):
        return None
    return tuple(map(folded.index, mirrored))


def names_for(scheme: KeypointScheme) -> tuple[str, ...]:
    """Name the keypoints so that `mirror_of` gives the scheme's mirror. Seventeen are taken for COCO's person."""
    if scheme.count == len(PERSON_NAMES) and scheme.flip_index in (None, mirror_of(PERSON_NAMES)):
        return PERSON_NAMES
    return tuple(
        f"point_{own}" if own == other else f"left_{own}" if own < other else f"right_{other}"
        for own, other in enumerate(scheme.flip_index or range(scheme.count))
    )
