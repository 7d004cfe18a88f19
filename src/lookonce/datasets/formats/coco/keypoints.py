"""What a COCO file says of its keypoints: their names, from which a mirror's order follows, and a skeleton."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lookonce.datasets.parsing.named_labels import MALFORMED, finite_numbers
from lookonce.geometry.keypoints import KeypointScheme

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def keypoint_scheme(contents: list[dict[str, Any]]) -> KeypointScheme | None:
    """Categories with fewer points than others are filled up with unlabelled ones."""
    categories = [category for content in contents for category in content["categories"] if category.get("keypoints")]
    values = [row.get("keypoints") for content in contents for row in content.get("annotations", [])]
    count = max((len(row) // 3 for row in values if isinstance(row, list)), default=0)
    if not 0 < count <= 10_000:
        return None
    scheme = KeypointScheme(count, 3)
    if not categories or any(category["keypoints"] != categories[0]["keypoints"] for category in categories):
        return scheme
    # Each of these is optional, and tools fill them with whatever suits them.
    with suppress(*MALFORMED):
        names = [name.casefold() for name in categories[0]["keypoints"]]
        mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in names]
        scheme = replace(scheme, flip_index=tuple(map(names.index, mirrored)) if mirrored != names else None)
    with suppress(*MALFORMED):
        scheme = replace(scheme, skeleton=tuple((int(a) - 1, int(b) - 1) for a, b in categories[0]["skeleton"]) or None)
    with suppress(*MALFORMED):
        scheme = replace(scheme, stated_sigmas=tuple(finite_numbers(categories[0]["sigmas"])))
    return scheme
