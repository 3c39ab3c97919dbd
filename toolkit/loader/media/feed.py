"""Receives a stream's packets on a thread of its own, so that the source never waits for the model."""

import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext

from toolkit.errors import DataError
from toolkit.loader.media.addresses import Address
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS, cause, check_pixels
from toolkit.loader.media.demuxer import _decoder_of
from toolkit.loader.media.display import aspect_of

log = logging.getLogger(__name__)

_MOST_DELAY = 10.0
_MOST_BYTES, _MOST_PACKETS = 2**27, 2**13
_POLL_SECONDS = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0
_SECONDS_BETWEEN_WARNINGS = 60
_FIRST_BURST = 5.0  # A live server may send this much of the past at once.
_DEFAULT_FPS = 25.0
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS.


class Connection:
    """What decoding needs of an open container, which the feed's thread may close at any time."""

    def __init__(self, address: Address, container: InputContainer) -> None:
        films = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
        if not films or films[0].codec_context is None:
            raise DataError(f"{address.name}: it has no video that FFmpeg can decode.")
        stream = min(films, key=lambda each: not each.disposition & Disposition.default)
        check_pixels(address.name, (stream.codec_context.width, stream.codec_context.height), MAX_VIDEO_PIXELS)
        self.decoder: VideoCodecContext = _decoder_of(stream)
        self.decoder.thread_count, self.decoder.options = 1, {"max_pixels": str(MAX_VIDEO_PIXELS)}
        self.format, self.index, self.aspect = container.format.name.split(",")[0], stream.index, aspect_of(stream)
        self.tick = float(stream.time_base or 0)
        bare = container.format.flags & _NO_TIMESTAMPS
        self.fps = float(
            (bare and self.decoder.framerate) or stream.average_rate or stream.guessed_rate or _DEFAULT_FPS
        )
        self.timed_by_arrival = address.reconnects and bool(bare or self.format == "mpjpeg")
        """FFmpeg would time these pictures at 25 a second, whatever the camera's rate."""
        self.may_be_recording = address.may_be_recording and self.format != "mpjpeg"
        known_size = not address.reconnects and (container.size or 0) > 0
        self.is_recording = self.may_be_recording and (bool(container.duration) or known_size)
        """A recording loses nothing by waiting for its reader."""


class Received(NamedTuple):
    packet: av.Packet
    connection: Connection
    arrival: float
    """As `time.monotonic()`."""
    after_gap: bool


@dataclass
class _Pace:
    """How much video a connection has given, and how long that was waited for. Only a recording outruns the clock."""

    waited: float = 0.0
    first: float | None = None
    seconds: float = 0.0

    def add(self, packet: av.Packet, connection: Connection) -> None:
        now = self.seconds + 1 / connection.fps if packet.dts is None else packet.dts * connection.tick
        self.first = (0.0 if packet.dts is None else now) if self.first is None else self.first
        self.seconds = now if packet.dts is None else now - self.first

    def leads_by(self, seconds: float) -> bool:
        return self.seconds > 2 * self.waited + seconds


class Feed:
    """A bounded queue of packets. When it is full a recording waits, and a live source loses its oldest."""

    def __init__(self, address: Address, stopped: Callable[[], bool]) -> None:
        self._address, self._stopped = address, stopped
        self._queue: deque[Received] = deque()
        self._changed = threading.Condition()
        self._bytes, self._warned = 0, -float("inf")
        self._closed = self._ended = self._delivered = self._needs_keyframe = False
        self._error: Exception | None = None
        self._lost_at: float | None = None
        threading.Thread(target=self._run, name="feed", daemon=True).start()

    def received(self) -> Iterator[Received | None]:
        """The packets to the stream's end, and None whenever none has come for a moment."""
        while not (self._closed or self._stopped()):
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._ended, _POLL_SECONDS)
                if self._ended and not self._queue:
                    break
                item = self._take() if self._queue else None
            yield item
        if self._error and not self._queue:
            raise self._error

    def backlog(self) -> float:
        with self._changed:
            if not self._queue or self._queue[0].connection.is_recording:
                return 0.0
            return time.monotonic() - self._queue[0].arrival

    def close(self) -> None:
        self._closed = True

    def _run(self) -> None:
        try:
            # FFmpeg's log quotes URLs with their passwords, and the calling program may have switched it on.
            with av.logging.Capture() as self._ffmpeg_log:
                self._keep_connected()
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _keep_connected(self) -> None:
        name, pause = self._address.name, _FIRST_PAUSE
        while not self._closed and (fault := self._connect_once()):
            if self._lost_at is None:
                log.warning("%s: the connection is lost (%s). Reconnecting until it is back.", name, fault)
                self._lost_at, pause = time.monotonic(), _FIRST_PAUSE
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _connect_once(self) -> str | None:
        """Why to connect again; None at the end of the stream."""
        address, connection, pace = self._address, None, _Pace()
        self._ffmpeg_log.clear()
        try:
            began = time.monotonic()
            with address.open() as container:
                connection, pace.waited = Connection(address, container), time.monotonic() - began
                self._receive(container, connection, pace)
            fault = None
        except (av.FFmpegError, OSError) as error:  # Its text has the URL, so it is never chained to another.
            # This is also how FFmpeg tells that a server has come to the end of a body whose length it did not state.
            ended = connection and address.reconnects and error.errno == errno.EIO
            fault = (
                None if ended else "it sent nothing for too long" if isinstance(error, av.ExitError) else cause(error)
            )
        except DataError:
            if not self._delivered:
                raise
            fault = "it has no video"
        if not (self._delivered or self._closed):
            raise DataError(
                f"{address.name}: cannot be opened as a video stream ({fault or 'it is empty'}). {address.advice}"
            )
        if connection:
            connection.is_recording |= not address.reconnects or (connection.may_be_recording and pace.leads_by(0))
        if not (connection and connection.is_recording):
            return None if self._closed else fault or "the source ended it"
        if fault:
            raise DataError(f"{address.name}: the video breaks off before its end ({fault}).")
        if address.reconnects and not self._closed:
            log.info("%s is taken to be a recording and not a camera, so it is read once.", address.name)
        return None

    def _receive(self, container: InputContainer, connection: Connection, pace: _Pace) -> None:
        if self._delivered:  # A camera that comes back with a burst is no recording for that.
            connection.may_be_recording = connection.is_recording = False
        asked = time.monotonic()
        with suppress(IndexError):  # PyAV trips on its last step if a stream appeared in mid-file.
            for packet in container.demux(container.streams[connection.index]):
                if self._closed:
                    return
                if packet.size:
                    pace.waited += time.monotonic() - asked
                    pace.add(packet, connection)
                    connection.is_recording |= connection.may_be_recording and pace.leads_by(_FIRST_BURST)
                    self._put(packet, connection)
                    self._ffmpeg_log.clear()
                    asked = time.monotonic()

    def _put(self, packet: av.Packet, connection: Connection) -> None:
        now = time.monotonic()
        if self._lost_at is not None:
            log.warning("%s: reconnected after %.0f s.", self._address.name, now - self._lost_at)
        self._lost_at, self._delivered = None, True
        with self._changed:
            while connection.is_recording and self._is_full() and not self._closed:
                self._changed.wait(_POLL_SECONDS)
            if not connection.is_recording and (self._is_full() or self.backlog() > _MOST_DELAY):
                self._skip_ahead(now)
            if packet.is_keyframe or not self._needs_keyframe:
                self._queue.append(Received(packet, connection, now, after_gap=self._needs_keyframe))
                self._bytes, self._needs_keyframe = self._bytes + packet.size, False
                self._changed.notify_all()

    def _is_full(self) -> bool:
        return self._bytes > _MOST_BYTES or len(self._queue) >= _MOST_PACKETS

    def _take(self) -> Received:
        self._bytes -= self._queue[0].packet.size
        self._changed.notify_all()
        return self._queue.popleft()

    def _skip_ahead(self, now: float) -> None:
        """Drops at least half of the queue, and then all up to a keyframe, where decoding can begin again."""
        for _ in range(-(-len(self._queue) // 2)):
            self._take()
        while self._queue and not self._queue[0].packet.is_keyframe:
            self._take()
        if self._queue:
            self._queue[0] = self._queue[0]._replace(after_gap=True)
        self._needs_keyframe = not self._queue
        if now - self._warned > _SECONDS_BETWEEN_WARNINGS:
            self._warned = now
            log.warning("%s: reading is behind the stream, so frames are dropped to catch up.", self._address.name)
