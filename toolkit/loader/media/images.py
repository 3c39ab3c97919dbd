"""Decodes an image of any common kind to upright 8-bit RGB."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from toolkit.errors import DataError
from toolkit.loader.media.checks import MAX_IMAGE_PIXELS, cause, check_file, check_pixels

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_STILL_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM|II\*\0|MM\0\*|P[1-6]\s|....ftypavif", re.DOTALL)
_JPEG_END = b"\xff\xd9"
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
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
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, OverflowError, struct.error)

# MAX_IMAGE_PIXELS takes the place of Pillow's own warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class EncodedImage:
    """An image whose header has been read. Its content, not its name, tells the format."""

    def __init__(self, path: str, data: bytes | None = None) -> None:
        self.path = path
        with self._decoding():
            self._data = _read(path) if data is None else data
            Image.preinit()
            self._image = Image.open(io.BytesIO(self._data), formats=_known_formats(self._data))
            check_pixels(path, self._image.size, MAX_IMAGE_PIXELS)
            self._turn = _UPRIGHT.get(_orientation(self._image))
        width, height = self._image.size
        self.size = (height, width) if self._turn and self._turn[0] else (width, height)

    def __len__(self) -> int:
        with self._decoding():
            return 1 if self._image.format == "MPO" else getattr(self._image, "n_frames", 1)

    def decode(self, shrink: float = 1.0) -> np.ndarray:
        """[height, width, 3]. A JPEG comes at a half, a quarter or an eighth of its size, if `shrink` allows."""
        with self._decoding():
            pixels = self._decode_plain_jpeg(shrink)
            if pixels is None:
                pixels = _to_rgb(self._image)
        if self._turn is None:
            return pixels
        transpose, step_y, step_x = self._turn
        return np.ascontiguousarray((pixels.transpose(1, 0, 2) if transpose else pixels)[::step_y, ::step_x])

    def _decode_plain_jpeg(self, shrink: float) -> np.ndarray | None:
        """OpenCV gives Pillow's pixels sooner, but would pass over a missing end, and it converts CMYK otherwise."""
        if self._image.format != "JPEG" or self._image.mode == "CMYK" or not self._data.endswith(_JPEG_END):
            return None
        reduction = next((flag for factor, flag in _JPEG_REDUCTIONS.items() if factor <= shrink), 0)
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduction
        return cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnidentifiedImageError:
            raise DataError(f"{self.path}: not an image in a known format ({', '.join(_FORMATS)}).") from None
        except Image.DecompressionBombError:
            limit = f"{MAX_IMAGE_PIXELS:,} pixels a frame"
            raise DataError(f"{self.path}: the image is over the limit of {limit}. Scale it down.") from None
        except (*_DECODER_ERRORS, cv2.error) as error:
            raise DataError(f"{self.path}: the image cannot be read ({cause(error)}).") from error


def is_still_image(path: str) -> bool:
    """Whether the file starts as an image does. A GIF does not count, since it may move."""
    check_file(path)
    try:
        with open(path, "rb") as file:
            return _STILL_IMAGE.match(file.read(16)) is not None
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({cause(error)}).") from error


def _read(path: str) -> bytes:
    check_file(path)
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _known_formats(data: bytes) -> list[str]:
    if not data.startswith((b"\xff\xd8", b"\x89PNG")):
        Image.init()  # Imports every plug-in, which the two usual formats do not need.
    return [name for name in _FORMATS if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and would decode a whole PNG in search of a tag that is not in its header.
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DECODER_ERRORS:
        return 1  # Broken metadata does not spoil the picture.


def _to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep grey at 255 rather than scale it.
        grey = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode.startswith("I") else 1 if grey.max() <= 1 else 255
        return cv2.cvtColor(np.rint(grey.clip(0, white) * (255 / white)).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    image.info.pop("transparency", None)  # Alpha is dropped, which Pillow warns of for a palette.
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
