import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from made_images import GREY, RGB, difference, encoded
from PIL import Image

from lookonce import LookonceError
from lookonce.media.images import from_pillow, is_image_name, read_header, read_image

pillow_heif.register_heif_opener()


def deep(pixels, factor, suffix):
    return cv2.imencode(suffix, pixels.astype(np.uint16) * factor)[1].tobytes()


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
def test_every_form_decodes_to_the_image(form):
    content, expected, tolerance = FORMS[form]
    pixels, shape = read_image(content)
    assert (pixels.dtype, pixels.shape, shape) == (np.uint8, (48, 64, 3), read_header(content).shape)
    assert difference(pixels[..., ::-1], expected) <= tolerance


# What a camera stores, for each EXIF orientation, of an upright image.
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


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}, {"keep_rgb": True}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_has_the_pixels_that_pillow_gives(options, mode):
    Path("photo.jpg").write_bytes(encoded(PHOTO.convert(mode), "JPEG", **options))
    np.testing.assert_array_equal(read_image("photo.jpg")[0], from_pillow(Image.open("photo.jpg")))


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
def test_broken_image_is_an_error_and_never_a_grey_image(content):
    with pytest.raises(LookonceError, match=r"photo\.jpg: .*Replace or remove"):
        read_image(content, name="photo.jpg")


def test_real_files(shared):
    folder = shared / "image-formats"
    files = [path for path in folder.rglob("*") if is_image_name(path.name)]
    assert len(files) == 215
    images = {path.name: read_image(path)[0] for path in files}
    assert all(read_header(path).shape == images[path.name].shape[:2] for path in files)
    twins = [(f"{kind}_{number}.jpg", f"{kind}_1.jpg", 4) for kind in ("Landscape", "Portrait") for number in range(9)]
    twins += [
        (f"hopper{end}", "hopper.png", 8)
        for end in (".jpg", ".bmp", ".gif", ".tif", ".webp", ".avif", "_orientation_6.webp")
    ]
    twins += [("hopper.pfm", "hopper_gray.jpg", 8), ("tiff_16bit_RGB.tiff", "tiff_16bit_RGB_target.png", 0)]
    twins += [("16bit.MM.cropped.tif", "16bit.cropped.tif", 0), ("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg", 12)]
    twins += [(name, name.replace("basi", "basn"), 0) for name in images if name.startswith("basi")]
    for name, twin, tolerance in twins:
        assert difference(images[name], images[twin]) <= tolerance, name
    assert images["arrow.heic"].shape[0] > images["arrow.heic"].shape[1]


@pytest.mark.parametrize("comment_bytes", [0, 7900, 8100, 60_000])
@pytest.mark.parametrize("orientation", [None, 6])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpegs_header_gives_its_decoded_size_wherever_its_exif_lies(mode, orientation, comment_bytes):
    Image.new(mode, (40, 24)).save("a.jpg")
    (exif := Image.Exif())[274] = orientation or 1
    segments = [(b"\xff\xfe", bytes(comment_bytes))] + [(b"\xff\xe1", exif.tobytes())] * bool(orientation)
    inserted = b"".join(marker + (len(body) + 2).to_bytes(2) + body for marker, body in segments)
    before, marker, after = Path("a.jpg").read_bytes().partition(b"\xff\xda")  # the start of the pixels
    Path("a.jpg").write_bytes(before + inserted + marker + after)
    assert read_header("a.jpg").shape == read_image("a.jpg")[1] == ((40, 24) if orientation else (24, 40))
