"""One client's connection, in the times when no request of its is in the app's hands."""

import asyncio
import socket

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from toolkit.serving.limits import Limits


class Connection(H11Protocol):
    """uvicorn's only timer starts after an answer and stops at the next byte, so a stalled client would stay."""

    limits: Limits
    _timer: asyncio.TimerHandle | None = None

    @classmethod
    def under(cls, limits: Limits) -> type["Connection"]:
        return type(cls.__name__, (cls,), {"limits": limits})

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # An answer's head and body are two writes, and the body would wait 40 ms for the head to be acknowledged.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._start_timer()

    def on_response_complete(self) -> None:
        self._start_timer()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def _start_timer(self) -> None:
        # A browser sends all of an upload before it reads the refusal, so that gets an upload's time.
        transferring = self.conn.their_state is h11.SEND_BODY or self.transport.get_write_buffer_size()
        seconds = self.limits.upload_seconds
        self._stop_timer()
        self._timer = self.loop.call_later(
            seconds if transferring else min(seconds, self.limits.header_seconds), self._drop_if_stalled
        )

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _drop_if_stalled(self) -> None:
        if not self.cycle or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()
