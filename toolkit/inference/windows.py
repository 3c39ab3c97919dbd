"""Slides a window over a video, in one decoding pass that keeps only the frames still wanted."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.media.excerpt import SLACK, Excerpt, frames_between
from toolkit.loader.media.images import shrunk
from toolkit.loader.media.source import FrameSource, VideoSource

# The frames of a source that the pipeline is going to read, and the shrink that it will ask for.
Planner = Callable[[FrameSource], tuple[Iterable[int], float]]


class Window(NamedTuple):
    start: float
    end: float
    frames: range


def check_window(window: float | None, stride: float | None) -> None:
    for name, seconds in (("window", window), ("stride", stride)):
        if seconds is not None and not 0 < seconds < math.inf:
            raise ConfigError(f"The {name} is {seconds}; give a number of seconds above 0.")


def duration_of(times: np.ndarray, fps: float) -> float:
    """The last frame is shown as long as the one before it."""
    return float(times[-1] + ((times[-1] - times[-2] if len(times) > 1 else 0) or 1 / fps))


def windows_of(times: np.ndarray, fps: float, length: float, stride: float | None) -> Iterator[Window]:
    """A window every `stride`. One that would pass the end is moved back, so that all show as much motion."""
    duration = duration_of(times, fps)
    step = max(stride or length, 1 / fps)
    for start in (number * step for number in itertools.count()):
        if start > times[-1] + SLACK:
            return
        if start + length >= duration - SLACK:
            yield _window(times, max(duration - length, 0.0), duration)
            return
        yield _window(times, start, start + length)


def _window(times: np.ndarray, start: float, end: float) -> Window:
    return Window(round(start, 3), round(end, 3), frames_between(times, start, end))


class _OpenWindow:
    """Holds the frames that a window is going to read, as they come by at `size`."""

    def __init__(self, window: Window, video: FrameSource, plan: Planner, size: tuple[int, int]) -> None:
        self.window, self._video, self._size = window, video, size
        self._held: dict[int, np.ndarray] = {}
        self._wanted = {window.frames[index] for index in plan(self.excerpt())[0]}

    def offer(self, number: int, frame: np.ndarray) -> None:
        if number in self._wanted:
            self._held[number] = frame

    def excerpt(self) -> FrameSource:
        return Excerpt(self._video, self.window.frames, self._fetch)

    def _fetch(self, numbers: list[int], shrink: float) -> Sequence[np.ndarray]:
        if shrunk(self._video.size, shrink) == self._size and self._held.keys() >= set(numbers):
            return [self._held[number] for number in numbers]
        return self._video.read(numbers, shrink)  # The plan cannot foresee what a user's own op asks for.


def excerpts(video: FrameSource, windows: Iterator[Window], plan: Planner) -> Iterator[tuple[Window, FrameSource]]:
    """Each window as soon as its last frame is decoded, holding only the frames that `plan` names."""
    if not isinstance(video, VideoSource) or video.reader is None:
        yield from ((window, Excerpt(video, window.frames, video.read)) for window in windows)
        return
    opened: deque[_OpenWindow] = deque()
    upcoming = next(windows, None)
    size = shrunk(video.size, plan(Excerpt(video, upcoming.frames, video.read))[1] if upcoming else 1)
    for number, (_, frame) in enumerate(video.reader.frames(size)):
        while upcoming and upcoming.frames.start <= number:
            opened.append(_OpenWindow(upcoming, video, plan, size))
            upcoming = next(windows, None)
        for entry in opened:
            entry.offer(number, frame)
        while opened and opened[0].window.frames[-1] <= number:
            done = opened.popleft()
            yield done.window, done.excerpt()
    if opened or upcoming:
        raise DataError(f"{video.path}: the video is damaged, and stops decoding before its end. Encode it again.")
