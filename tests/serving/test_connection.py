"""What only a real socket shows: stalled clients, and clients that leave."""

import socket
import threading
import time
from contextlib import suppress

import httpx
import pytest
import uvicorn

from toolkit import Predictor
from toolkit.tasks.serve import serve

from support.deployed import tiny_weights
from support.media import write_image, write_video

HEALTH = b"GET /health HTTP/1.1\r\nHost: here\r\n\r\n"
LIMITS = {"REELKIT_MAX_HEADER_SECONDS": "0.3", "REELKIT_MAX_UPLOAD_SECONDS": "1"}


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return Predictor(tiny_weights(tmp_path_factory.mktemp("run"))[1])


@pytest.fixture(scope="module")
def server(predictor):
    made, make = [], uvicorn.Server
    thread = threading.Thread(target=serve, args=[predictor], kwargs={"port": 0}, daemon=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn, "Server", lambda config: made.append(make(config)) or made[0])
        for name, value in LIMITS.items():
            patch.setenv(name, value)
        thread.start()
        wait_for(lambda: made and made[0].started)
    yield made[0]
    made[0].should_exit = True
    thread.join()


@pytest.fixture
def address(server):
    wait_for(lambda: not server.server_state.connections)
    return server.servers[0].sockets[0].getsockname()


def upload_of(path):
    request = httpx.Request("POST", "http://here/predict", files={"file": path.read_bytes()})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    return f"POST /predict HTTP/1.1\r\n{head}\r\n".encode() + request.read()


def test_answers_are_not_held_back(server, address):
    with socket.create_connection(address) as client:
        client.sendall(b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\n\r\n")
        client.recv(1)
        (connection,) = server.server_state.connections
        assert connection.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        pytest.param(b"", b"", id="silent"),
        pytest.param(b"POST /predict HTTP/1.1\r\nHo", b"", id="half the headers"),
        pytest.param(b"GET / HTTP/1.1\r\nHost: ", b"a", id="endless headers"),
        pytest.param(HEALTH + b"GET / HTTP/1.1\r\nHost: ", b"a", id="a second request"),
        pytest.param(b"POST /none HTTP/1.1\r\nHost: here\r\nContent-Length: 99999\r\n\r\n", b"a", id="refused body"),
        pytest.param(b"GET /page/script.js HTTP/1.1\r\nHost: here\r\n\r\n" * 200, b"", id="answers unread"),
    ],
)
def test_a_stalled_connection_is_closed(server, address, start, drip):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(address)
        wait_for(lambda: server.server_state.connections)
        (connection,) = server.server_state.connections
        connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
        client.sendall(start)

        def is_closed():
            with suppress(OSError):
                client.send(drip)
            return not server.server_state.connections

        wait_for(is_closed)


def test_slow_work_is_not_taken_for_a_stalled_client(predictor, address, tmp_path, monkeypatch):
    predict = predictor.predict
    monkeypatch.setattr(predictor, "predict", lambda *given: time.sleep(1.3) or predict(*given))
    with socket.create_connection(address, timeout=20) as client:
        client.sendall(upload_of(write_image(tmp_path / "a.png")))
        assert client.recv(12) == b"HTTP/1.1 200"


def test_abandoned_requests_give_up_their_workers(predictor, address, tmp_path, monkeypatch):
    started, given_up, done = [], [], threading.Event()

    def decode_without_end(video, _topk):
        started.append(video)
        try:
            while not done.is_set():
                video.read(range(len(video)))
        finally:
            given_up.append(video)

    monkeypatch.setattr(predictor, "answer", decode_without_end)
    upload = upload_of(write_video(tmp_path / "a.mp4"))
    try:
        with socket.create_connection(address) as first, socket.create_connection(address) as second:
            first.sendall(upload)
            second.sendall(upload)
            wait_for(lambda: len(started) == 2)
            assert not given_up
        wait_for(lambda: len(given_up) == 2)
    finally:
        done.set()
