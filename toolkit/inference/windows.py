"""Slides a window over a video, in one decoding pass that keeps only the frames still wanted."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from toolkit.errors import ConfigError, DataError
from toolkit.loader.media.excerpt import SLACK, Excerpt, frames_between
from toolkit.loader.media.source import FrameSource
from toolkit.loader.media.video import VideoReader

# The frames of a source that the pipeline is going to read.
Planner = Callable[[FrameSource], Iterable[int]]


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
    def __init__(self, window: Window, video: VideoReader, plan: Planner) -> None:
        self.window, self._video = window, video
        self._held: dict[int, np.ndarray] = {}
        self._wanted = {window.frames[index] for index in plan(self.excerpt())}

    def offer(self, number: int, frame: np.ndarray) -> None:
        if number in self._wanted:
            self._held[number] = frame

    def excerpt(self) -> FrameSource:
        return Excerpt(self._video, self.window.frames, self._fetch)

    def _fetch(self, numbers: list[int]) -> list[np.ndarray]:
        # Only a user's own sampler asks for frames that the plan did not foresee.
        if missing := sorted(set(numbers) - self._held.keys()):
            self._held.update(zip(missing, self._video.read(missing), strict=True))
        return [self._held[number] for number in numbers]


def video_excerpts(
    video: VideoReader, windows: Iterator[Window], plan: Planner
) -> Iterator[tuple[Window, FrameSource]]:
    """Each window as soon as its last frame is decoded, holding only the frames that `plan` names."""
    opened: deque[_OpenWindow] = deque()
    upcoming = next(windows, None)
    for number, (_, frame) in enumerate(video.frames()):
        while upcoming and upcoming.frames.start <= number:
            opened.append(_OpenWindow(upcoming, video, plan))
            upcoming = next(windows, None)
        for entry in opened:
            entry.offer(number, frame)
        while opened and opened[0].window.frames[-1] <= number:
            done = opened.popleft()
            yield done.window, done.excerpt()
    if opened or upcoming:
        raise DataError(f"{video.path}: the video is damaged, and stops decoding before its end. Encode it again.")
