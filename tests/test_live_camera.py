"""A camera over RTSP, and the commands of docs/live.md as they are written."""

import itertools
import json
import os
import queue
import re
import shlex
import signal
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from toolkit import DataError, Predictor
from toolkit.loader.media.streams import open_stream

from support.deployed import tiny_weights
from support.media import frame_number, moving_frames, numbered_frames, write_video
from support.rtsp import camera, rtsp_server
from support.streams import http_server, reply
from support.tiny import main_command

pytestmark = pytest.mark.live

PAGE = (Path(__file__).parents[1] / "docs/live.md").read_text(encoding="utf-8").partition("## Sources")[0]
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "").splitlines()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("rtsp")) as address:
        yield address


def test_the_server_listens_on_loopback_only(server):
    (process,) = (child for child in psutil.Process().children() if child.name() == "mediamtx")
    assert [f"{each.laddr.ip}:{each.laddr.port}" for each in process.net_connections() if not each.raddr] == [server]


def test_a_camera_that_drops_is_reconnected(server, caplog):
    with ExitStack() as stack:
        with camera(server, numbered_frames(100)) as url:
            with pytest.raises(DataError, match="401") as refusal:
                open_stream(url.replace("SECRET", "SECRET2"))
            frames = stack.enter_context(closing(open_stream(url))).frames((64, 48))
            before = list(itertools.islice(frames, 15))
        with camera(server, numbered_frames(200)[100:]):
            after = next(frame for frame in frames if frame.after_gap)
    assert np.diff([frame_number(frame.pixels) for frame in before]).tolist() == [1] * 14
    assert np.diff([frame.time for frame in before]) == pytest.approx(0.1, abs=0.01)
    assert frame_number(after.pixels) >= 100 and after.time > before[-1].time
    assert "reconnected" in caplog.text and "SECRET" not in caplog.text + str(refusal.value)


def test_a_slow_model_drops_windows_and_says_so(server, tmp_path, caplog):
    predictor, starts = Predictor(tiny_weights(tmp_path)[1]), []
    with camera(server, moving_frames(64)) as url, closing(predictor.timeline(url, 0.2)) as windows:
        for window in itertools.islice(windows, 8):
            starts.append(window["start"])
            time.sleep(1)
    assert starts[-1] > 4 and "dropped" in caplog.text


def acted(script, seed):
    """Two seconds of each action in a noisy room: a figure crosses it, or drops to the floor."""
    rng = np.random.default_rng(seed)
    for action, step in itertools.product(script, range(20)):
        frame = rng.normal(70, 4, (48, 64, 3))
        if action:
            top, left = (10, 3 * step) if action == "walk" else (2 * step, 28)
            frame[top : top + 10, left : left + 6] = 220
        yield frame.astype(np.uint8)


def test_the_tutorial_leads_from_annotations_to_an_alarm(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.fspath(tmp_path / "hub")}.items():
        monkeypatch.setenv(name, value)
    rows = [re.search(r"```csv\n(.*)", PAGE)[1]]
    for number, name in enumerate(f"{day}day" for day in ["mon", "tues", "wednes", "thurs", "fri", "satur", "sun"]):
        script = [None, *(["walk", None, "fall", None] if number % 2 else ["fall", None, "walk", None]) * 3]
        write_video(f"ward/{name}.mp4", list(acted(script, number)), fps=10)
        rows += [f"{name}.mp4,{2 * at},{2 * at + 2},{action}" for at, action in enumerate(script) if action]
    Path("ward/ward.csv").write_text("\n".join(rows))
    night = list(acted([None, "walk", None, "fall", None, None], 9))
    write_video("night.mp4", night, fps=10)

    *steps, watch = COMMANDS
    for line in steps:
        words = shlex.split(line.replace("--budget 10", "--budget 0.2"))[1:]
        done = subprocess.run(main_command(*words), capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    assert "fall" in done.stdout and "walk" not in done.stdout and Path("night.html").is_file()

    posts = queue.Queue()

    def receive(request):
        posts.put(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        reply(request)

    with camera(server, night) as url, http_server(receive) as host:
        watch = re.sub(r"rtsp://[^']+", url, re.sub(r"https://[^']+", f"http://{host}/SECRET", watch))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(main_command(*shlex.split(watch)[1:]), **pipes) as process:
            try:
                begun = posts.get(timeout=120)
                process.send_signal(signal.SIGTERM)
                printed, log = process.communicate(timeout=60)
            finally:
                process.kill()
    ended = posts.get_nowait()
    assert (begun["name"], begun["ongoing"], begun["start"]) == ("fall", True, ended["start"]) and "clock" in ended
    assert process.returncode == 0 and list(map(json.loads, printed.splitlines()[:2])) == [begun, ended]
    assert "SECRET" not in printed + log + Path("alarms.csv").read_text()
