"""The address at which the other nodes reach this one."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

from toolkit.errors import ConfigError
from toolkit.nodes.boards import Server


def own_address(host: str | None, server: Server | None) -> tuple[str, str]:
    """The IPv4 address and its interface: that of `--host`, of the way to the server, or of the default route."""
    interfaces = {
        entry.address: name
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET
    }
    try:
        if host:
            address = socket.gethostbyname(host)
        elif server:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.connect((server.host, server.port))  # This only chooses a route, and sends nothing.
                address = probe.getsockname()[0]
        else:
            default = _default_interface()
            address = next((own for own, name in interfaces.items() if name == default), "127.0.0.1")
    except OSError as error:
        raise ConfigError(f"{f'--host {host}' if host else server} cannot be reached: {error.strerror}.") from None
    if ip_address(address).is_loopback:
        return address, "lo"
    if address not in interfaces:
        raise ConfigError(f"--host {host} is not an address of this machine, which has {', '.join(interfaces)}.")
    return address, interfaces[address]


def free_port(address: str) -> int:
    with socket.create_server((address, 0)) as server:
        return int(server.getsockname()[1])


def _default_interface() -> str | None:
    with suppress(OSError):
        routes = map(str.split, Path("/proc/net/route").read_text().splitlines())
        return next((name for name, destination, *_ in routes if destination == "00000000"), None)
    return None
