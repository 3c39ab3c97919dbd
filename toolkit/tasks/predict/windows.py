"""Slides a window over a video, in one decoding pass that keeps only the frames still wanted."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.video import VideoReader

# Containers round times, often to the millisecond.
_SLACK = 1e-3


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
        if start > times[-1] + _SLACK:
            return
        if start + length >= duration - _SLACK:
            yield _window(times, max(duration - length, 0.0), duration)
            return
        yield _window(times, start, start + length)


def _window(times: np.ndarray, start: float, end: float) -> Window:
    first, stop = (int(number) for number in np.searchsorted(times, [start - _SLACK, end - _SLACK]))
    # If no frame begins within the window, an earlier one is still showing.
    stop = max(stop, 1)
    return Window(round(start, 3), round(end, 3), range(min(first, stop - 1), stop))


class Excerpt(FrameSource):
    """Some consecutive frames of a video, numbered from 0. `fetch` takes their numbers in the whole video."""

    def __init__(
        self, whole: FrameSource | VideoReader, frames: range, fetch: Callable[[list[int]], Iterable[np.ndarray]]
    ) -> None:
        self.path, self.size, self.fps = whole.path, whole.size, whole.fps
        self._frames, self._fetch = frames, fetch

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        return list(self._fetch([self._frames[index] for index in indices]))


class _Asked(BaseException):
    """Ends a run of the pipeline at its first read. No op may catch it as an error."""


@dataclass
class _OpenWindow:
    window: Window
    video: VideoReader
    wanted: set[int] = field(default_factory=set)
    held: dict[int, np.ndarray] = field(default_factory=dict)

    def learn_wanted(self, pipeline: Callable[[FrameSource], object]) -> None:
        def note(numbers: list[int]) -> Iterable[np.ndarray]:
            self.wanted.update(numbers)
            raise _Asked

        with suppress(_Asked):
            pipeline(Excerpt(self.video, self.window.frames, note))

    def excerpt(self) -> tuple[Window, FrameSource]:
        return self.window, Excerpt(self.video, self.window.frames, self._fetch)

    def _fetch(self, numbers: list[int]) -> list[np.ndarray]:
        # Only a user's op that reads several times asks for frames that were not foreseen.
        if missing := sorted(set(numbers) - self.held.keys()):
            self.held.update(zip(missing, self.video.read(missing), strict=True))
        return [self.held[number] for number in numbers]


def video_excerpts(
    video: VideoReader, windows: Iterator[Window], pipeline: Callable[[FrameSource], object]
) -> Iterator[tuple[Window, FrameSource]]:
    """Each window as soon as its last frame is decoded, holding the frames that `pipeline` is going to read."""
    opened: deque[_OpenWindow] = deque()
    upcoming = next(windows, None)
    with closing(video.frames()) as frames:  # type: ignore[type-var]
        for number, (_, frame) in enumerate(frames):
            while upcoming and upcoming.frames.start <= number:
                opened.append(_OpenWindow(upcoming, video))
                opened[-1].learn_wanted(pipeline)
                upcoming = next(windows, None)
            for entry in opened:
                if number in entry.wanted:
                    entry.held[number] = frame
            while opened and opened[0].window.frames[-1] <= number:
                yield opened.popleft().excerpt()
    if opened or upcoming:
        raise DataError(f"{video.path}: the video is damaged, and stops decoding before its end. Encode it again.")
