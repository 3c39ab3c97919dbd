"""The values of one picture, from the decoder that keeps most of them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from toolkit.errors import DataError
from toolkit.loader.media.checks import MAX_IMAGE_PIXELS, cause
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.tones import HLG, PQ, tone_mapped

# EXIF orientation: (transpose, then the step along y, and along x).
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# After these warnings of libjpeg's, other decoders paint the rest grey.
_JPEG_DATA_LOST = re.compile("premature end of data segment|bad Huffman code|bad arithmetic code|instead of RST")
_DEEP_COLOUR = re.compile(
    rb"\x89PNG.{20}\x10[\2\4\6]|P6(\s+(#[^\n]*\n\s*)*\d+){2}\s+\d{4}|\0\0\0\x0cjP  .{,200}?ihdr.{9}[\3\4][\x08-\x0f]",
    re.DOTALL,
)


@contextmanager
def decoding(path: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except UnidentifiedImageError:
        raise DataError(f"{path}: not an image in a known format, or its header is damaged.") from None
    except Image.DecompressionBombError:
        limit = f"{MAX_IMAGE_PIXELS:,} pixels a frame"
        raise DataError(f"{path}: the image is over the limit of {limit}. Scale it down.") from None
    except Exception as error:  # On a damaged file, the decoders raise errors of every kind.
        raise DataError(f"{path}: the image cannot be read ({cause(error)}).") from error


def jpeg_values(path: str, data: bytes, image: Image.Image, shrink: float) -> np.ndarray | None:
    """Pillow's pixels, sooner, at down to an eighth of the size, and checked for gaps. None leaves it to Pillow."""
    factor = next(factor for factor in (8, 4, 2, 1) if factor <= max(shrink, 1))
    width, height = (math.ceil(side / factor) for side in image.size) if factor > 1 else (0, 0)
    try:
        space = "CMYK" if image.mode == "CMYK" else "RGB"
        values: np.ndarray = simplejpeg.decode_jpeg(data, space, min_height=height, min_width=width, strict=True)
    except ValueError as error:
        if _JPEG_DATA_LOST.search(str(error)):
            raise DataError(f"{path}: part of the image is missing ({error}). Copy or download it again.") from None
        if "extraneous bytes" in str(error):
            say_once(path, "it holds stray bytes, which are skipped. Some cameras write them, but so does damage")
        return None
    return values if space == "RGB" else None


def is_deep_colour(data: bytes) -> bool:
    """Whether it is a PNG, PPM or JPEG 2000 of which Pillow would keep only the upper 8 bits."""
    return _DEEP_COLOUR.match(data) is not None


def from_opencv(values: np.ndarray) -> np.ndarray:
    return values[..., None] if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]


def pillow_values(path: str, image: Image.Image) -> np.ndarray:
    """`[H, W, C]`: deep grey as it is, and anything else as 8-bit RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)[..., None]
    mode = "RGBA" if image.has_transparency_data else "RGB"
    values = np.asarray(image if image.mode == mode else image.convert(mode))
    tags = image.info.get("nclx_profile", {})  # Only HEIF has them.
    if (transfer := tags.get("transfer_characteristics")) in (PQ, HLG):
        return tone_mapped(path, values[..., :3] * np.uint16(257), transfer, tags["color_primaries"])
    return values


def orientation_of(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and would decode a whole PNG in search of a tag that is not in its header.
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1  # Broken metadata does not spoil the picture.


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    if orientation not in _UPRIGHT:
        return values
    transpose, step_y, step_x = _UPRIGHT[orientation]
    return np.ascontiguousarray((values.transpose(1, 0, 2) if transpose else values)[::step_y, ::step_x])
