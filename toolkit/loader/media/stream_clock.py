"""Times the frames of a stream as they come, as `index.py` times those of a whole file."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av

from toolkit.loader.media.connection import Connection

_LONGEST_REORDERING = 16
_LONGEST_JUMP = 5.0
# Elsewhere the stamps may be in the order of decoding, which is not that of showing.
_STAMPED_AS_SHOWN = {"mov", "matroska", "mpegts", "flv", "rtsp", "hls", "dash", "nut"}


class Decoded(NamedTuple):
    frame: av.VideoFrame
    stamp: float | None
    """In seconds, by the source's clock."""
    arrival: float
    connection: Connection
    after_gap: bool


def in_order(frames: Iterable[Decoded | None]) -> Iterator[Decoded | None]:
    """Hands out the stamps in rising order. That means holding frames back, so only where it may be needed."""
    held: deque[Decoded] = deque()
    stamps: list[float] = []

    def release(keep: int) -> Iterator[Decoded]:
        while len(held) > keep:
            yield held.popleft()._replace(stamp=heapq.heappop(stamps))

    for item in frames:
        if item is None:
            yield item
        elif item.stamp is None or item.connection.format in _STAMPED_AS_SHOWN or item.connection.timed_by_arrival:
            yield from release(0)
            yield item
        else:
            yield from release(0 if item.after_gap else len(held))
            held.append(item)
            heapq.heappush(stamps, item.stamp)
            yield from release(_LONGEST_REORDERING if item.connection.decoder.has_b_frames else 0)
    yield from release(0)


class StreamClock:
    """Seconds since the first frame. Stamps that repeat, go back or leap are mended."""

    def __init__(self, live: bool) -> None:
        self._live = live
        self._last: Decoded | None = None
        self._time = self._origin = 0.0

    def time_of(self, item: Decoded) -> float:
        last, self._last, connection = self._last, item, item.connection
        stamp = item.arrival if connection.timed_by_arrival and not connection.is_recording else item.stamp
        if last is None:
            self._origin = stamp or 0.0
            return 0.0
        period, passed = 1 / connection.fps, item.arrival - last.arrival
        time = None if stamp is None or last.stamp is None else stamp - self._origin
        furthest = passed + _LONGEST_JUMP if self._live and not connection.is_recording else math.inf
        if connection is not last.connection or (time is None and item.after_gap):
            time = self._time + max(passed, period)
        elif time is None or not self._time - _LONGEST_REORDERING * period <= time <= self._time + furthest:
            time = self._time + period
        elif time <= self._time:  # The stamps after a repeated one are right again, so the origin stays.
            self._time += 1e-6 if connection.timed_by_arrival else period
            return self._time
        self._time, self._origin = time, (stamp or 0.0) - time
        return time
