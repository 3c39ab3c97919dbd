"""Ctrl-C and SIGTERM as requests to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from toolkit.errors import Stopped
from toolkit.runtime.ranks import world_size

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_Handler = Callable[[int, FrameType | None], object] | int | None


@contextmanager
def handling_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Send both signals to `handler` during the block."""
    earlier = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    try:
        for number in earlier:
            _install(number, lambda received, _: handler(received))
        yield
    finally:
        for number, previous in earlier.items():
            _install(number, signal.SIG_DFL if previous is None else previous)


def reclaim_sigterm() -> None:
    """Importing Paddle replaces the handler with one that prints a crash report and ends the process."""
    if callable(handler := signal.getsignal(signal.SIGTERM)):
        _install(signal.SIGTERM, handler)


def _install(number: int, handler: _Handler) -> None:
    if threading.current_thread() is not threading.main_thread():  # Python lets no other thread handle signals.
        return
    signal.signal(number, handler)
    if world_size() > 1 and sys.platform != "win32":
        # Paddle's store takes an interrupted read for a lost connection, so the system must resume the read.
        signal.siginterrupt(number, False)


def interrupt(number: int) -> None:
    """A handler under which SIGTERM unwinds the program as Ctrl-C does, so that scratch files and children go."""
    # Launchers repeat SIGTERM, which must not cut that short.
    if number == signal.SIGINT or not isinstance(sys.exc_info()[1], KeyboardInterrupt | Stopped):
        raise KeyboardInterrupt(f"Stopped by {signal.Signals(number).name}.")


class StopRequest:
    """A handler that only takes note, so that a loop can stop where it is safe to."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __call__(self, number: int) -> None:
        # Only a second Ctrl-C insists: launchers repeat SIGTERM several times a second.
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
