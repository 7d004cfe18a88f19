"""Decoding image files into upright 8-bit BGR pixels. Files are only ever read."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from os import PathLike
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from lookonce.errors import UsageError
from lookonce.geometry.types import Array, Shape
from lookonce.media.bands import has_extra_bands, refuse_stacked_bands, refuse_unreadable_bands, report_unused_bands
from lookonce.media.depth import to_eight_bits
from lookonce.support.documents import DocumentError
from lookonce.support.threads import GlobalSetting

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .bmp .tif .tiff .gif .avif .heic .heif .jp2 .pfm .pgm .ppm".split()
)
MAX_PIXELS = 500_000_000
_LARGE_PIXELS, _STRIP_ROWS = 1_000_000, 128
_HEADER_BYTES = 8192
_EIGHT_BIT_JPEG = re.compile(rb"\xff\xd8.*?\xff[\xc0\xc2]\x00[\x0b\x11]\x08", re.DOTALL)  # its frame's header

# Pillow would refuse the photos of a 200-megapixel phone.
_PILLOW_LIMIT = GlobalSetting(lambda: Image.MAX_IMAGE_PIXELS, lambda limit: setattr(Image, "MAX_IMAGE_PIXELS", limit))
# Named, because among Pillow's other formats are some that start external programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ROTATIONS = {3: cv2.ROTATE_180, 6: cv2.ROTATE_90_CLOCKWISE, 8: cv2.ROTATE_90_COUNTERCLOCKWISE}
_INVERSES = {6: 8, 8: 6}  # the other orientations undo themselves
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16|'RGB', 65535")  # in the arguments of Pillow's decoders
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    OverflowError,
    MemoryError,
    struct.error,
    cv2.error,
)
_UNUSUAL = (OSError, ValueError, KeyError, MemoryError)  # on the short way: Pillow then reads it, or names the cause

_LEAST_TENSOR_VALUE = -0.25  # resizing overshoots by less
Source = str | PathLike[str] | bytes


class TooManyPixelsError(DocumentError):
    """An image's header states more pixels than may be decoded."""


@dataclass(frozen=True)
class Header:
    """What an image file says of its size."""

    shape: Shape  # upright
    turned: bool  # whether the stored pixels lie on their side


def is_image_name(name: str) -> bool:
    """Say whether a file name is an image's. Hidden files are not: macOS leaves a `._photo.jpg` beside each photo."""
    return not name.startswith(".") and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def read_header(path: Source) -> Header:
    """Read an image's size and orientation without decoding its pixels."""
    with suppress(*_UNUSUAL), _binary(path) as file:
        if shape := _plain_jpeg_shape(file.read(_HEADER_BYTES), MAX_PIXELS):
            return Header(shape, turned=False)
    with _opened(path, str(path)) as image:
        return _header(image)


def _binary(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb", buffering=_HEADER_BYTES)


def _plain_jpeg_shape(start: bytes, most_pixels: int) -> Shape | None:
    """Return the size of a grey or colour JPEG without EXIF, as most datasets hold, in a fifth of Pillow's time."""
    if not _EIGHT_BIT_JPEG.match(start) or b"Exif" in start:
        return None
    height, width, _, _ = simplejpeg.decode_jpeg_header(start)
    return (height, width) if 0 < height * width <= most_pixels else None


def read_image(
    source: Source, *, name: str = "", upright: bool = True, most_pixels: int = MAX_PIXELS
) -> tuple[Array, Shape]:
    """Decode a file or its bytes to BGR pixels, and return them with their height and width.

    An animation gives its first frame. Unless `upright`, the EXIF orientation is not applied.
    """
    with suppress(*_UNUSUAL), _binary(source) as file:
        if shape := _plain_jpeg_shape(start := file.read(_HEADER_BYTES), most_pixels):
            return simplejpeg.decode_jpeg(start + file.read(), "BGR", strict=True), shape
    name = name or ("The image" if isinstance(source, bytes) else str(source))
    with _opened(source, name, most_pixels) as image:
        orientation = _orientation(image)
        if (jpeg := _colour_jpeg(image)) is not None:
            pixels = _turned(jpeg, orientation if upright else 1)
            return pixels, pixels.shape[:2]
        is_turned_by_pillow = _decodes_upright(image) and orientation != 1
        if is_turned_by_pillow:
            orientation = 1 if upright else _INVERSES.get(orientation, orientation)
        elif not upright:
            orientation = 1
        decoded = _colours(image, name)
        is_plain = decoded is image and image.mode == "RGB" and not (image.has_transparency_data or is_turned_by_pillow)
        if is_plain and image.width * image.height > _LARGE_PIXELS:
            pixels = _turned(_decoded_in_place(image), orientation)
        else:
            decoded.load()
            pixels = _to_pixels(_transposed(decoded, orientation))
        return pixels, pixels.shape[:2]


def read_values(path: Source) -> Array:
    """Read a mask's height × width values: grey levels or a palette's indices, or colours as int32 0xRRGGBB."""
    with _opened(path, str(path)) as image:
        if image.mode in ("L", "P") or image.mode.startswith("I"):
            return np.array(image)
        if image.mode in ("1", "LA"):
            return np.array(image.convert("L"))
        colours = np.asarray(image.convert("RGBA"))
        return (colours[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)) * (colours[..., 3] > 0)


def _colour_jpeg(image: Image.Image) -> Array | None:
    """Decode a sound colour JPEG straight to BGR. The pixels are Pillow's, in half the time and without the GIL."""
    file = getattr(image, "fp", None)
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB" or file is None:
        return None
    file.seek(0)
    try:
        return simplejpeg.decode_jpeg(file.read(), "BGR", strict=True)
    except ValueError:  # Pillow tells a blemish from a broken file
        return None


def _turned(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    if orientation in _ROTATIONS:
        return cv2.rotate(pixels, _ROTATIONS[orientation])
    return pixels if orientation == 1 else np.array(_transposed(Image.fromarray(pixels), orientation))


def _decoded_in_place(image: Image.Image) -> Array:
    """Decode a large RGB image to BGR within one buffer.

    Pillow decodes into our array at four bytes a pixel, and strips are then packed towards its start. Copies would take
    four times the image's memory, and three times as long.
    """
    width, height = image.size
    values = np.empty(4 * width * height, np.uint8)
    image.im = Image.frombuffer("RGBX", image.size, values.data, "raw", "RGBX", 0, 1).im  # type: ignore[arg-type]
    image.load()
    pixels = values[: 3 * width * height].reshape(height, width, 3)
    for top in range(0, height, _STRIP_ROWS):
        strip = np.asarray(image.crop((0, top, width, min(top + _STRIP_ROWS, height))))
        cv2.cvtColor(strip, cv2.COLOR_RGB2BGR, pixels[top : top + _STRIP_ROWS])
    return pixels


def from_pillow(image: Image.Image) -> Array:
    """Convert a PIL image to upright BGR bytes, as its file would be read."""
    name = str(getattr(image, "filename", "") or "The PIL image")
    with _reporting(name):
        decoded = _colours(image, name)
        decoded.load()
        was_turned = decoded is not image and _decodes_upright(image)
        return _to_pixels(_transposed(decoded, 1 if was_turned else _orientation(image)))


def from_array(array: Array) -> Array:
    """Convert a grey or BGR array to BGR bytes. An array cannot declare alpha, so a fourth channel is left out."""
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or array.size == 0 or array.dtype.kind not in "uif":
        raise UsageError(
            f"An array of shape {array.shape} and type {array.dtype} is not an image. "
            "Give height × width × 3 bytes in BGR order, as cv2.imread returns them."
        )
    if channels == 4:
        if array[..., 3].min() != array[..., 3].max():
            report_unused_bands("The array", channels)
        array = array[..., :3]
    pixels = np.ascontiguousarray(to_eight_bits(array))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if channels == 1 else pixels


def from_tensor(tensor: Any) -> Array:
    """Convert a torch tensor of 3 × height × width RGB values, or of one grey channel, to BGR bytes."""
    if tensor.ndim != 3 or len(tensor) not in (1, 3):
        raise UsageError(
            f"A tensor of shape {tuple(tensor.shape)} is not an image. Give 3 × height × width, or a batch of those, "
            "in RGB from 0 to 1."
        )
    values = (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()
    if values.size and values.min() < _LEAST_TENSOR_VALUE:
        raise UsageError("The tensor has negative values, as after Normalize. Give RGB from 0 to 1, without that.")
    return from_array(values[::-1].transpose(1, 2, 0).copy())


def _colours(image: Image.Image, name: str) -> Image.Image:
    """Scale 16-bit colours to bytes, and drop the bands that are neither colours nor alpha."""
    tags = getattr(image, "tag_v2", {})
    has_extras = has_extra_bands(tags, name)
    decoded = _deep_colour(image) or image
    if not has_extras:
        return decoded
    report_unused_bands(name, tags[ExifTags.Base.SamplesPerPixel])
    has_alpha = any(tags.get(ExifTags.Base.ExtraSamples, ())[:1])
    return decoded if has_alpha else decoded.convert("RGB")


def _to_pixels(image: Image.Image) -> Array:
    """Convert an image of any mode to BGR bytes. What is transparent becomes white."""
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getbbox():  # an alpha that hides everything is an unused channel
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


@contextmanager
def _opened(source: Source, name: str, most_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Open an image, and refuse one that is too large or has bands that cannot be read."""
    with (
        _reporting(name, most_pixels),
        _PILLOW_LIMIT.borrowed(MAX_PIXELS),
        _binary(source) as file,
    ):
        refuse_unreadable_bands(file, name)
        try:
            image = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            if not _heif_registered():
                raise
            image = Image.open(file, formats=["HEIF"])
        with image:
            if image.width * image.height > most_pixels:
                raise Image.DecompressionBombError
            refuse_stacked_bands(image, name)
            yield image


@contextmanager
def _reporting(name: str, most_pixels: int = MAX_PIXELS) -> Iterator[None]:
    """Turn the decoders' errors into a DocumentError that names the file."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        cause = f"the image has more than the limit of {most_pixels:,} pixels"
        raise TooManyPixelsError(name, cause, "Cut it into tiles, or scale it down.") from error
    except UnidentifiedImageError as error:
        if name.lower().endswith((".heic", ".heif")) and not _heif_registered():
            raise DocumentError(name, "HEIC images need a decoder", "Install lookonce's 'heic' extra.") from error
        raise DocumentError(name, "this is not an image that can be read", "Replace or remove the file.") from error
    except _DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or str(error).partition(" (")[0].strip() or type(error).__name__
        raise DocumentError(name, f"the image cannot be read ({reason})", "Replace or remove the file.") from error


@cache
def _heif_registered() -> bool:
    """Register the HEIF decoder with Pillow if it is installed, and say whether it is."""
    if find_spec("pillow_heif") is None:
        return False
    import pillow_heif

    pillow_heif.register_heif_opener()
    return True


def _decodes_upright(image: Image.Image) -> bool:
    """Say whether Pillow applies the EXIF orientation itself. It does so only for a TIFF."""
    return image.format == "TIFF"


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, from 1 (upright) to 8."""
    if image.format != "TIFF" and "exif" not in image.info:  # asking a PNG would decode all of it
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # broken metadata does not spoil the pixels
        return 1
    return orientation if orientation in _TRANSPOSES else 1


def _header(image: Image.Image) -> Header:
    turned = _orientation(image) >= 5
    width, height = image.size
    if turned and not _decodes_upright(image):
        width, height = height, width
    return Header((height, width), turned)


def _transposed(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def _deep_colour(image: Image.Image) -> Image.Image | None:
    """Decode 16-bit colour with OpenCV. Pillow keeps the high byte, which leaves a 12-bit image nearly black."""
    is_deep = any(_DEEP_COLOUR.search(str(tile.args)) for tile in getattr(image, "tile", []))
    file = getattr(image, "fp", None)
    if not is_deep or file is None or image.tell() > 0:
        return None
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.ndim != 3:
        return None
    decoded = Image.fromarray(to_eight_bits(pixels[..., 2::-1]))
    if pixels.shape[2] == 4:
        alpha = pixels[..., 3]
        decoded.putalpha(Image.fromarray(cv2.convertScaleAbs(alpha, alpha=255 / max(int(alpha.max()), 1))))
    return decoded
