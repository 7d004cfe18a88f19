"""Reading a COCO file's keypoint scheme: the count, the left-right pairs that the names imply, and the skeleton."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from lookonce.datasets.keypoint_names import mirror_of
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers
from lookonce.geometry.keypoints import KeypointScheme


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
        scheme = replace(scheme, flip_index=mirror_of(categories[0]["keypoints"]))
    with suppress(*MALFORMED):
        skeleton = tuple((int(first) - 1, int(second) - 1) for first, second in categories[0]["skeleton"])
        scheme = replace(scheme, skeleton=skeleton or None)
    with suppress(*MALFORMED):
        scheme = replace(scheme, stated_sigmas=tuple(finite_numbers(categories[0]["sigmas"])))
    return scheme
