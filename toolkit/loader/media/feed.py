"""Receives a stream's packets on a thread of its own, so that the source never waits for the model."""

import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import av
import av.logging
from av.container import InputContainer

from toolkit.errors import DataError
from toolkit.loader.media.addresses import Address
from toolkit.loader.media.checks import cause
from toolkit.loader.media.connection import Connection, Pace

log = logging.getLogger(__name__)

_MOST_DELAY = 10.0
_MOST_BYTES, _MOST_PACKETS = 2**27, 2**13
_POLL_SECONDS = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0
_SECONDS_BETWEEN_WARNINGS = 60
_FIRST_BURST = 5.0  # A live server may send this much of the past at once.


class Received(NamedTuple):
    packet: av.Packet
    connection: Connection
    arrival: float
    """As `time.monotonic()`."""
    after_gap: bool


class Feed:
    """A bounded queue of packets. When it is full a recording waits, and a live source loses its oldest."""

    def __init__(self, address: Address, stopped: Callable[[], bool]) -> None:
        self._address, self._stopped = address, stopped
        self._queue: deque[Received] = deque()
        self._changed = threading.Condition()
        self._bytes, self._warned = 0, -float("inf")
        self._closed = self._ended = self._delivered = self._needs_keyframe = False
        self._seemed_a_file, self._first_packet = False, b""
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
        address, pause = self._address, _FIRST_PAUSE
        while True:
            fault = self._connect_once(pace := Pace())
            if self._closed:
                return
            if not self._delivered:
                raise DataError(
                    f"{address.name}: cannot be opened as a video stream ({fault or 'it is empty'}). {address.advice}"
                )
            if not address.reconnects:
                if fault:
                    raise DataError(f"{address.name}: the video breaks off before its end ({fault}).")
                return
            if self._seemed_a_file and not pace.seconds:
                log.info("%s came faster than real time and has nothing new, so it is taken for a file.", address.name)
                return
            self._seemed_a_file = not fault and pace.leads_by(0)
            if self._lost_at is None:
                self._lost_at, pause = time.monotonic(), _FIRST_PAUSE
                if not self._seemed_a_file:
                    why = fault or "the source ended it"
                    log.warning("%s: the connection is lost (%s). Reconnecting until it is back.", address.name, why)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _connect_once(self, pace: Pace) -> str | None:
        """What went wrong; None if the source ended the stream."""
        address, connection, began = self._address, None, time.monotonic()
        self._ffmpeg_log.clear()
        try:
            with address.open() as container:
                connection, pace.waited = Connection(address, container), time.monotonic() - began
                self._receive(container, connection, pace)
        except av.ExitError:
            return "it sent nothing for too long"
        except (av.FFmpegError, OSError) as error:  # Its text has the URL, so it is never chained to another.
            # This is also how FFmpeg tells the end of a body whose length the server did not state.
            if not (connection and address.reconnects and error.errno == errno.EIO):
                return cause(error)
        except DataError:
            if not self._delivered:
                raise
            return "it has no video"
        if connection:
            connection.is_recording |= not address.reconnects or pace.leads_by(0)
        return None

    def _receive(self, container: InputContainer, connection: Connection, pace: Pace) -> None:
        asked = time.monotonic()
        with suppress(IndexError):  # PyAV trips on its last step if a stream appeared in mid-file.
            packets = (packet for packet in container.demux(container.streams[connection.index]) if packet.size)
            for number, packet in enumerate(packets):
                if self._closed or (number == 0 and self._starts_again(packet)):
                    return
                pace.waited += time.monotonic() - asked
                pace.add(packet, connection)
                connection.is_recording |= pace.leads_by(_FIRST_BURST)
                self._put(packet, connection)
                self._ffmpeg_log.clear()
                asked = time.monotonic()

    def _starts_again(self, first: av.Packet) -> bool:
        """A server may state no length for a file. Asked again, it sends the same, and a camera does not."""
        before, self._first_packet = self._first_packet, bytes(first)
        return self._seemed_a_file and before == self._first_packet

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
