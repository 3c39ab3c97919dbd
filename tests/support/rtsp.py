"""A real RTSP server on loopback, and a camera that publishes to it."""

import itertools
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import av
import pytest
import yaml

LOGIN = "viewer:SECRET"


@contextmanager
def rtsp_server(folder):
    """Yields the address, to which anyone may publish, and which only LOGIN may read."""
    if not shutil.which("mediamtx"):
        pytest.skip("mediamtx is not installed; run `make test-live`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    user, password = LOGIN.split(":")
    config = {
        **dict.fromkeys(["api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"], False),
        "rtspAddress": address,
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": user, "pass": password, "permissions": [{"action": "read"}]},
        ],
        "paths": {"live": {}},
    }
    (folder / "mediamtx.yml").write_text(yaml.safe_dump(config))
    with subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stdout:
                assert "ERR" not in line, line
                if address in line:
                    break
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield address
        finally:
            server.terminate()


@contextmanager
def camera(address, frames, fps=10):
    """Plays `frames` in real time, again and again, until the block ends."""
    stopped = threading.Event()
    with av.open(f"rtsp://{address}/live", "w", "rtsp", {"rtsp_transport": "tcp"}) as container:
        stream = container.add_stream("libx264", fps, {"preset": "ultrafast", "tune": "zerolatency", "g": str(fps)})
        stream.height, stream.width = frames[0].shape[:2]
        container.start_encoding()

        def publish():
            began = time.monotonic()
            for number, pixels in enumerate(itertools.cycle(frames)):
                if stopped.wait(began + number / fps - time.monotonic()):
                    return
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

        (thread := threading.Thread(target=publish)).start()
        try:
            yield f"rtsp://{LOGIN}@{address}/live"
        finally:
            stopped.set()
            thread.join()
