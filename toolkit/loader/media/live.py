"""A camera, a URL or a pipe as frames, shown and timed as those of a file are."""

import io
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from toolkit.errors import DataError
from toolkit.loader.media.addresses import Address
from toolkit.loader.media.aperture import hidden_border
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS, check_pixels
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.connection import Connection
from toolkit.loader.media.decoding import numbered
from toolkit.loader.media.display import Display, deep_values, is_deep
from toolkit.loader.media.feed import Feed, Received
from toolkit.loader.media.stream import Frame, Metronome
from toolkit.loader.media.stream_clock import Decoded, StreamClock, in_order
from toolkit.loader.media.tones import Levels, Spread

log = logging.getLogger(__name__)

_PACKETS_REMEMBERED = 256
_SILENCE, _SEGMENT_SILENCE = 5.0, 20.0  # A playlist sends nothing between its segments.
_FRAMES_TIMED, _SECONDS_TIMED = 10, 0.5


class LiveStream:
    """Waits for the first frame. Its frames end when the source does, or as soon as `stopped()` is true."""

    def __init__(self, address: Address, stopped: Callable[[], bool]) -> None:
        self.path, self._address, self._feed = address.name, address, Feed(address, stopped)
        self._damaged, self._spread, self._scaler = 0, list[Spread](), VideoReformatter()
        self._decoded = in_order(self._decode())
        try:
            self._first = self._first_frames()
            if not self._first:
                raise DataError(f"{self.path}: it ended before any frame could be decoded. {address.advice}")
            self.size, self.fps = self._display_of(self._first[0]).size, self._rate()
            check_pixels(self.path, self.size, MAX_VIDEO_PIXELS)
        except BaseException:
            self.close()
            raise

    def frames(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame]:
        return filter(None, self.frames_or_silence(size, rate))

    def frames_or_silence(self, size: tuple[int, int], rate: float | None = None) -> Iterator[Frame | None]:
        """Also gives None, again and again, while a live source has sent no frame for some seconds."""
        clock, due, live = StreamClock(self._address.reconnects), Metronome(rate), self._address.reconnects
        display, connection, gap = self._display_of(self._first[0]), self._first[0].connection, False
        patience = max(_SEGMENT_SILENCE if connection.format in ("hls", "dash") else _SILENCE, 4 / self.fps)
        first, self._first, heard = self._first, [], time.monotonic()
        for item in itertools.chain(first, self._decoded):
            if item is None:
                if live and time.monotonic() - heard > patience:
                    yield None
                continue
            heard = time.monotonic()
            if item.connection is not connection:
                display, connection = self._display_of(item), item.connection
            seconds, gap = clock.time_of(item), gap or item.after_gap
            if due(seconds):
                pixels = self._shown(display, item.frame, size)
                delivered = time.time() - (time.monotonic() - item.arrival)
                yield Frame(seconds, pixels, delivered if live else None, gap)
                gap = False
        if self._damaged:
            log.warning("%s: %d of its packets were damaged.", self.path, self._damaged)

    def backlog(self) -> float:
        return self._feed.backlog()

    def close(self) -> None:
        self._feed.close()

    def _first_frames(self) -> list[Decoded]:
        """One, or enough to measure the rate of a camera that states none."""
        first: list[Decoded] = []
        for item in filter(None, self._decoded):
            first.append(item)
            seconds = item.arrival - first[0].arrival
            if not item.connection.timed_by_arrival or len(first) >= _FRAMES_TIMED or seconds > 4 * _SECONDS_TIMED:
                break
        return first

    def _rate(self) -> float:
        """FFmpeg's probing hands over the first frames at once, and then the stated rate is all there is."""
        seconds = self._first[-1].arrival - self._first[0].arrival
        return (len(self._first) - 1) / seconds if seconds > _SECONDS_TIMED else self._first[0].connection.fps

    def _display_of(self, item: Decoded) -> Display:
        frame, connection = item.frame, item.connection
        head = io.BytesIO(self._address.head)
        border = hidden_border(head, connection.format, connection.index, frame.width, frame.height)
        return Display.of_frame(self.path, frame, connection.aspect, border)

    def _shown(self, display: Display, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        if is_deep(frame):
            say_once(
                self.path,
                "its values have more than 8 bits, and a stream can be stretched only between the extremes seen so "
                "far, so its answers may differ from a file's. Convert it to 8 bits on a fixed scale",
            )
            seen = np.array([*self._spread, Spread.of(deep_values(self.path, frame, self._scaler))])
            self._spread = [Spread(*np.fmin.reduce(seen)), Spread(*np.fmax.reduce(seen))]
            if (levels := Levels.of(self.path, self._spread)) != (0, 65535):
                display = replace(display, levels=levels)
        return display.show(frame, size, self._scaler)

    def _decode(self) -> Iterator[Decoded | None]:
        """Each frame with the stamp and the arrival of the packet that it came from."""
        connection: Connection | None = None
        known: dict[int, tuple[float | None, float]] = {}
        numbers, gap = itertools.count(), False

        def decoded(connection: Connection, packet: av.Packet | None) -> Iterator[Decoded]:
            nonlocal gap
            try:
                frames = connection.decoder.decode(packet)
            except av.FFmpegError:
                self._damaged += 1
                return
            for frame in frames:
                stamp, arrival = known.get(-1 if frame.pts is None else frame.pts, (None, time.monotonic()))
                yield Decoded(frame, stamp, arrival, connection, gap)
                gap = False

        for item in self._feed.received():
            if item is None:
                yield None
                continue
            if connection and (item.after_gap or item.connection is not connection):
                yield from decoded(connection, None)
                connection.decoder.flush_buffers()
                gap = True
            connection, number = item.connection, next(numbers)
            known[number] = _stamp_of(item), item.arrival
            known.pop(number - _PACKETS_REMEMBERED, None)
            yield from decoded(connection, numbered(item.packet, number))
        if connection:
            yield from decoded(connection, None)


def _stamp_of(item: Received) -> float | None:
    ticks = item.packet.dts if item.packet.pts is None else item.packet.pts
    return None if ticks is None or not item.connection.tick else ticks * item.connection.tick
