"""Bounds the delay behind a live source that is faster than the model, by leaving out work and saying so."""

import logging
import math
from collections.abc import Iterable, Iterator

from toolkit.inference.sliding import Stretch
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.stream import Frame, FrameStream

log = logging.getLogger(__name__)

_MOST_BACKLOG = 1.5
_MOST_BACKLOG_OF_MOMENTS = 4.0  # Each gap costs such a model its context, so it takes few long ones.
_SECONDS_BETWEEN_WARNINGS = 60


def windows_kept(stream: FrameStream, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """After each window, passes over the video that waits beyond the limit. So some windows are always scored."""
    drops, covered, resume, broken = _Drops(stream, "window(s)"), math.inf, -math.inf, False
    for stretch in stretches:
        broken |= stretch.after_gap
        if stretch.end < resume:
            drops.count += 1
            continue
        drops.mention(stretch.end)
        yield stretch._replace(after_gap=broken or (resume > covered and stretch.start > covered + SLACK))
        covered, resume, broken = stretch.end, stretch.end + stream.backlog() - _MOST_BACKLOG, False
    drops.mention(math.inf)


def frames_kept(stream: FrameStream, frames: Iterable[Frame]) -> Iterator[Frame]:
    """For a model that works by moments: once too much is waiting, passes over all of it."""
    drops, resume, broken = _Drops(stream, "frame(s), with their windows,"), -math.inf, False
    for frame in frames:
        if frame.time < resume:
            drops.count, broken = drops.count + 1, True
            continue
        drops.mention(frame.time)
        yield frame._replace(after_gap=frame.after_gap or broken)
        broken = False
        if (backlog := stream.backlog()) > _MOST_BACKLOG_OF_MOMENTS:
            resume = frame.time + backlog
    drops.mention(math.inf)


class _Drops:
    def __init__(self, stream: FrameStream, what: str) -> None:
        self._path, self._what = stream.path, what
        self.count, self._said, self._quiet_until = 0, 0, -math.inf

    def mention(self, now: float) -> None:
        if self.count > self._said and now >= self._quiet_until:
            self._said, self._quiet_until = self.count, now + _SECONDS_BETWEEN_WARNINGS
            log.warning(
                "%s: the model is slower than the stream, and has dropped %d %s so far to keep up. Short events may "
                "be missed. Use a smaller picture or a faster model.",
                *(self._path, self.count, self._what),
            )
