"""`--nproc`: Paddle's launcher on this machine, made to behave like one ordinary process.

On its own the launcher merges a rank's output streams into a log folder, repeats them when a rank fails, and kills
ranks that are slow to stop. So each rank first connects to the parent, which lends rank 0 its streams, passes signals
on, and hears why each rank has ended.
"""

import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from toolkit.errors import ConfigError
from toolkit.runtime import lifeline
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.ending import Ending, clearest
from toolkit.runtime.ranks import rank
from toolkit.runtime.signals import handling_stop_signals
from toolkit.runtime.watchdog import exit_now

_LOG_TAIL = 4000
_LONGEST_SOCKET_HOME = 70  # A socket's whole path must fit in about 100 bytes.


def require_collectives(flag: str) -> None:
    if sys.platform != "linux":
        raise ConfigError(f"{flag} needs Linux: Paddle has no collectives on macOS or Windows.")


def launch(nproc: int, argv: Sequence[str]) -> None:
    """Run `python -m toolkit *argv` on `nproc` ranks, and raise the job's error if it has one."""
    require_collectives("--nproc")
    with Job(nproc, argv) as job, handling_stop_signals(job.stop):
        while not job.wait(1):
            pass
        job.ending().check()


def rank_environment(nproc: int) -> dict[str, str]:
    environment = dict(os.environ)
    # Importing the toolkit gave this process every core. A smaller number is the user's own.
    if environment.get("OMP_NUM_THREADS") == str(usable_cores()):
        environment["OMP_NUM_THREADS"] = str(max(1, usable_cores() // nproc))
    environment.setdefault("GLOG_minloglevel", "1")  # Paddle logs every connection that it opens.
    return environment


@dataclass(frozen=True)
class Place:
    """Where this machine stands among the job's. `master` is the address at which their launchers meet."""

    host: str = "127.0.0.1"
    node: int = 0
    nodes: int = 1
    master: str = ""

    def options(self) -> list[str]:
        among = ["--master", self.master, "--nnodes", str(self.nodes), "--rank", str(self.node)]
        return ["--host", self.host, *(among if self.nodes > 1 else [])]


class _Rank(NamedTuple):
    connection: socket.socket
    pid: int

    def last_words(self) -> Ending:
        self.connection.setblocking(False)
        with suppress(OSError, ValueError), self.connection.makefile("rb") as lines:
            return Ending(*json.loads(lines.readline()))
        return Ending(1, died=True)


class Job(ExitStack):
    """The launcher and the ranks of this machine, which last no longer than the block."""

    def __init__(
        self, nproc: int, argv: Sequence[str], place: Place | None = None, defaults: Mapping[str, str] | None = None
    ) -> None:
        """`defaults` are variables for the ranks, unless the user has set them."""
        super().__init__()
        self._nproc, self._place = nproc, place or Place()
        environment = {"GLOO_SOCKET_IFNAME": "lo", **(defaults or {}), **rank_environment(nproc)}
        self._program = json.dumps([_python(__name__, "run_rank"), list(argv), environment]).encode() + b"\n"
        self._ranks: dict[int, _Rank] = {}
        self._first_to_leave: int | None = None
        self.signal: int | None = None

    def __enter__(self) -> "Job":
        home = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_SOCKET_HOME else "/tmp"
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reelkit-", dir=home)))
        self._server = self.enter_context(socket.socket(socket.AF_UNIX))
        self._server.bind(address := str(self._folder / "parent"))
        self._server.listen(self._nproc)
        options = ["--nproc_per_node", str(self._nproc), "--log_dir", str(self._folder), "--log_level", "ERROR"]
        launcher = [*_python("toolkit.runtime.launcher", "run_launcher"), *self._place.options(), *options]
        with open(self._folder / "launcher.log", "wb") as output:
            self._launcher = subprocess.Popen(
                [*launcher, lifeline.__file__, address],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.enter_context(self._launcher)
        self.callback(self.kill)
        return self

    @property
    def has_begun(self) -> bool:
        return len(self._ranks) == self._nproc

    def wait(self, seconds: float) -> bool:
        """Admit ranks, and return whether the job has ended. A signal before all have begun leaves nothing to save."""
        if self.has_begun and self._first_to_leave is None:
            numbers = {member.connection: number for number, member in self._ranks.items()}
            leaving = select.select(list(numbers), [], [], seconds)[0]
            self._first_to_leave = numbers[leaving[0]] if leaving else None
        elif self.has_begun:
            with suppress(subprocess.TimeoutExpired):
                self._launcher.wait(seconds)
        elif self.signal:
            self.kill()
        while not self.has_begun and select.select([self._server], [], [], seconds)[0]:
            self._admit(self.enter_context(self._server.accept()[0]))
            seconds = 0
        return self._launcher.poll() is not None

    def stop(self, number: int) -> None:
        self.signal = number
        for member in self._ranks.values():
            # A rank that has spoken or hung up is leaving, and its id may soon be someone else's.
            if not select.select([member.connection], [], [], 0)[0]:
                with suppress(ProcessLookupError):
                    os.kill(member.pid, number)

    def kill(self) -> None:
        if self._launcher.poll() is None:
            for process in psutil.Process(self._launcher.pid).children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            self._launcher.kill()
            self._launcher.wait()

    def ending(self) -> Ending:
        if self._launcher.returncode == 0:
            return Ending(0)
        endings = {number: member.last_words() for number, member in sorted(self._ranks.items())}
        dead = [number for number, ending in endings.items() if ending.died]
        if (best := clearest([*endings.values(), Ending(1)])).message:
            return best._replace(died=bool(dead))
        if self.signal:
            return Ending(1, f"Stopped by {signal.Signals(self.signal).name} before there was anything to save.")
        if dead:
            # Gloo aborts the ranks that were exchanging gradients with the one that died first.
            culprit = self._first_to_leave if self._first_to_leave in dead else dead[0]
            cause = self._tail(f"workerlog.{culprit % self._nproc}") or "It may have run out of memory."
            return Ending(1, f"The job has ended because rank {culprit} died. {cause}", died=True)
        hint = "" if self._ranks else " before it began. --nproc can be at most the number of GPUs"
        return Ending(1, f"Paddle's launcher ended the job{hint}:\n{self._tail('launcher.log')}")

    def _admit(self, connection: socket.socket) -> None:
        with suppress(OSError, ValueError):  # The rank may have been killed already.
            number, pid = map(int, connection.recv(64).split())
            socket.send_fds(connection, [b"."], [1, 2] if number == 0 else [])
            connection.sendall(self._program)
            self._ranks[number] = _Rank(connection, pid)
            if self.signal:
                os.kill(pid, self.signal)

    def _tail(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace")[-_LOG_TAIL:].strip() if path.exists() else ""


def _python(module: str, function: str) -> list[str]:
    # In a checkout the toolkit is not installed, and the working folder may be any other.
    start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import {module} as m; m.{function}()"
    return [sys.executable, "-u", "-c", start]


def run_rank() -> None:
    parent, sys.argv[1:] = lifeline.take_over()
    threading.Thread(target=_follow_parent, args=(parent,), name="lifeline", daemon=True).start()
    try:
        runpy.run_module("toolkit", run_name="__main__")
    except SystemExit as leaving:
        lifeline.tell_parent(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
        raise
    except Exception:
        lifeline.tell_parent(1, f"Rank {rank()} failed:\n{traceback.format_exc()[-_LOG_TAIL:].strip()}")
        sys.exit(1)


def _follow_parent(parent: socket.socket) -> None:
    """End this rank if the parent is killed outright."""
    with suppress(OSError):
        parent.recv(1)
    exit_now(1)
