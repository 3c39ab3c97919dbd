"""HTTP on loopback. tests/test_live_camera.py has RTSP."""

import io
import itertools
import threading
import time
import traceback
from contextlib import closing

import av.logging
import numpy as np
import pytest
from PIL import Image

from toolkit import DataError
from toolkit.inference.camera import watching
from toolkit.loader.media import addresses, feed, live
from toolkit.loader.media.streams import open_stream

from support.media import frame_number, moving_frames, numbered_frames, write_video
from support.streams import http_server, reply


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(feed, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(addresses, "_QUICK_START", {"analyzeduration": "100000"})


def send_pictures(request, numbers):
    """As a camera's Motion JPEG."""
    reply(request, Content_Type="multipart/x-mixed-replace; boundary=b")
    frames = numbered_frames(256)
    for number in numbers:
        Image.fromarray(frames[number % 256]).save(jpeg := io.BytesIO(), "JPEG")
        head = f"--b\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
        request.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
        time.sleep(0.005)


@pytest.mark.parametrize(("name", "stated"), [("a.mp4", True), ("a.ts", True), ("a.ts", False), ("a.mkv", False)])
def test_a_file_ends_and_loses_nothing(tmp_path, monkeypatch, name, stated):
    monkeypatch.setattr(feed, "_MOST_PACKETS", 200)
    path = write_video(tmp_path / name, moving_frames(300), fps=10, options={"preset": "ultrafast", "crf": "1"})
    headers = {"Content_Length": path.stat().st_size} if stated else {}
    with http_server(lambda request: reply(request, path.read_bytes(), **headers)) as host:
        stream = open_stream(f"http://{host}/{name}")
        found = list(itertools.islice(stream.frames((32, 24)), 301))
    expected = list(open_stream(path).frames((32, 24)))
    assert [frame.time for frame in found] == pytest.approx([frame.time for frame in expected])
    assert np.array_equal([frame.pixels for frame in found], [frame.pixels for frame in expected])


def test_a_source_of_no_length_is_read_for_as_long_as_it_has_something_new(tmp_path):
    parts = [write_video(tmp_path / f"{seed}.ts", moving_frames(50, seed=seed), fps=1).read_bytes() for seed in (0, 1)]
    bodies = itertools.chain(parts, itertools.repeat(parts[-1]))
    with http_server(lambda request: reply(request, next(bodies))) as host:
        frames = list(itertools.islice(open_stream(f"http://{host}/").frames((32, 24)), 101))
    assert len(frames) == 100 and [at for at, frame in enumerate(frames) if frame.after_gap] == [50]


def test_a_playlist_is_read_once_and_cannot_name_a_file_of_this_machine(tmp_path):
    part = write_video(tmp_path / "a.ts", 20, fps=10)

    def serve(request):
        entry = "a.ts" if "remote" in request.path else part.as_uri()
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{entry}\n#EXT-X-ENDLIST\n".encode()
        body = part.read_bytes() if request.path == "/a.ts" else playlist
        reply(request, body, Content_Length=len(body))

    with http_server(serve) as host:
        assert len(list(itertools.islice(open_stream(f"http://{host}/remote.m3u8").frames((8, 8)), 21))) == 20
        with pytest.raises(DataError, match="cannot be opened"):
            open_stream(f"http://{host}/local.m3u8")


def test_a_file_that_breaks_off_is_an_error(tmp_path):
    data = write_video(tmp_path / "a.ts", moving_frames(300), fps=10).read_bytes()
    with (
        http_server(lambda request: reply(request, data[: len(data) // 2], Content_Length=len(data))) as host,
        pytest.raises(DataError, match="breaks off"),
    ):
        list(open_stream(f"http://{host}/a.ts").frames((32, 24)))


@pytest.mark.parametrize("stalls", [False, True])
def test_a_camera_is_reconnected_and_time_goes_on(monkeypatch, caplog, stalls):
    monkeypatch.setattr(addresses, "STALL_SECONDS", 1.0 if stalls else 10.0)
    starts, done = itertools.count(0, 100), threading.Event()

    def camera(request):
        send_pictures(request, range(start := next(starts), start + 30))
        done.wait(60 * stalls)

    with http_server(camera) as host, closing(open_stream(f"http://me:SECRET@{host}/a?key=SECRET")) as stream:
        frames = list(itertools.islice(stream.frames((64, 48)), 40))
        done.set()
    assert [frame_number(frame.pixels) for frame in frames if frame.after_gap] == [100]
    assert (np.diff([frame.time for frame in frames]) > 0).all() and all(frame.clock for frame in frames)
    assert "connection is lost" in caplog.text and "reconnected" in caplog.text
    assert "SECRET" not in caplog.text + stream.path


def test_a_camera_that_stays_away_is_blank(monkeypatch):
    monkeypatch.setattr(live, "_SILENCE", 0.2)
    visits = itertools.count()

    def camera(request):
        return reply(request, status=503) if next(visits) else send_pictures(request, range(1, 30))

    def nothing(stream):
        return (frame for frame in stream.frames(stream.size) if frame is None)

    with http_server(camera) as host, closing(open_stream(f"http://{host}/")) as stream:
        assert next(watching(stream, nothing, 1)).status == "blank"


def test_a_reader_that_falls_behind_loses_the_oldest_frames(monkeypatch, caplog):
    monkeypatch.setattr(feed, "_MOST_PACKETS", 20)
    with (
        http_server(lambda request: send_pictures(request, itertools.count())) as host,
        closing(open_stream(f"http://{host}/")) as stream,
    ):
        for frame in itertools.islice(stream.frames((64, 48)), 200):
            if frame.after_gap:
                break
            time.sleep(0.05)
        assert frame.after_gap and len(stream._feed._queue) <= 20 and stream.backlog() > 0
    assert "frames are dropped" in caplog.text


@pytest.mark.parametrize("url", ["http://me:SECRET@{}/a?key=SECRET", "rtsp://me:SECRET@{}/a", "ftp://me:SECRET@{}/a"])
def test_a_first_failure_is_one_error_with_no_password(url, caplog, capfd):
    caplog.set_level(1)
    av.logging.set_level(av.logging.TRACE)
    try:
        with http_server(lambda request: reply(request, status=401)) as host, pytest.raises(DataError) as error:
            open_stream(url.format(host))
    finally:
        av.logging.set_level(None)
    assert host in str(error.value)
    assert "SECRET" not in "".join([*traceback.format_exception(error.value), caplog.text, *capfd.readouterr()])


def test_a_missing_camera():
    with pytest.raises(DataError, match="camera:987: "):
        open_stream("camera:987")
