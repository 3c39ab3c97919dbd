"""Ends a job in which a rank has died, failed or stalled, and says which.

Collectives block for ever or fail without naming anyone, so each rank also keeps a socket to rank 0, served by a
thread. Rank 0 judges the others, and they judge only rank 0.
"""

import json
import logging
import os
import secrets
import select
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import psutil

from toolkit.errors import JobError, ReelkitError
from toolkit.runtime import ranks
from toolkit.runtime.lifeline import tell_parent

log = logging.getLogger(__name__)

STEP_TIMEOUT = 600.0
FIRST_STEP_TIMEOUT = 1800.0
_TICK = 0.2
_CONNECT_SECONDS = 60.0
_SILENCE = 2.0  # A rank that has missed this many seconds of ticks is frozen, or cut off.
_GRACE = 5.0  # Ranks that raise the same error do so within this time of each other.

_beats = 0


def beat() -> None:
    """Record that this rank has finished a step."""
    global _beats
    _beats += 1


@contextmanager
def watched(step_timeout: float = STEP_TIMEOUT, first_step_timeout: float = FIRST_STEP_TIMEOUT) -> Iterator[None]:
    """Watch the ranks while all of them run the block. Some rank must call `beat` within each timeout."""
    if not ranks.in_group():
        yield
        return
    watchdog = _Watchdog(_connect(), step_timeout, max(step_timeout, first_step_timeout))
    watchdog.start()
    try:
        yield
        ranks.barrier()
    except BaseException as error:
        watchdog.report(error)
        watchdog.leave(failed=True)
        raise
    watchdog.leave(failed=False)


@dataclass
class Pulse:
    """What is known of one rank."""

    rank: int
    beats: int = 0
    waiting: bool = False
    where: str = ""
    heard: float = field(default_factory=time.monotonic)


def blame(pulses: list[Pulse], now: float) -> str:
    """Say which rank holds up a job that has stopped moving."""
    if silent := [str(pulse.rank) for pulse in pulses if now - pulse.heard > _SILENCE]:
        return f"rank {', '.join(silent)} does not answer"
    # On a GPU a waiting rank need not be inside a collective, but it has run ahead of the one that it waits for.
    last = min(pulses, key=lambda pulse: (pulse.waiting, pulse.beats))
    return f"rank {last.rank} has stalled at {last.where}"


class _Link:
    """JSON lines to and from another rank."""

    def __init__(self, connection: socket.socket, rank: int) -> None:
        self.connection = connection
        self.pulse = Pulse(rank)
        self._unread = b""

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # The reading side notices a lost peer.
            if select.select([], [self], [], 0)[1]:  # A frozen peer's buffer fills up.
                self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[dict[str, Any]] | None:
        """The messages that have arrived, or None once the peer is gone."""
        try:
            data = self.connection.recv(1 << 16)
        except OSError:
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [json.loads(line) for line in lines] if data else None


def _connect() -> list[_Link]:
    """Rank 0's link to every other rank, or another rank's link to rank 0."""
    if ranks.rank() > 0:
        address, tokens = ranks.broadcast((("", 0), [b""]))
        connection = socket.create_connection(address, _CONNECT_SECONDS)
        connection.sendall(tokens[ranks.rank()])
        return [_Link(connection, 0)]
    host = os.environ["PADDLE_CURRENT_ENDPOINT"].rpartition(":")[0]
    tokens = [secrets.token_bytes(16) for _ in range(ranks.world_size())]
    with socket.create_server((host, 0), backlog=len(tokens)) as server:
        ranks.broadcast((server.getsockname(), tokens))
        return _accept(server, tokens)


def _accept(server: socket.socket, tokens: list[bytes]) -> list[_Link]:
    server.settimeout(_CONNECT_SECONDS)
    expected = {token: rank for rank, token in enumerate(tokens) if rank > 0}
    links = []
    while expected:
        try:
            connection, _ = server.accept()
            connection.settimeout(_CONNECT_SECONDS)
            token = connection.recv(len(tokens[0]))
        except TimeoutError:
            host, port = server.getsockname()
            raise JobError(
                f"Rank {min(expected.values())} did not reach rank 0 at {host}:{port}. "
                "The machines of a job must be able to open TCP connections to each other on any port."
            ) from None
        if token in expected:
            links.append(_Link(connection, expected.pop(token)))
        else:
            connection.close()
    return links


class _Watchdog(threading.Thread):
    def __init__(self, links: list[_Link], step_timeout: float, first_step_timeout: float) -> None:
        super().__init__(name="watchdog", daemon=True)
        self._links = links
        self._timeouts = step_timeout, first_step_timeout
        self._watched = threading.get_ident()
        self._first_beat = _beats
        self._progress, self._moved = 0, time.monotonic()
        self._failure: tuple[float, str, int] | None = None
        self._own_error: tuple[str, int] | None = None
        self._done = threading.Event()

    def run(self) -> None:
        while not self._done.wait(_TICK):
            for link in select.select(self._links, [], [], 0)[0]:
                self._listen(link)
            if self._own_error and not self._links:
                return  # Rank 0 has an error of its own to show, so this one takes its ordinary way out.
            own = self._own_pulse()
            for link in self._links:
                link.send(pulse=[own.beats, own.waiting, own.where], failure=self._own_error)
            self._judge(own)

    def leave(self, failed: bool) -> None:
        self._done.set()
        self.join()
        for link in self._links:
            link.send(left=failed)
            link.connection.close()

    def report(self, error: BaseException) -> None:
        """Let rank 0 show this rank's error, unless the error only follows from the loss of another rank."""
        ours = isinstance(error, ReelkitError | JobError | KeyboardInterrupt)
        if not ours:
            self.join(5 * _TICK)
        if ranks.rank() > 0:
            if self._failure and not ours:
                self._end_job(*self._failure[1:])
            text = str(error) if ours else "".join(traceback.format_exception(error)).strip()
            self._own_error = text or type(error).__name__, 2 if isinstance(error, ReelkitError) else 1
            self.join(4 * _GRACE)

    def _listen(self, link: _Link) -> None:
        messages = link.receive()
        if messages is None:
            self._end_job(f"The job has ended because rank {link.pulse.rank} died. It may have run out of memory.")
        for message in messages:
            if "pulse" in message:
                link.pulse = Pulse(link.pulse.rank, *message["pulse"])
            if "verdict" in message:
                self._end_job(*message["verdict"])
            if message.get("failure"):
                text, status = message["failure"]
                self._expect_failure(f"Rank {link.pulse.rank} failed: {text}", status)
            if "left" in message:
                self._links.remove(link)
                link.connection.close()
                if message["left"]:
                    self._expect_failure(f"Rank {link.pulse.rank} failed.", 1)

    def _expect_failure(self, message: str, status: int) -> None:
        """End the job, unless this rank soon raises an error itself."""
        self._failure = self._failure or (time.monotonic() + _GRACE, message, status)

    def _judge(self, own: Pulse) -> None:
        now = time.monotonic()
        if self._failure and now > self._failure[0]:
            self._end_job(*self._failure[1:])
        if self._failure or not self._links:
            return
        pulses = [own, *(link.pulse for link in self._links)]
        progress = sum(pulse.beats for pulse in pulses)
        if progress != self._progress:
            self._progress, self._moved = progress, now
        first = progress == 0
        timeout = self._timeouts[first]
        if now - self._moved > timeout and (own.rank == 0 or now - pulses[-1].heard > max(timeout, _SILENCE)):
            self._end_job(
                f"The job has ended because {blame(pulses, now)}: no step has finished in {timeout:g} seconds. "
                f"If a step can take that long, raise PARALLEL.{'first_' if first else ''}step_timeout."
            )

    def _own_pulse(self) -> Pulse:
        frame = sys._current_frames()[self._watched]
        stack = [(outer.f_code.co_filename, line, outer.f_code.co_name) for outer, line in traceback.walk_stack(frame)]
        collectives = os.path.join("paddle", "distributed", "communication")
        waiting = stack[0][2] in ("backward", "meet") or any(collectives in file for file, _, _ in stack)
        file, line, function = next((place for place in stack if not _in_library(place[0])), stack[0])
        return Pulse(ranks.rank(), _beats - self._first_beat, waiting, f"{file}:{line} in {function}")

    def _end_job(self, message: str, status: int = 1) -> NoReturn:
        if not tell_parent(status, message):
            log.error(message)
        for link in self._links:
            link.send(verdict=[message, status])
        exit_now(status)


def _in_library(file: str) -> bool:
    return f"{os.sep}paddle{os.sep}" in file or (
        "-packages" not in file and file.startswith(os.path.dirname(os.__file__))
    )


def exit_now(status: int) -> NoReturn:
    """End this process and its children from any thread; the main one may be stuck in a collective."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(status)
