import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from made_images import GREY, RGB, difference, seen
from PIL import Image

from lookonce.media.images import from_array, read_image


def in_every_form(pixels):
    """A BGR or grey array, its files, and those opened as PIL images."""
    files = [f"deep{suffix}" for suffix in (".png", ".tif", ".ppm" if pixels.ndim == 3 else ".pgm")]
    assert all(cv2.imwrite(file, pixels) for file in files)
    return [pixels, *files, *(Image.open(io.BytesIO(Path(file).read_bytes())) for file in files)]


@pytest.mark.parametrize(("white", "overshoot"), [(1, 1.02), (1, 1.2), (255, 255.5), (255, 280)])
def test_float_overshoot_leaves_the_scale(tiny, white, overshoot):
    values, expected = (GREY / 255 * white).astype(np.float32), GREY.copy()
    values[:3], expected[:3] = overshoot, 255
    values[9, 9], expected[9, 9] = -0.1 * white, 0
    Image.fromarray(values).save("float.tif")
    for source in (values, values.astype(np.float64), Image.fromarray(values), "float.tif"):
        assert difference(seen(tiny, source), expected) == 0


@pytest.mark.parametrize("image", [GREY, RGB], ids=["grey", "colour"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64])
def test_hot_pixels_leave_the_scale(tiny, image, factor):
    values, expected = image.astype(np.uint16) * factor, image.copy()
    values[5:7, 5:8], expected[5:7, 5:8] = 65535, 255
    for source in in_every_form(values):
        assert difference(seen(tiny, source), expected) == 0


@pytest.mark.parametrize("side", [3, 12])
def test_thermal_range_is_visible_alike_in_training_and_prediction(tiny, side):
    values = np.random.default_rng(0).integers(29315, 29415, (48, 64)).astype(np.uint16)
    values[20 : 20 + side, 20 : 20 + side] = 30915
    values[0, :2] = 0, 65535
    first, *others = (seen(tiny, source) for source in in_every_form(values))
    assert first[21, 21, 0] - np.median(first) > 100
    for pixels in (*others, read_image("deep.png")[0]):
        np.testing.assert_array_equal(pixels, first)


def test_similar_deep_images_get_similar_scales(tiny):
    ramp = np.linspace(0, 1, 48 * 64).reshape(48, 64)
    darker, brighter = (seen(tiny, (ramp * top).astype(np.uint16)) for top in (4090, 4130))
    assert difference(darker, brighter) < 3


@pytest.mark.parametrize(("dtype", "scale", "no_data"), [(np.uint16, 1, 0), (np.float32, 0.01, np.nan)])
@pytest.mark.parametrize("border", [2, 60])
def test_a_border_without_data_leaves_a_thermal_images_scale(dtype, scale, no_data, border):
    values = np.random.default_rng(0).integers(29315, 29415, (48, 64)) * scale
    values[20:30, 20:30] = 30915 * scale
    blended_edge = np.pad(values, 1, constant_values=15000 * scale)
    framed = np.pad(blended_edge, border, constant_values=no_data)
    plain, pixels = from_array(values.astype(dtype)), from_array(framed.astype(dtype))
    inside = slice(border + 1, -border - 1)
    assert difference(pixels[inside, inside], plain) < 1
    assert plain[25, 25, 0] - np.median(plain) > 50
    assert not pixels[:border].any()


def test_black_in_a_deep_image_without_a_narrow_range_is_data():
    for expected in (GREY, np.full_like(GREY, 255)):
        expected = np.pad(expected, 9)
        assert difference(from_array(expected.astype(np.uint16) * 257), expected) == 0
