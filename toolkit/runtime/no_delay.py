"""A workaround for the `TCPStore` of Paddle 3.2 and 3.3, which leaves Nagle's algorithm on.

The store sends a request in several small writes. The later ones then wait for the peer's delayed acknowledgement,
which is 40 ms on Linux. Paddle does not expose the socket, so it is found among this process's connections.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def no_delay() -> Iterator[None]:
    """Connections that the block opens send each write at once from then on."""
    earlier = _connections()
    yield
    for descriptor in _connections() - earlier:
        with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _connections() -> set[int]:
    return {connection.fd for connection in psutil.Process().net_connections("tcp")}
