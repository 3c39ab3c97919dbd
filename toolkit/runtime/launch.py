"""`--nproc`: Paddle's launcher on this machine, made to behave like one ordinary process.

On its own the launcher merges a rank's output streams into a log folder, repeats them when a rank fails, and kills
ranks that are slow to stop. So each rank starts in this module and first connects to the parent, which lends rank 0
its streams, passes signals on, and hears the exit status.
"""

import logging
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import TextIO

import psutil

from toolkit.errors import ConfigError
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.ranks import rank
from toolkit.runtime.signals import handling_stop_signals
from toolkit.runtime.watchdog import exit_now

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LOG_TAIL = 4000
_LONGEST_SOCKET_HOME = 70  # A socket's whole path must fit in about 100 bytes.


def launch(nproc: int, argv: Sequence[str]) -> int:
    """Run `python -m toolkit *argv` on `nproc` ranks, and return the job's exit status."""
    if os.name == "nt":
        raise ConfigError("--nproc needs Linux or macOS: Paddle has no collectives on Windows.")
    home = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_SOCKET_HOME else "/tmp"
    with tempfile.TemporaryDirectory(prefix="reelkit-", dir=home) as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(os.path.join(folder, "parent"))
        server.listen(nproc)
        return _Job(Path(folder), server).run(nproc, argv)


def launcher_command(nproc: int, log_dir: Path) -> list[str]:
    options = ["--host", "127.0.0.1", "--nproc_per_node", str(nproc), "--log_dir", str(log_dir), "--log_level", "ERROR"]
    return [sys.executable, "-m", "paddle.distributed.launch", *options]


def rank_environment(nproc: int) -> dict[str, str]:
    environment = dict(os.environ)
    # Importing the toolkit gave this process every core. A smaller number is the user's own.
    if environment.get("OMP_NUM_THREADS") == str(usable_cores()):
        environment["OMP_NUM_THREADS"] = str(max(1, usable_cores() // nproc))
    environment.setdefault("GLOG_minloglevel", "1")  # Paddle logs every connection that it opens.
    # The launcher would look for a GPU for each rank, even in Paddle's CPU build.
    if not any(distributions(name="paddlepaddle-gpu")):
        environment.pop("CUDA_VISIBLE_DEVICES", None)
    if sys.platform == "linux":
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return environment


@dataclass
class _Rank:
    connection: socket.socket
    pid: int

    def status(self) -> int | None:
        """What the rank said as it left; None if it was killed."""
        with self.connection, suppress(OSError, ValueError):
            self.connection.setblocking(False)
            return int(self.connection.recv(16))
        return None


class _Job:
    def __init__(self, folder: Path, server: socket.socket) -> None:
        self._folder = folder
        self._server = server
        self._ranks: dict[int, _Rank] = {}
        self._signal: int | None = None

    def run(self, nproc: int, argv: Sequence[str]) -> int:
        # In a checkout the toolkit is not installed, and the working folder may be any other.
        start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import {__name__} as m; m.run_rank()"
        command = [*launcher_command(nproc, self._folder), sys.executable, "-u", "-c", start]
        with open(self._folder / "launcher.log", "wb") as output, handling_stop_signals(self._pass_on):
            launcher = subprocess.Popen(
                [*command, self._server.getsockname(), *argv],
                env=rank_environment(nproc),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                self._serve(launcher, nproc)
            finally:
                _kill_family(launcher)
        return self._outcome(launcher.returncode)

    def _serve(self, launcher: "subprocess.Popen[bytes]", nproc: int) -> None:
        """Admit the ranks and wait for the job. A signal before all have started leaves nothing to save."""
        while len(self._ranks) < nproc:
            if self._signal or launcher.poll() is not None:
                return
            if select.select([self._server], [], [], _POLL_SECONDS)[0]:
                connection, _ = self._server.accept()
                number, pid = map(int, connection.recv(64).split())
                socket.send_fds(connection, [b"."], [1, 2] if number == 0 else [])
                self._ranks[number] = _Rank(connection, pid)
        launcher.wait()

    def _pass_on(self, number: int) -> None:
        self._signal = number
        for member in self._ranks.values():
            # A closed connection means that the rank has gone, and its id may be someone else's.
            if not select.select([member.connection], [], [], 0)[0]:
                with suppress(ProcessLookupError):
                    os.kill(member.pid, number)

    def _outcome(self, launcher_status: int) -> int:
        statuses = {number: member.status() for number, member in sorted(self._ranks.items())}
        if launcher_status == 0:
            return 0
        if own := statuses.get(0):
            return own
        # The watchdog leaves without a word to us, but rank 0 has shown its message and the launcher has its status.
        if statuses.get(0, 0) is None and launcher_status in (1, 2):
            return launcher_status
        if self._signal:
            log.error("Stopped by %s before there was anything to save.", signal.Signals(self._signal).name)
            return 1
        failed = next((number for number, status in statuses.items() if status), None)
        log.error(self._explanation(failed))
        return 1 if failed is None else statuses[failed] or 1

    def _explanation(self, failed: int | None) -> str:
        """Why the job ended, when rank 0 could not say."""
        if failed is not None:
            return f"Rank {failed} failed:\n{self._tail(f'workerlog.{failed}')}"
        verdicts = [line for line in self._tail("workerlog.1").splitlines() if "The job has ended" in line]
        if verdicts:
            return verdicts[-1][verdicts[-1].index("The job has ended") :]
        hint = "" if self._ranks else " before it began. --nproc can be at most the number of GPUs"
        return f"Paddle's launcher ended the job{hint}:\n{self._tail('launcher.log')}"

    def _tail(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace")[-_LOG_TAIL:].strip() if path.exists() else ""


def _kill_family(launcher: "subprocess.Popen[bytes]") -> None:
    if launcher.poll() is None:
        for process in psutil.Process(launcher.pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        launcher.kill()
        launcher.wait()


def run_rank() -> None:
    """The start of each rank. The first argument is the parent's socket, and the rest are the toolkit's."""
    parent = socket.socket(socket.AF_UNIX)
    parent.connect(sys.argv.pop(1))
    parent.sendall(f"{rank()} {os.getpid()}".encode())
    if lent := socket.recv_fds(parent, 1, 2)[1]:
        sys.stdout, sys.stderr = _adopt(lent[0], 1), _adopt(lent[1], 2)
    threading.Thread(target=_follow_parent, args=(parent,), name="lifeline", daemon=True).start()
    status = 1
    try:
        runpy.run_module("toolkit", run_name="__main__")
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        raise
    finally:
        parent.sendall(str(status).encode())


def _adopt(lent: int, standard: int) -> TextIO:
    """A new stream on a standard descriptor. The old one would still take it for a log file, and seek in a pipe."""
    os.dup2(lent, standard)
    os.close(lent)
    return open(standard, "w", buffering=1, errors="backslashreplace", closefd=False)


def _follow_parent(parent: socket.socket) -> None:
    """End this rank if the parent is killed outright."""
    with suppress(OSError):
        parent.recv(1)
    exit_now(1)
