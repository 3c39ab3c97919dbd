"""Ctrl-C and SIGTERM as requests to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handling_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Send both signals to `handler` during the block. Python delivers signals to the main thread only."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {number: signal.signal(number, lambda received, _: handler(received)) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


class StopRequest:
    """A handler that only takes note, so that a loop can stop where it is safe to."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __call__(self, number: int) -> None:
        # Only a second Ctrl-C insists: launchers repeat SIGTERM several times a second.
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
