"""Frame-exact reading of a video file."""

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from toolkit.errors import DataError
from toolkit.loader.media.checks import cause, check_indices, fingerprint
from toolkit.loader.media.decoding import ForwardCursor, ForwardDecode
from toolkit.loader.media.demuxer import Demuxer
from toolkit.loader.media.index import FrameIndex, IndexMemory, build_index
from toolkit.loader.media.seeking import IndexMismatch, SeekingCursor

if TYPE_CHECKING:
    from typing_extensions import Self

logger = logging.getLogger(__name__)

_indexes = IndexMemory(budget=32 * 2**20)


class VideoReader:
    """Frame i is the i-th that decoding the file from start to end gives, as uint8 RGB the way a player shows it.

    Args:
        path: A video file in any format that FFmpeg reads.
        confined: For untrusted files: refuse formats that can name other files, such as playlists.
        verify: Count the frames by decoding all of them, even where the file's packets pass every check.
        on_progress: Called for each packet that is read. It may raise to end work that takes too long.

    Raises:
        DataError: The file is missing, holds no video, or cannot be decoded.

    Example:
        >>> with VideoReader("clip.mp4") as video:
        ...     first, last = video.read([0, len(video) - 1])
        ...     brightness = {seconds: frame.mean() for seconds, frame in video.frames()}
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        confined: bool = False,
        verify: bool = False,
        on_progress: Callable[[], None] | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self._confined = confined
        self._new_demuxer = partial(Demuxer, self.path, confined, on_progress)
        self._lock = threading.Lock()
        self._scaler = VideoReformatter()
        self._closed = False
        self._fingerprint = fingerprint(self.path)
        self._demuxer = self._new_demuxer()
        try:
            with self._decoding():
                self._index = index = self._indexed(verify)
        except BaseException:
            self.close()
            raise
        self._cursor = SeekingCursor(self._demuxer, index) if len(index.keyframes) else ForwardCursor(self._demuxer)

    def __len__(self) -> int:
        return len(self._index)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as shown."""
        return self._index.display.size

    @property
    def fps(self) -> float:
        return self._index.fps

    @property
    def times(self) -> np.ndarray:
        """When each frame is shown, in seconds after the first."""
        return self._index.times

    @property
    def damage(self) -> str | None:
        """What is known to be wrong with the file."""
        return self._index.damage

    @property
    def is_retouched(self) -> bool:
        """Whether frames may be tone-mapped, stretched or laid on a backdrop, and so differ from FFmpeg's own RGB."""
        return self._index.display.hdr_or_alpha or self._index.display.levels is not None

    def read(self, indices: Iterable[int]) -> np.ndarray:
        """The frames at `indices`, in that order, as [N, height, width, 3]."""
        numbers = check_indices(self.path, indices, len(self))
        frames = self.read_scaled(numbers, self.size)
        check_indices(self.path, numbers, len(self))  # Reading may have shown that there are fewer frames.
        return np.stack(frames) if frames else np.empty((0, *self.size[::-1], 3), np.uint8)

    def read_scaled(self, numbers: list[int], size: tuple[int, int]) -> list[np.ndarray]:
        """Frames at `size`. If the video proves shorter than its index, its last frame stands in for the rest."""
        with self._lock, self._decoding():
            with suppress(IndexMismatch):
                return self._pictures(numbers, size) if numbers else []
            # Later readers still start from the first index, so that a sample never depends on earlier reads.
            self._index, self._cursor = self._indexed(verify=True), ForwardCursor(self._demuxer)
            return self._pictures(numbers, size)

    def frames(self, size: tuple[int, int] | None = None) -> Generator[tuple[float, np.ndarray], None, None]:
        """Every frame with its time, in one pass that holds one frame at a time and does not disturb `read`."""
        index, scaler = self._index, VideoReformatter()
        last = len(index) - 1
        with self._decoding(), closing(self._new_demuxer()) as demuxer:
            for number, frame in enumerate(ForwardDecode(demuxer)):
                seconds = float(index.times[min(number, last)]) + max(0, number - last) / index.fps
                yield seconds, index.display.show(frame, size or self.size, scaler)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._demuxer.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pictures(self, numbers: list[int], size: tuple[int, int]) -> list[np.ndarray]:
        numbers = [min(number, len(self) - 1) for number in numbers]
        frames = self._cursor.frames(sorted(set(numbers)))
        shown = {number: self._index.display.show(frame, size, self._scaler) for number, frame in frames}
        return [shown[number] for number in numbers]

    def _indexed(self, verify: bool) -> FrameIndex:
        key = (self._fingerprint, verify)
        index = None if self._confined else _indexes.get(key)
        if index is None:
            index = build_index(self._demuxer, verify)
            if index.damage:
                logger.warning("%s: %s; using the %d frames that decode.", self.path, index.damage, len(index))
            if not self._confined:  # An upload is read once, and the next may take its name.
                _indexes.put(key, index)
        return index

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        if self._closed:
            raise DataError(f"{self.path}: the reader is closed.")
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise DataError(f"{self.path}: cannot be decoded ({cause(error)}).") from error
