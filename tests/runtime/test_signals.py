import ctypes
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolkit.runtime.signals import StopRequest, handling_stop_signals, interrupt


def test_only_a_second_ctrl_c_insists():
    stop = StopRequest()
    with handling_stop_signals(stop):
        for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
            assert stop.signal == number
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.slow
def test_a_configs_import_of_paddle_is_quiet_and_leaves_sigterm_to_us():
    script = """
import signal
from toolkit.config.imports import run_imports
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
run_imports(["paddle"], "imports")
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n") and "ccache" not in done.stderr


def test_another_thread_leaves_the_handlers_alone():
    def handler_inside():
        with handling_stop_signals(StopRequest()):
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(handler_inside).result() == signal.getsignal(signal.SIGINT)


def test_a_repeated_sigterm_does_not_cut_the_cleaning_up_short():
    cleaned = []
    with pytest.raises(KeyboardInterrupt, match="Stopped by SIGTERM"), handling_stop_signals(interrupt):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)
    assert cleaned


@pytest.mark.skipif(sys.platform != "linux", reason="it calls libc")
@pytest.mark.parametrize(("ranks", "bytes_read"), [("1", -1), ("2", 1)])
def test_on_a_rank_a_signal_does_not_break_off_a_native_read(monkeypatch, ranks, bytes_read):
    def signal_then_answer():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        time.sleep(0.2)
        theirs.send(b".")

    monkeypatch.setenv("PADDLE_TRAINERS_NUM", ranks)
    (ours, theirs), stop = socket.socketpair(), StopRequest()
    with ours, theirs, handling_stop_signals(stop), ThreadPoolExecutor(1) as pool:
        pool.submit(signal_then_answer)
        assert ctypes.CDLL(None).read(ours.fileno(), ctypes.create_string_buffer(1), 1) == bytes_read
    assert stop.signal == signal.SIGTERM
