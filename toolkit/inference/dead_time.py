"""The time in a recording that --events passes over, because its picture is blank or frozen."""

import math
from collections.abc import Iterable, Iterator, Sequence

from toolkit.inference.events import Scored
from toolkit.inference.picture_check import OK, PictureCheck
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.stream import Frame, FrameStream

Stretch = tuple[float, float]


class Checked:
    """A stream that gives all its frames, and notes in `dead` when they showed nothing."""

    def __init__(self, stream: FrameStream, dead: list[Stretch]) -> None:
        self.path, self.size, self.fps = stream.path, stream.size, stream.fps
        self._stream, self._dead, self._check = stream, dead, PictureCheck()

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        for frame in self._stream.frames(size, rate):
            self._check.add(frame)
            self._note()
            yield frame
        self._check.finish()
        self._note()

    def backlog(self) -> float:
        return self._stream.backlog()

    def close(self) -> None:
        self._stream.close()

    def _note(self) -> None:
        check, was_dead = self._check, bool(self._dead) and self._dead[-1][1] == math.inf
        if was_dead and check.status == OK:
            self._dead[-1] = self._dead[-1][0], check.since
        elif not was_dead and check.status != OK:
            self._dead.append((check.since, math.inf))


def outside(windows: Iterable[Scored], dead: Sequence[Stretch]) -> Iterator[Scored]:
    """The windows that overlap none of these stretches, which are in order."""
    stretches, skipped = iter(dead), False
    start = end = -math.inf
    for window in windows:
        while window.start + SLACK >= end:
            start, end = next(stretches, (math.inf, math.inf))
        if works := window.end - SLACK <= start:
            yield window._replace(after_gap=True) if skipped else window
        skipped = not works
