"""Numbered frames and iterators as streams, and a window of a stream as numbered frames."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import ArraySource, FrameSource, VideoSource
from toolkit.loader.media.stream import Frame


class _Waiting:
    """A stream that waits for its reader."""

    def backlog(self) -> float:
        return 0.0

    def close(self) -> None:
        return


class SourceStream(_Waiting):
    def __init__(self, source: FrameSource) -> None:
        self._source, self.path, self.size, self.fps = source, source.path, source.size, source.fps

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        source, due = self._source, _Metronome(rate)
        if isinstance(source, VideoSource) and source.reader:
            yield from (Frame(time, pixels) for time, pixels in source.reader.frames(size) if due(time))
            return
        for number, time in enumerate(source.times.tolist()):
            if due(time):
                yield Frame(time, _resized(source.read([number])[0], size))


class IteratorStream(_Waiting):
    def __init__(self, frames: Iterable[np.ndarray], fps: float) -> None:
        self.path, self.fps, self._rest = "<frames>", fps, iter(frames)
        self._first = list(itertools.islice(self._rest, 1))
        self.size = ArraySource(self._first).size

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        due = _Metronome(rate)
        for number, frame in enumerate(itertools.chain(self._first, self._rest)):
            if (one := ArraySource([frame])).size != self.size:
                raise DataError(f"Frame {number} is {one.size} pixels, and the first was {self.size}. Give one size.")
            if due(time := number / self.fps):
                yield Frame(time, _resized(one.read([0])[0], size).copy())  # A camera's library may reuse its buffer.


class HeldFrames(FrameSource):
    """The frames of one window, which may be smaller than the `size` of their stream."""

    def __init__(self, frames: Sequence[Frame], path: str, size: tuple[int, int], fps: float) -> None:
        self._frames, self.path, self.size = frames, path, size
        # A pipe may state another rate than its file, so the frames' own times decide.
        seconds = frames[-1].time - frames[0].time
        self.fps = round((len(frames) - 1) / seconds, 3) if seconds > 0 else fps

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def times(self) -> np.ndarray:
        return np.array([frame.time for frame in self._frames]) - self._frames[0].time

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return [self._frames[index].pixels for index in indices]

    def worthwhile_shrink(self, shrink: float, exact: bool) -> float:
        return shrink


class _Metronome:
    """Whether a time is the first of its `1 / rate` seconds."""

    def __init__(self, rate: float | None) -> None:
        self._rate, self._beat = rate, -1

    def __call__(self, time: float) -> bool:
        if self._rate is None:
            return True
        last, self._beat = self._beat, math.floor((time + SLACK) * self._rate)
        return self._beat > last


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
