import socket

from toolkit.runtime.no_delay import no_delay


def test_only_the_connections_of_the_block_are_changed():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as earlier:
        with no_delay():
            new = socket.create_connection(server.getsockname())
        with new:
            assert [each.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) != 0 for each in (earlier, new)] == [0, 1]
