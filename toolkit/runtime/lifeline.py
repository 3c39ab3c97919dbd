"""A rank's connection to the command that started the job.

Paddle's launcher runs this file as a script, with next to no environment, so it imports only the standard library.
"""

import json
import os
import socket
import sys
from contextlib import suppress

_HANDOVER = "REELKIT_RANK"

_parent: socket.socket | None = None


def become_rank(address: str) -> None:
    """Fetch the real program, its environment and, for rank 0, the terminal's streams, and turn into that program."""
    parent = socket.socket(socket.AF_UNIX)
    parent.connect(address)
    parent.sendall(f"{os.environ['PADDLE_TRAINER_ID']} {os.getpid()}".encode())
    for standard, lent in enumerate(socket.recv_fds(parent, 1, 2)[1], start=1):
        os.dup2(lent, standard)
        os.close(lent)
    command, arguments, environment = json.loads(parent.makefile("rb").readline())
    place = {name: value for name, value in os.environ.items() if name.startswith(("PADDLE_", "FLAGS_selected_"))}
    parent.set_inheritable(True)
    # The arguments may hold a URL's password, so they stay out of the process's title.
    os.execve(command[0], command, environment | place | {_HANDOVER: json.dumps([parent.fileno(), arguments])})


def take_over() -> tuple[socket.socket, list[str]]:
    """The connection and the toolkit's arguments, as `become_rank` has left them."""
    global _parent
    descriptor, arguments = json.loads(os.environ.pop(_HANDOVER))
    _parent = socket.socket(fileno=descriptor)
    _parent.set_inheritable(False)
    return _parent, arguments


def has_parent() -> bool:
    return _parent is not None


def tell_parent(status: int, message: str = "") -> bool:
    """Say why this rank ends. Returns whether there is a parent, which then shows one message for the whole job."""
    if _parent:
        with suppress(OSError):
            _parent.sendall(json.dumps([status, message]).encode() + b"\n")
    return has_parent()


if __name__ == "__main__":
    become_rank(sys.argv[1])
