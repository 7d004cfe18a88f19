"""Names for arrays and shapes. Images are height × width × 3 bytes, BGR unless a function says otherwise."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, int]  # height, width
