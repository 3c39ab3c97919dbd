"""One interface to the frames of a video, a frame folder, an image or an array."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.cache import FrameCache
from toolkit.loader.media.checks import check_indices
from toolkit.loader.media.frame_files import frame_names
from toolkit.loader.media.images import EncodedImage
from toolkit.loader.media.kinds import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from toolkit.loader.media.kinds import VIDEO_SUFFIXES as VIDEO_SUFFIXES
from toolkit.loader.media.kinds import needs_ffmpeg
from toolkit.loader.media.video import VideoReader

if TYPE_CHECKING:
    from typing_extensions import Self

_ASSUMED_FPS = 30.0


class FrameSource(Protocol):
    """Numbered RGB frames. Every failure is a DataError that gives the path and the cause."""

    path: str
    size: tuple[int, int]
    """Width and height, as shown."""
    fps: float

    def __len__(self) -> int: ...

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        """uint8 [height, width, 3] frames, which the caller must not change.

        `shrink` says that the caller will scale them down by at least that much. Such frames, and cached ones, may be
        smaller than `size`; they always cover the whole picture.
        """
        ...

    @property
    def times(self) -> np.ndarray:
        """When each frame is shown, in seconds after the first."""
        return np.arange(len(self)) / self.fps

    @property
    def damage(self) -> str | None:
        """What is known to be wrong with the file."""
        return None

    def close(self) -> None:
        """Release any open file. Most sources hold none."""
        return

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class VideoSource(FrameSource):
    """A video file, read through `cache` if there is one. `confined` and `verify` are those of VideoReader."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        cache: FrameCache | None = None,
        confined: bool = False,
        verify: bool = False,
        on_progress: Callable[[], None] | None = None,
    ) -> None:
        self.path = os.fspath(path)
        direct = confined or verify
        self._video = (
            cache.open(self.path)
            if cache and not direct
            else VideoReader(path, confined=confined, verify=verify, on_progress=on_progress)
        )
        self.size, self.fps, self._count = self._video.size, self._video.fps, len(self._video)

    def __len__(self) -> int:
        return self._count

    @property
    def times(self) -> np.ndarray:
        return self._video.times if isinstance(self._video, VideoReader) else super().times

    @property
    def damage(self) -> str | None:
        return self._video.damage if isinstance(self._video, VideoReader) else None

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = check_indices(self.path, indices, len(self))
        if not isinstance(self._video, VideoReader):
            return self._video.read(numbers)
        # Scaling while converting colour is slower than leaving it to the caller, who scales only its crop.
        return self._video.read_scaled(numbers, self.size)

    def close(self) -> None:
        self._video.close()


class FrameFolderSource(FrameSource):
    """A folder with an image for each frame. All frames come at the size of the first."""

    def __init__(self, folder: str | os.PathLike[str], pattern: str | None = None) -> None:
        self.path, self.pattern = os.fspath(folder), pattern
        self._names = frame_names(self.path, pattern)
        self.size, self.fps = self._image(0).size, _ASSUMED_FPS

    def __len__(self) -> int:
        return len(self._names)

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = check_indices(self.path, indices, len(self))
        frames = {number: self._decode(number, shrink) for number in set(numbers)}
        if len({frame.shape for frame in frames.values()}) > 1:  # Only some could be decoded at a reduced size.
            return self.read(numbers)
        return [frames[number] for number in numbers]

    def _image(self, number: int) -> EncodedImage:
        return EncodedImage(os.path.join(self.path, self._names[number]))

    def _decode(self, number: int, shrink: float) -> np.ndarray:
        image = self._image(number)
        if image.size == self.size:
            return image.decode(shrink)
        return cv2.resize(image.decode(), self.size, interpolation=cv2.INTER_AREA)


class ImageSource(FrameSource):
    """An image file, or its bytes, as a clip of one frame. `name` stands for the bytes in messages."""

    def __init__(self, image: str | os.PathLike[str] | bytes, name: str = "<image>") -> None:
        self._image = EncodedImage(name, image) if isinstance(image, bytes) else EncodedImage(os.fspath(image))
        self.path, self.size, self.fps = self._image.path, self._image.size, _ASSUMED_FPS

    def __len__(self) -> int:
        return 1

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        count = len(check_indices(self.path, indices, 1))
        return [self._image.decode(shrink)] * count


class ArraySource(FrameSource):
    """uint8 RGB frames in memory: [T, H, W, 3], a sequence of [H, W, 3], or one [H, W, 3]."""

    def __init__(self, frames: np.ndarray | Sequence[np.ndarray], fps: float = _ASSUMED_FPS) -> None:
        self.path, self.fps = "<array>", fps
        single = isinstance(frames, np.ndarray) and frames.ndim < 4
        self._frames = [np.asarray(frame) for frame in ([frames] if single else frames)]
        kinds = sorted({(frame.dtype.name, frame.shape) for frame in self._frames})
        dtype, shape = kinds[0] if len(kinds) == 1 else ("", ())
        if dtype != "uint8" or shape[2:] != (3,) or 0 in shape:
            found = " and ".join(f"{dtype} {list(shape)}" for dtype, shape in kinds[:2]) or "no frames"
            raise DataError(f"Frames must be uint8 RGB, each [height, width, 3] and all of one size; got {found}.")
        self.size = shape[1], shape[0]

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return [np.ascontiguousarray(self._frames[number]) for number in check_indices(self.path, indices, len(self))]


def open_source(
    path: str | os.PathLike[str],
    cache: FrameCache | None = None,
    confined: bool = False,
    on_progress: Callable[[], None] | None = None,
) -> FrameSource:
    """A frame folder, an image or a video, whichever `path` is. A wrong extension does no harm."""
    if os.path.isdir(path):
        return FrameFolderSource(path)
    return VideoSource(path, cache, confined, on_progress=on_progress) if needs_ffmpeg(path) else ImageSource(path)
