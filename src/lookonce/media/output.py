"""Writing images to files, and showing them in a window."""

import os
import sys
from itertools import count
from pathlib import Path

import cv2

from lookonce.errors import LookonceError, UsageError
from lookonce.geometry.types import Array
from lookonce.support.console import notice
from lookonce.support.files import write_whole, writing


def write_image(path: Path, pixels: Array) -> None:
    """Write BGR pixels, whole or not at all, in the format that the suffix names."""
    if not cv2.haveImageWriter(f"image{path.suffix}"):
        raise UsageError(f"Cannot save {path}: give it a suffix such as .jpg or .png.")
    encoded, data = cv2.imencode(path.suffix, pixels)
    if not encoded:
        raise LookonceError(f"Cannot save {path}: the image does not fit that format. Use .png.")
    write_whole(path, data.tobytes(), sync=False)


def mark_partial(path: Path) -> Path:
    """Rename a file that could not be finished to `NAME.partial`, so that it does not pass for whole."""
    names = (Path(f"{path}.partial{repeat if repeat > 1 else ''}") for repeat in count(1))
    partial = next(name for name in names if not name.exists())
    try:
        path.rename(partial)
        notice(f"{path} could not be finished. What was written is in {partial.name}.")
    except FileNotFoundError:
        pass
    except OSError:  # some file systems need space even to rename
        with writing(path):
            path.unlink()
        notice(f"{path} could not be finished, and is removed.")
    return partial


def show_image(pixels: Array, title: str, milliseconds: int) -> None:
    """Show BGR pixels in a window, or in a notebook's cell. With 0 milliseconds, wait for a key."""
    if "ipykernel" in sys.modules:
        from PIL import Image

        sys.modules["IPython.display"].display(Image.fromarray(pixels[..., ::-1]))
        return
    if not cv2.currentUIFramework():
        raise LookonceError(
            "A window needs OpenCV's build with a GUI. Swap to it with `pip uninstall -y opencv-python-headless "
            "&& pip install --force-reinstall opencv-python`, or save the image instead."
        )
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise LookonceError("There is no display to show a window on. Save the image instead.")
    cv2.imshow(title, pixels)
    cv2.waitKey(milliseconds)
