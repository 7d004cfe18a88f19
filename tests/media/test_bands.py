from pathlib import Path

import numpy as np
import pytest
from made_images import GREY, RGB, difference, encoded, seen
from PIL import Image, TiffImagePlugin

from lookonce import LookonceError
from lookonce.media.images import read_header, read_image


def tiff(bands, photometric, extra_samples=(), planar=False):
    """An uncompressed TIFF of a height × width × N array. Pillow cannot write most of these."""
    height, width, count = bands.shape
    strips = [band.tobytes() for band in bands.transpose(2, 0, 1)] if planar else [bands.tobytes()]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: width, 257: height, 258: (8 * bands.itemsize,) * count, 259: 1, 262: photometric, 277: count})
    tags.update({278: height, 279: tuple(map(len, strips)), 284: 1 + planar})
    tags.update({338: extra_samples} if extra_samples else {})
    tags[273] = tuple(index * len(strips[0]) for index in range(len(strips)))  # from the end of the tags
    return b"II*\0\x08\0\0\0" + tags.tobytes(8) + b"".join(strips)


@pytest.mark.parametrize("extra_samples", [(), (0,)])
@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(16)])
def test_undeclared_fourth_band_is_not_alpha(tiny, capsys, tmp_path, extra_samples, factor):
    bands = np.dstack([RGB, GREY // 2]) * factor
    (file := tmp_path / "rgb_nir.tif").write_bytes(tiff(bands, 2, extra_samples))
    with Image.open(file) as opened:
        for source in (file, opened, bands[..., [2, 1, 0, 3]]):
            np.testing.assert_array_equal(seen(tiny, source)[..., ::-1], RGB)
    assert capsys.readouterr().err.count(f"{tmp_path}: of 4 bands, only the colours are read") == 1


def test_declared_alpha_is_applied():
    assert difference(read_image(tiff(np.dstack([0 * RGB, GREY]), 2, (2,)))[0], 255 - GREY) == 0


@pytest.mark.parametrize("count", [2, 3, 4, 13])
@pytest.mark.parametrize("layout", ["interleaved", "planar", "pages"])
def test_bands_that_are_not_colours_are_refused_by_number(count, layout):
    if layout == "pages":
        page = Image.fromarray(GREY)
        content = encoded(page, "TIFF", save_all=True, append_images=[page] * (count - 1))
    else:
        content = tiff(np.dstack([GREY] * count), 1, (0,) * (count - 1), layout == "planar")
    Path("bands.tif").write_bytes(content)
    for read in (read_header, read_image):
        with pytest.raises(LookonceError, match=rf"bands\.tif: the image has {count} bands"):
            read("bands.tif")


def test_preview_page_is_not_a_band():
    page = Image.fromarray(GREY)
    assert difference(read_image(encoded(page, "TIFF", save_all=True, append_images=[page.reduce(2)]))[0], GREY) == 0
