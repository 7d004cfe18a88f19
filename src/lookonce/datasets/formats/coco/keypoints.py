"""Reading a COCO file's keypoint scheme: the count, the left-right pairs that the names imply, and the skeleton."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lookonce.datasets.parsing.values import MALFORMED, finite_numbers
from lookonce.geometry.keypoints import KeypointScheme

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def keypoint_scheme(contents: list[dict[str, Any]]) -> KeypointScheme | None:
    """Return the scheme of all the files, or None if they have no keypoints. The longest list gives the count."""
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
        skeleton = tuple((int(first) - 1, int(second) - 1) for first, second in categories[0]["skeleton"])
        scheme = replace(scheme, skeleton=skeleton or None)
    with suppress(*MALFORMED):
        scheme = replace(scheme, stated_sigmas=tuple(finite_numbers(categories[0]["sigmas"])))
    return scheme
