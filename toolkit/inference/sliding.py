"""Slides a window by time over frames as they come, holding those of one window only."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.stream import Frame, FrameStream

_LONGEST_STILL = 10.0  # A recorder that writes no frame for longer was switched off.


class Stretch(NamedTuple):
    start: float
    end: float
    frames: list[Frame]
    after_gap: bool
    """Whether some time just before it is in no window, because frames were lost or windows dropped."""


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


def frames_of(stream: FrameStream, size: tuple[int, int], rate: float | None) -> Iterator[Frame]:
    """The stream's frames, with a long time that has none marked as a gap."""
    latest, longest = None, max(_LONGEST_STILL, 4 / min(rate or math.inf, stream.fps))
    for frame in stream.frames(size, rate):
        yield frame._replace(after_gap=True) if latest is not None and frame.time - latest > longest else frame
        latest = frame.time
    if latest is None:
        raise DataError(f"{stream.path}: it gave no frames.")


def slide(frames: Iterable[Frame], window: float, step: float, period: float) -> Iterator[Stretch]:
    """A window every `step`, as soon as its frames have come. The last is moved back to end with the frames.

    `period` is the usual time between frames.
    """
    part: _Unbroken | None = None
    for frame in frames:
        if part and not frame.after_gap:
            yield from part.add(frame)
            continue
        if part:
            yield from part.finish(period, before=frame.time)
        part = _Unbroken(frame, window, max(step, period), after_gap=part is not None)
    if part:
        yield from part.finish(period)


class _Unbroken:
    """The windows of frames among which none was lost."""

    def __init__(self, first: Frame, window: float, step: float, after_gap: bool) -> None:
        self._window, self._step, self._after_gap = window, step, after_gap
        self._held, self._origin, self._count, self._covered = deque([first]), first.time, 0, -math.inf
        self.now, self._interval = first.time, 0.0

    def add(self, frame: Frame) -> Iterator[Stretch]:
        yield from self._due(frame.time)
        self.now, self._interval = frame.time, frame.time - self.now
        self._held.append(frame)
        while len(self._held) > 1 and self._held[1].time < self.now - self._window - SLACK:
            self._held.popleft()

    def finish(self, period: float, before: float = math.inf) -> Iterator[Stretch]:
        """The last frame is shown as long as the one before it."""
        end = min(self.now + (min(self._interval, 2 * period) or period), before)
        yield from self._due(end)
        if self._covered < end - SLACK and self._next_start <= self.now + SLACK:
            yield self._stretch(max(end - self._window, self._origin), end)

    @property
    def _next_start(self) -> float:
        return self._origin + self._count * self._step

    def _due(self, now: float) -> Iterator[Stretch]:
        while (start := self._next_start) + self._window <= now + SLACK:
            yield self._stretch(start, start + self._window)

    def _stretch(self, start: float, end: float) -> Stretch:
        """If no frame begins in that time, an earlier one is still showing."""
        shown = [frame for frame in self._held if frame.time < end - SLACK] or [self._held[0]]
        frames = [frame for frame in shown if frame.time >= start - SLACK] or shown[-1:]
        after_gap = self._after_gap and not self._count
        self._count, self._covered = self._count + 1, end
        return Stretch(round(start, 3), round(end, 3), frames, after_gap)
