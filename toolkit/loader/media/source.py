"""One interface to the frames of a video, a frame folder, an image or an array."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Protocol, cast

import cv2
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.checks import check_indices, fingerprint
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.frame_files import frame_names
from toolkit.loader.media.images import EncodedImage, clip_levels, measured_frames, shrunk
from toolkit.loader.media.kinds import holds_arrays, needs_ffmpeg
from toolkit.loader.media.tones import Levels
from toolkit.loader.media.video import VideoReader

if TYPE_CHECKING:
    from toolkit.loader.media.cache import CachedVideo, FrameCache

if TYPE_CHECKING:
    from typing_extensions import Self

ASSUMED_FPS = 30.0
_LARGEST_ORDINARY_FRAME = 2**22  # Pixels: above 1440p, and below 4K.


class FrameSource(Protocol):
    """Numbered RGB frames. Every failure is a DataError that gives the path and the cause."""

    path: str
    size: tuple[int, int]
    """Width and height, as shown."""
    fps: float
    pattern: str | None = None
    """How the files of a frame folder are named, if that was given."""

    def __len__(self) -> int: ...

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        """uint8 [height, width, 3] frames, which the caller must not change.

        `shrink` says that the caller will scale them down by at least that much. Such frames, and cached ones, may be
        smaller than `size`; they always cover the whole picture.
        """
        ...

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        """What to pass to `read` for a view that shrinks by this much. `exact` wants the view's own filter to count."""
        return 1.0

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
    """A video file, read through `cache` if there is one; or a reader that is open already."""

    def __init__(self, video: str | os.PathLike[str] | VideoReader, cache: "FrameCache | None" = None) -> None:
        if isinstance(video, VideoReader):
            self.path, self._video = video.path, cast("VideoReader | CachedVideo", video)
        else:
            self.path = os.fspath(video)
            self._video = cache.open(self.path) if cache else VideoReader(video)
        self.reader = self._video if isinstance(self._video, VideoReader) else None
        self.size, self.fps, self._count = self._video.size, self._video.fps, len(self._video)

    def __len__(self) -> int:
        return self._count

    @property
    def times(self) -> np.ndarray:
        return self.reader.times if self.reader else super().times

    @property
    def damage(self) -> str | None:
        return self.reader.damage if self.reader else None

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        # Scaling while converting colour is slower than leaving it to the view, which scales only its crop. But very
        # large frames would fill the memory, so they are scaled at once, to twice what the view needs.
        return shrink / 2 if self.size[0] * self.size[1] > _LARGEST_ORDINARY_FRAME else 1.0

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = check_indices(self.path, indices, len(self))
        if isinstance(self._video, VideoReader):
            return self._video.read_scaled(numbers, shrunk(self.size, shrink))
        return self._video.read(numbers)

    def close(self) -> None:
        self._video.close()


class FrameFolderSource(FrameSource):
    """A folder with an image for each frame. All frames come at the size of the first."""

    def __init__(self, folder: str | os.PathLike[str], pattern: str | None = None) -> None:
        self.path, self.pattern = os.fspath(folder), pattern
        self._names = frame_names(self.path, pattern)
        first = EncodedImage(self.file(0))
        self.size, self.fps, self._is_jpeg = first.size, ASSUMED_FPS, first.is_jpeg

    def __len__(self) -> int:
        return len(self._names)

    def file(self, number: int) -> str:
        return os.path.join(self.path, self._names[number])

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        return shrink if self._is_jpeg and not exact else 1.0

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = check_indices(self.path, indices, len(self))
        frames = {number: self._decode(number, shrink) for number in set(numbers)}
        if len({frame.shape for frame in frames.values()}) > 1:  # Only some could be decoded at a reduced size.
            return self.read(numbers)
        return [frames[number] for number in numbers]

    def _decode(self, number: int, shrink: float) -> np.ndarray:
        image = EncodedImage(self.file(number))
        if len(image) > 1:
            say_once(image.path, "it stands for one frame but holds several pictures, so only its first is used")
        if image.size == self.size:
            return image.decode(0, shrink, self._levels)
        return cv2.resize(image.decode(levels=self._levels), self.size, interpolation=cv2.INTER_AREA)

    def _levels(self) -> Levels:
        return _levels_of_files(self.path, tuple(fingerprint(self.file(at)) for at in measured_frames(len(self))))


@lru_cache(maxsize=2**12)
def _levels_of_files(folder: str, files: tuple[tuple[str, int, int], ...]) -> Levels:
    return clip_levels(folder, (EncodedImage(path).values() for path, _, _ in files))


class ImageSource(FrameSource):
    """An image file or its bytes: one frame, or several if it has pages or moves. `name` stands for the bytes."""

    def __init__(
        self,
        image: str | os.PathLike[str] | bytes,
        name: str = "<image>",
        on_progress: Callable[[], None] | None = None,
    ) -> None:
        self.path, data = (name, image) if isinstance(image, bytes) else (os.fspath(image), None)
        self.image = EncodedImage(self.path, data, on_progress)
        self.size = self.image.size

    def __len__(self) -> int:
        return len(self.image)

    @cached_property
    def times(self) -> np.ndarray:
        """Only decoding a whole animation tells them, so that waits until they are needed."""
        durations = self.image.durations()
        return np.cumsum([0, *durations[:-1]]) if durations else np.arange(len(self)) / ASSUMED_FPS

    @cached_property
    def fps(self) -> float:  # type: ignore[override]
        return (len(self) - 1) / float(self.times[-1]) if len(self) > 1 else ASSUMED_FPS

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        return shrink if self.image.is_jpeg and not exact else 1.0

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = check_indices(self.path, indices, len(self))
        levels = (lambda: self._levels) if len(self) > 1 else None
        frames = {number: self.image.decode(number, shrink, levels) for number in sorted(set(numbers))}
        return [frames[number] for number in numbers]

    @cached_property
    def _levels(self) -> Levels:
        return clip_levels(self.path, map(self.image.values, measured_frames(len(self))))


class ArraySource(FrameSource):
    """uint8 RGB frames in memory: [T, H, W, 3], a sequence of [H, W, 3], or one [H, W, 3]."""

    def __init__(self, frames: np.ndarray | Sequence[np.ndarray], fps: float = ASSUMED_FPS) -> None:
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
    cache: "FrameCache | None" = None,
    confined: bool = False,
    on_progress: Callable[[], None] | None = None,
) -> FrameSource:
    """A frame folder, an image, a video or a `Record`, as `path` is. The last two arguments are VideoReader's."""
    from toolkit.loader.media.array_files import names_member, open_record  # Records are built on this module.

    if names_member(os.fspath(path)):
        return open_record(os.fspath(path))
    if os.path.isdir(path):
        return FrameFolderSource(path)
    if not needs_ffmpeg(path):
        return open_record(os.fspath(path)) if holds_arrays(path) else ImageSource(path, on_progress=on_progress)
    if confined or on_progress:
        return VideoSource(VideoReader(path, confined=confined, on_progress=on_progress))
    return VideoSource(path, cache)
