"""`main.py --serve` as a real process, on a free loopback port."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.tiny import main_command


@contextmanager
def running_server(weights, **environment):
    """Yields the address and the process, and checks that Ctrl-C then ends it cleanly."""
    command = main_command("--serve", "-w", weights, "--port", 0)
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield _address(process), process
            process.send_signal(signal.SIGINT)
            log = process.communicate(timeout=60)[1]
            assert process.returncode == 0 and "Traceback" not in log, log
        finally:
            process.kill()


def _address(process):
    log = ""
    for line in process.stderr:
        if found := re.search(r"http://127\.0\.0\.1:\d+", line):
            return found[0]
        log += line
    pytest.fail(f"The server did not start:\n{log}")
