"""Opens any source of frames as a stream."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.media.addresses import address_of, is_address
from toolkit.loader.media.live import LiveStream
from toolkit.loader.media.source import ArraySource, FrameSource, VideoSource, open_source
from toolkit.loader.media.stream import Frame, FrameStream, Metronome

_PIXELS_AT_ONCE, _FRAMES_AT_ONCE = 2**22, 64


def open_stream(
    source: str | os.PathLike[str] | FrameSource | Iterable[np.ndarray],
    fps: float | None = None,
    stopped: Callable[[], bool] = lambda: False,
) -> FrameStream:
    """A file, `-`, a URL, `camera:N`, an open source (which stays open), or frames at `fps`.

    Once `stopped()` is true, the frames end as if the source had. Every failure is a DataError.
    """
    if isinstance(source, str) and is_address(source):
        return LiveStream(address_of(source), stopped)
    if isinstance(source, str | os.PathLike):
        return SourceStream(open_source(source), stopped, closes_source=True)
    if FrameSource in type(source).__mro__:
        return SourceStream(source, stopped)  # type: ignore[arg-type]
    if fps is None or not 0 < fps < math.inf:
        raise ConfigError(f"fps is {fps}. Frames have no times of their own, so give their number a second.")
    return IteratorStream(source, fps)  # type: ignore[arg-type]


class SourceStream:
    def __init__(
        self, source: FrameSource, stopped: Callable[[], bool] = lambda: False, closes_source: bool = False
    ) -> None:
        self._source, self._stopped, self._closes_source = source, stopped, closes_source
        self.path, self.size, self.fps = source.path, source.size, source.fps

    def frames(self, size: tuple[int, int], rate: float | None = None, among: range | None = None) -> Iterator[Frame]:
        source, due, times = self._source, Metronome(rate), self._source.times
        reader = source.reader if isinstance(source, VideoSource) else None
        wanted = (number for number in (range(len(times)) if among is None else among) if due(times[number]))
        count = min(max(1, _PIXELS_AT_ONCE // math.prod(size)), _FRAMES_AT_ONCE) if reader else 1
        while not self._stopped() and (numbers := list(itertools.islice(wanted, count))):
            pictures = reader.read_scaled(numbers, size) if reader else source.read(numbers)
            if reader and numbers[-1] >= len(reader):
                raise DataError(
                    f"{self.path}: the video is damaged, and stops decoding before its end. Encode it again."
                )
            for number, pixels in zip(numbers, pictures, strict=True):
                yield Frame(float(times[number]), _resized(pixels, size))

    def backlog(self) -> float:
        return 0.0

    def close(self) -> None:
        if self._closes_source:
            self._source.close()


class IteratorStream:
    def __init__(self, frames: Iterable[np.ndarray], fps: float) -> None:
        self.path, self.fps, self._rest = "<frames>", fps, iter(frames)
        self._first = list(itertools.islice(self._rest, 1))
        self.size = ArraySource(self._first).size

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        due = Metronome(rate)
        for number, frame in enumerate(itertools.chain(self._first, self._rest)):
            if (one := ArraySource([frame])).size != self.size:
                raise DataError(f"Frame {number} is {one.size} pixels, and the first was {self.size}. Give one size.")
            if due(time := number / self.fps):
                yield Frame(time, _resized(one.read([0])[0], size).copy())  # A camera's library may reuse its buffer.

    def backlog(self) -> float:
        return 0.0

    def close(self) -> None:
        return


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
