import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolkit.runtime.signals import StopRequest, handling_stop_signals


def test_only_a_second_ctrl_c_insists():
    stop = StopRequest()
    with handling_stop_signals(stop):
        for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
            assert stop.signal == number
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_another_thread_leaves_the_handlers_alone():
    def handler_inside():
        with handling_stop_signals(StopRequest()):
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(handler_inside).result() == signal.getsignal(signal.SIGINT)
