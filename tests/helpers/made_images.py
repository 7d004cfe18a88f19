"""A small test image, and ways to encode and compare it."""

import io

import numpy as np

ROWS, COLUMNS = np.mgrid[:48, :64]

RGB = np.dstack([ROWS * 5, COLUMNS * 4, 255 - ROWS - 2 * COLUMNS]).astype(np.uint8)

GREY = RGB[..., 2]


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def difference(first, second):
    assert first.shape[:2] == second.shape[:2]
    return np.abs(first.astype(int) - (second[..., None] if second.ndim == 2 else second)).mean()


def seen(model, source):
    """The BGR pixels that prediction takes from a source."""
    return model(source, verbose=False)[0].orig_img
