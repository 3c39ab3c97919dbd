import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from toolkit import Predictor

from support.deployed import tiny_weights
from support.media import moving_frames, write_video
from support.server import running_server

CLIENTS, SECONDS = 16, 60


def keep_posting(address, uploads, first, seconds):
    end = time.monotonic() + seconds
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        for turn in itertools.count():
            if time.monotonic() > end:
                return turn
            content, status, top = uploads[(first + turn) % len(uploads)]
            answer = client.post("/predict", files={"file": ("clip.mp4", content)})
            assert (answer.status_code, answer.json().get("top")) == (status, top)


@pytest.mark.slow
def test_sixteen_clients_for_a_minute(tmp_path):
    weights, scratch = tiny_weights(tmp_path)[1], tmp_path / "scratch"
    scratch.mkdir()
    clips = [write_video(tmp_path / f"{seed}.mp4", moving_frames(16, (160, 120), seed)) for seed in range(4)]
    uploads = [(clip.read_bytes(), 200, Predictor(weights).predict(clip)) for clip in clips]
    uploads += [(uploads[0][0][:300], 422, None), (b"\x01" * 3 * 2**19, 422, None), (bytes(3 * 2**20), 413, None)]

    with running_server(weights, TMPDIR=str(scratch), REELKIT_MAX_UPLOAD_MB="2") as (address, process):
        server, readings = psutil.Process(process.pid), []
        for _ in range(3):
            with ThreadPoolExecutor(CLIENTS) as pool:
                turns = list(pool.map(lambda first: keep_posting(address, uploads, first, SECONDS / 3), range(CLIENTS)))
            assert min(turns) > 0
            time.sleep(1)  # For the server to close its side of the connections.
            readings.append((sum(turns), server.memory_info().rss / 2**20, server.num_fds()))
        print("requests, resident MB and open files after each third:", readings)
        (_, early_mb, early_files), _, (_, late_mb, late_files) = readings
        assert late_mb < early_mb + 40
        assert late_files <= early_files
        assert not list(scratch.iterdir())
