import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, TiffImagePlugin

from lookonce import LookonceError
from lookonce.media.images import from_array, from_pillow, is_image_name, read_header, read_image

ROWS, COLUMNS = np.mgrid[:48, :64]
RGB = np.dstack([ROWS * 5, COLUMNS * 4, 255 - ROWS - 2 * COLUMNS]).astype(np.uint8)
GREY = RGB[..., 2]
pillow_heif.register_heif_opener()


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def deep(pixels, factor, suffix):
    return cv2.imencode(suffix, pixels.astype(np.uint16) * factor)[1].tobytes()


def difference(first, second):
    assert first.shape[:2] == second.shape[:2]
    return np.abs(first.astype(int) - (second[..., None] if second.ndim == 2 else second)).mean()


PHOTO = Image.fromarray(RGB)
FORMS = {
    **{kind: (encoded(PHOTO, kind), RGB, 0) for kind in ("PNG", "BMP", "TIFF")},
    **{kind: (encoded(PHOTO, kind, quality=95), RGB, 5) for kind in ("JPEG", "WEBP", "GIF", "AVIF", "HEIF")},
    "MPO": (encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO.rotate(180)]), RGB, 5),
    "bytes after the end": (encoded(PHOTO, "JPEG") + b"ftypmp4" * 99, RGB, 5),
    "CMYK": (encoded(PHOTO.convert("CMYK"), "JPEG"), RGB, 5),
    "palette": (encoded(PHOTO.quantize(), "PNG"), RGB, 5),
    "alpha": (encoded(PHOTO.convert("RGBA"), "PNG"), RGB, 0),
    "unused alpha": (encoded(Image.fromarray(np.dstack([RGB, 0 * GREY])), "PNG"), RGB, 0),
    "black on transparent": (encoded(Image.fromarray(np.dstack([0 * RGB, GREY])), "PNG"), 255 - GREY, 0),
    "12 bits with alpha": (deep(np.dstack([RGB[..., ::-1], 0 * GREY + 255]), 16, ".png"), RGB, 0),
    "grey": (encoded(Image.fromarray(GREY), "PNG"), GREY, 0),
    **{
        f"{bits} bits {name} {suffix}": (
            deep(pixels[..., ::-1] if pixels.ndim == 3 else pixels, factor, suffix),
            pixels,
            0,
        )
        for bits, factor in ((16, 257), (12, 16))
        for name, pixels in (("grey", GREY), ("colour", RGB))
        for suffix in (".png", ".tif")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_decodes_to_the_picture(form):
    content, expected, tolerance = FORMS[form]
    pixels, shape = read_image(content)
    assert (pixels.dtype, pixels.shape, shape) == (np.uint8, (48, 64, 3), read_header(content).shape)
    assert difference(pixels[..., ::-1], expected) <= tolerance


# What a camera stores, for each EXIF orientation, of an upright picture.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: np.rot90(RGB),
    7: RGB.swapaxes(0, 1)[::-1, ::-1],
    8: np.rot90(RGB, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientation(kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    Path("photo").write_bytes(encoded(Image.fromarray(STORED[orientation]), kind, exif=exif))
    assert read_header("photo").shape == (48, 64)
    assert difference(read_image("photo")[0][..., ::-1], RGB) < 5
    assert difference(from_pillow(Image.open("photo"))[..., ::-1], RGB) < 5
    assert difference(read_image("photo", upright=False)[0][..., ::-1], STORED[orientation]) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_large_image_decodes_as_a_small_one_does(monkeypatch, kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    content = encoded(PHOTO.resize((64, 300)), kind, exif=exif)
    expected = {upright: read_image(content, upright=upright)[0] for upright in (True, False)}
    monkeypatch.setattr("lookonce.media.images._LARGE_PIXELS", 0)
    for upright, pixels in expected.items():
        np.testing.assert_array_equal(read_image(content, upright=upright)[0], pixels)


def png_claiming(width, height):
    content = bytearray(encoded(PHOTO, "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def test_pixel_limit_lies_above_the_largest_phones():
    limit = Image.MAX_IMAGE_PIXELS
    assert read_header(png_claiming(16320, 12240)).shape == (12240, 16320)
    assert limit == Image.MAX_IMAGE_PIXELS
    for side in (25_000, 100_000):
        with pytest.raises(LookonceError, match="limit of 500,000,000 pixels"):
            read_image(png_claiming(side, side), name="bomb.png")


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>", encoded(PHOTO, "JPEG")[:-200], encoded(PHOTO, "PNG")[:-60], encoded(PHOTO, "EPS")],
    ids=len,
)
def test_broken_image_is_an_error_and_never_a_grey_picture(content):
    with pytest.raises(LookonceError, match=r"photo\.jpg: .*Replace or remove"):
        read_image(content, name="photo.jpg")


def test_real_files(shared):
    folder = shared / "image-formats"
    files = [path for path in folder.rglob("*") if is_image_name(path.name)]
    assert len(files) == 215
    pictures = {path.name: read_image(path)[0] for path in files}
    assert all(read_header(path).shape == pictures[path.name].shape[:2] for path in files)
    twins = [(f"{kind}_{number}.jpg", f"{kind}_1.jpg", 4) for kind in ("Landscape", "Portrait") for number in range(9)]
    twins += [
        (f"hopper{end}", "hopper.png", 8)
        for end in (".jpg", ".bmp", ".gif", ".tif", ".webp", ".avif", "_orientation_6.webp")
    ]
    twins += [("hopper.pfm", "hopper_gray.jpg", 8), ("tiff_16bit_RGB.tiff", "tiff_16bit_RGB_target.png", 0)]
    twins += [("16bit.MM.cropped.tif", "16bit.cropped.tif", 0), ("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg", 12)]
    twins += [(name, name.replace("basi", "basn"), 0) for name in pictures if name.startswith("basi")]
    for name, twin, tolerance in twins:
        assert difference(pictures[name], pictures[twin]) <= tolerance, name
    assert pictures["arrow.heic"].shape[0] > pictures["arrow.heic"].shape[1]


def seen(model, source):
    """The BGR pixels that prediction takes from a source."""
    return model(source, verbose=False)[0].orig_img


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


@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64])
def test_hot_pixels_leave_the_scale(tiny, picture, factor):
    values, expected = picture.astype(np.uint16) * factor, picture.copy()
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


def test_similar_deep_pictures_get_similar_scales(tiny):
    ramp = np.linspace(0, 1, 48 * 64).reshape(48, 64)
    darker, brighter = (seen(tiny, (ramp * top).astype(np.uint16)) for top in (4090, 4130))
    assert difference(darker, brighter) < 3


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
