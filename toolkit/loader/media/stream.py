"""Frames in the order they come, from a source whose end need not be known."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from toolkit.loader.media.excerpt import SLACK


class Frame(NamedTuple):
    time: float
    """Seconds since the stream's first frame. It never goes back, even over a reconnection."""
    pixels: np.ndarray
    """uint8 RGB."""
    clock: float | None = None
    """When a live source delivered it, as `time.time()`."""
    after_gap: bool = False
    """Whether frames were lost just before it."""


class FrameStream(Protocol):
    path: str
    """Its name in results and errors, without any password."""
    size: tuple[int, int]
    fps: float

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        """Can be called once. With a `rate`, only the first frame of each `1 / rate` seconds is converted and given."""

    def backlog(self) -> float:
        """The seconds of video that have arrived and wait. Always 0 for a source that waits for its reader."""

    def close(self) -> None: ...


class Metronome:
    """Whether a time is the first of its `1 / rate` seconds."""

    def __init__(self, rate: float | None) -> None:
        self._rate, self._beat = rate, -1

    def __call__(self, time: float) -> bool:
        if self._rate is None:
            return True
        last, self._beat = self._beat, math.floor((time + SLACK) * self._rate)
        return self._beat > last
