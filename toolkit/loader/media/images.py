"""Decodes an image file, with its pages or the frames of its animation, to upright 8-bit RGB."""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from toolkit.loader.media import still
from toolkit.loader.media.checks import MAX_IMAGE_PIXELS, MAX_VIDEO_PIXELS, check_file, check_pixels
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.tones import Levels, Spread, to_rgb

# Pillow knows more, and hands some of them to other programs. TGA has no signature, so it is tried last.
_FORMATS = (
    *("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF", "JPEG2000"),
    *("QOI", "PSD", "DDS", "SGI", "SUN", "PCX", "ICO", "TGA"),
)
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FRAMES_MEASURED = 32
_UNSTATED_MILLISECONDS = 100  # As in browsers.

# MAX_IMAGE_PIXELS takes the place of Pillow's own warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Editors and microscopes write megabytes of text into a PNG. The limit on all its text together still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class EncodedImage:
    """An image whose header has been read. Its content, not its name, tells the format.

    `on_progress` is called before each picture is decoded, and may raise to end work that takes too long.
    """

    def __init__(self, path: str, data: bytes | None = None, on_progress: Callable[[], None] | None = None) -> None:
        self.path, self._on_progress = path, on_progress or (lambda: None)
        self._stack = None
        with still.decoding(path):
            self._data = _read(path) if data is None else data
            if self._data.startswith(_TIFF_STARTS):
                from toolkit.loader.media.tiff import TiffStack  # Slow to import, and seldom needed.

                self._stack = stack = TiffStack(path, self._data)
                size, self._orientation, self._numbers = stack.size, stack.orientation, range(len(stack))
            else:
                size, self._orientation = self._image.size, still.orientation_of(self._image)
                self._numbers = self._frame_numbers()
        check_pixels(path, size, MAX_IMAGE_PIXELS if len(self) == 1 else MAX_VIDEO_PIXELS)
        self.size = (size[1], size[0]) if 5 <= self._orientation <= 8 else size
        self.is_jpeg = self._data.startswith(b"\xff\xd8")

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def is_plain(self) -> bool:
        """Whether it is a JPEG or PNG that any decoder shows as this one does."""
        if self.is_jpeg or not self._data.startswith(b"\x89PNG"):
            return self.is_jpeg
        return len(self) == 1 and self._data[24] <= 8 and not self._image.has_transparency_data

    def durations(self) -> list[float] | None:
        """The seconds for which each frame of an animation is shown. Pages have none."""
        if self._stack or len(self) == 1:
            return None
        seconds = []
        for number in self._numbers:
            self._on_progress()
            with still.decoding(self.path):
                self._at(number).load()
            seconds.append((self._image.info.get("duration") or _UNSTATED_MILLISECONDS) / 1000)
        return seconds

    def values(self, number: int = 0, shrink: float = 1.0) -> np.ndarray:
        """Upright `[H, W, C]` at their full depth. Only a JPEG comes smaller for `shrink`."""
        self._on_progress()
        with still.decoding(self.path):
            if self._stack:
                if (values := self._stack.values(number)) is not None:
                    return values
                return still.pillow_values(self.path, self._at(self._stack.page_number(number)))
            return still.upright(self._stored(number, shrink), self._orientation)

    def decode(self, number: int = 0, shrink: float = 1.0, levels: Callable[[], Levels] | None = None) -> np.ndarray:
        """`[H, W, 3]`, smaller by up to `shrink`. `levels` gives the scale of the clip that a deep picture is in."""
        values = self.values(number, shrink)
        pixels = to_rgb(self.path, values, levels() if levels and values.dtype != np.uint8 else None)
        if self.is_jpeg or shrink < 2:
            return pixels
        return cv2.resize(pixels, shrunk(self.size, shrink), interpolation=cv2.INTER_AREA)

    @cached_property
    def _image(self) -> Image.Image:
        Image.preinit()
        if not self._data.startswith((b"\xff\xd8", b"\x89PNG")):
            Image.init()  # Imports every plug-in, which the two usual formats do not need.
        if self._data[4:8] == b"ftyp":
            from pillow_heif import register_heif_opener

            register_heif_opener()
        return Image.open(io.BytesIO(self._data), formats=[name for name in _FORMATS if name in Image.OPEN])

    def _at(self, number: int) -> Image.Image:
        if number < self._image.tell():
            del self._image  # Pillow cannot rewind an animated PNG from every frame, so it is opened again.
        self._image.seek(number)
        return self._image

    def _frame_numbers(self) -> range:
        image = self._image
        count = getattr(image, "n_frames", 1)  # Pillow sets it only for formats that can hold several.
        if image.format == "HEIF" and count > 1:
            say_once(self.path, "it holds several photos, and only its main one is used")
        if image.format not in _ANIMATED_FORMATS or count == 1:
            return range(1)
        # A PNG may start with a picture for viewers that cannot animate.
        return range(int(image.info.get("default_image", False)), count)

    def _stored(self, number: int, shrink: float) -> np.ndarray:
        values = None
        if self.is_jpeg:
            values = still.jpeg_values(self.path, self._data, self._image, shrink)
        elif self._numbers.stop > 1:
            self._at(self._numbers[number])
        elif still.is_deep_colour(self._data):
            values = cv2.imdecode(np.frombuffer(self._data, np.uint8), cv2.IMREAD_UNCHANGED)
            values = None if values is None else still.from_opencv(values)
        return still.pillow_values(self.path, self._image) if values is None else values


def frames_of(images: Sequence[Image.Image], name: str = "<image>") -> list[np.ndarray]:
    """PIL images as the frames of one clip, each as its file would be shown."""
    with still.decoding(name):
        frames = [still.upright(still.pillow_values(name, image), still.orientation_of(image)) for image in images]
    levels = clip_levels(name, frames) if any(frame.dtype != np.uint8 for frame in frames) else None
    return [to_rgb(name, frame, levels) for frame in frames]


def clip_levels(path: str, frames: Iterable[np.ndarray]) -> Levels:
    return Levels.of(path, map(Spread.of, frames))


def measured_frames(count: int) -> list[int]:
    """The frames that settle a clip's levels. They never depend on which are read, so neither does a frame's look."""
    return np.linspace(0, count - 1, min(count, _FRAMES_MEASURED)).round().astype(int).tolist()


def shrunk(size: tuple[int, int], shrink: float) -> tuple[int, int]:
    factor = max(math.floor(shrink), 1)
    return math.ceil(size[0] / factor), math.ceil(size[1] / factor)


def _read(path: str) -> bytes:
    check_file(path)
    with open(path, "rb", buffering=0) as file:
        return file.read()
