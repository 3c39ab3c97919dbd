import asyncio
import base64
import io
import math
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from toolkit import ConfigError, Predictor
from toolkit.runs.calibration import Calibration
from toolkit.serving.app import create_app
from toolkit.serving.job import Job
from toolkit.serving.limits import Limits
from toolkit.serving.question import Question
from toolkit.tasks.serve import serve

from support.deployed import tiny_weights
from support.media import frame_number, moving_frames, write_image, write_video
from support.streams import http_server

FORM = {"content-type": "multipart/form-data; boundary=b"}
FORM_START = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return Predictor(tiny_weights(tmp_path_factory.mktemp("run"))[1])


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "clip.mp4", moving_frames(20), fps=10)


@pytest.fixture(autouse=True)
def no_temporary_file_is_left(predictor, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


def client_of(predictor, api_key=None, **limits):
    return TestClient(create_app(predictor, Limits(**limits), api_key))


def post(client, path, headers=None, **query):
    return client.post("/predict", files={"file": (path.name, path.read_bytes())}, params=query, headers=headers)


def test_answers_are_those_of_predict(predictor, clip, tmp_path):
    with client_of(predictor) as client:
        for path in (clip, write_image(tmp_path / "图.png")):
            assert post(client, path, topk=2).json() == {"path": path.name, "top": predictor.predict(path, 2)}
        windows = [{"path": clip.name, **entry} for entry in predictor.timeline(clip, 1, 0.5)]
        assert post(client, clip, window=1, stride=0.5).json()["windows"] == windows


@pytest.fixture
def of_short_clips(predictor, monkeypatch):
    monkeypatch.setattr(predictor._engine, "calibration", Calibration(clip_seconds=0.5))
    monkeypatch.delitem(vars(predictor._watcher), "default_window", raising=False)
    yield predictor
    vars(predictor._watcher).pop("default_window", None)


def test_a_long_video_gets_the_models_window_and_its_events(of_short_clips, clip):
    with client_of(of_short_clips) as client:
        answer, unasked = post(client, clip, timeline=True).json(), post(client, clip).json()
        assert client.get("/health").json()["window"] == 0.5
    assert [(window["start"], window["end"]) for window in answer["windows"]] == [
        (t, t + 0.5) for t in (0, 0.5, 1, 1.5)
    ]
    assert answer["events"] == unasked["events"] == list(of_short_clips.events(clip)) != []
    assert sum(answer["shares"].values()) == pytest.approx(1) and "much longer" in answer["caution"]
    assert unasked["top"] == of_short_clips.predict(clip)


def test_what_the_client_did_not_choose_is_fitted_to_the_limits(of_short_clips, clip):
    with client_of(of_short_clips, windows=2) as client:
        answer = post(client, clip, timeline=True).json()
        assert post(client, clip, events=True, stride=0.5).status_code == 422
    assert len(answer["windows"]) == 2 and "only 0.5 s of every 1 s" in answer["caution"]
    late = Job(of_short_clips, Limits(), "a.mp4", Question(), received=-math.inf).run(io.BytesIO(clip.read_bytes()))
    assert "events" not in late and "no time to find them" in late["caution"]


def test_events_and_labels_of_a_short_video(predictor, clip, monkeypatch):
    monkeypatch.setattr(predictor, "target", predictor.target.adjusted(0.01))
    with client_of(predictor) as client:
        answer = post(client, clip, events=True, window=1).json()
    assert answer["events"] == list(predictor.events(clip, 1)) and "caution" not in answer
    assert answer["labels"] == predictor.answer(clip)["labels"] and "labels" in answer["windows"][0]


def test_no_url_is_opened_for_a_client(predictor, clip):
    asked = []
    with http_server(lambda request: asked.append(request.path)) as host, client_of(predictor) as client:
        url = f"http://{host}/a.ts"
        for content in (
            url,
            f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n#EXT-X-ENDLIST\n",
            f"ffconcat version 1.0\nfile {url}\n",
        ):
            assert client.post("/predict?events=true", files={"file": ("a.m3u8", content)}).status_code == 422
        assert client.post("/predict?events=true", data={"file": url}).status_code == 422
        named = client.post("/predict", files={"file": (url, clip.read_bytes())}, params={"events": True, "url": url})
    assert named.status_code == 200 and not asked


def test_health_docs_and_page_need_no_key(predictor):
    with client_of(predictor, "secret") as client:
        assert client.get("/health").json().items() >= {"status": "ok", "classes": 3, "needs_key": True}.items()
        assert "413" in client.get("/openapi.json").json()["paths"]["/predict"]["post"]["responses"]
        assert [client.get(path).status_code for path in ("/", "/docs", "/page/script.js", "/timeline.js")] == [200] * 4


@pytest.mark.parametrize(
    ("key", "headers", "words"),
    [
        ("se-cret", {}, "needs its API key"),
        ("se-cret", {"X-API-Key": "wrong"}, "The API key is wrong. Check"),
        ("se-cret", {"X-API-Key": "se\N{EN DASH}cret".encode()}, "(EN DASH)"),
        ("se-cret", {"X-API-Key": "se-cret"}, None),
        ("se-cret", {"Authorization": "Bearer se-cret"}, None),
        ("voilà", {"Authorization": "Bearer voilà".encode()}, None),  # Its last byte is a space in Latin-1.
    ],
)
def test_api_key(predictor, clip, key, headers, words):
    with client_of(predictor, key) as client:
        answer = post(client, clip, headers)
    assert answer.status_code == (401 if words else 200)
    assert not words or words in answer.json()["detail"]


@pytest.mark.parametrize("key", ["secret\r", " ", "se\N{ZERO WIDTH SPACE}cret"])
def test_a_key_that_nobody_could_send_is_refused(predictor, key):
    with pytest.raises(ConfigError, match="The API key has"):
        serve(predictor, port=0, api_key=key)


def picture(frame):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(frame["image"].removeprefix("data:image/jpeg;base64,")))))


def test_frames_are_small_and_spread_over_the_video(predictor, tmp_path):
    with client_of(predictor) as client:
        frames = post(client, write_video(tmp_path / "a.avi", 9, size=(1280, 64), fps=4), frames=3).json()["frames"]
        (still,) = post(client, write_image(tmp_path / "a.tif", (250, 0, 0), size=(100, 3200)), frames=3).json()[
            "frames"
        ]
    assert [(frame["time"], frame_number(picture(frame))) for frame in frames] == [(0, 0), (1, 4), (2, 8)]
    assert (picture(frames[0]).shape, picture(still).shape) == ((32, 640, 3), (640, 20, 3))
    assert np.allclose(picture(still), (250, 0, 0), atol=4)


def test_a_form_holds_one_file_and_little_else(predictor, clip):
    file = ("file", ("a.mp4", clip.read_bytes()))
    with client_of(predictor) as client:
        assert client.post("/predict", files=[file], data={"camera": "7"}).status_code == 200
        for files, data, status, words in [
            ([file] * 2, {}, 422, "Send one file"),
            ([file] * 5, {}, 400, "Send one file"),
            ([file], dict.fromkeys(map(str, range(33)), "a"), 400, "Send one file"),
            ([file], {"note": "a" * 2**17}, 400, "Send one file"),
            ([("file", ("a" * 2**17, b"a"))], {}, 400, "Send one file"),
            ([file], {"topk": "0"}, 422, "topk: "),
            ([file], {"topk": ["1", "2"]}, 422, "topk is given two values"),
        ]:
            answer = client.post("/predict", files=files, data=data)
            assert (answer.status_code, words in answer.json()["detail"]) == (status, True)


def test_parameters_count_in_the_form_as_in_the_url(predictor, clip):
    files = {"file": (clip.name, clip.read_bytes())}
    with client_of(predictor) as client:
        expected = post(client, clip, topk=1, window=1, stride=0.5).json()
        form = {"topk": "1", "window": "1", "frames": ""}
        assert client.post("/predict?topk=1&stride=0.5", files=files, data=form).json() == expected
        assert client.post("/predict?topk=1&topk=2", files=files).status_code == 422
        described = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["parameters"]
    assert len(expected["top"]) == 1 and len(expected["windows"]) == 3
    assert [parameter["name"] for parameter in described] == [
        "topk",
        "window",
        "stride",
        "timeline",
        "events",
        "frames",
    ]


def test_only_a_readable_upload_is_taken(predictor, clip):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{clip}\n#EXT-X-ENDLIST\n"
    uploads = {
        "empty.mp4": b"",
        "cut.mp4": clip.read_bytes()[:200],
        "cut.png": b"\x89PNG\r\n",
        "list.m3u8": playlist.encode(),
        "list.ffconcat": f"ffconcat version 1.0\nfile {clip}\n".encode(),
    }
    with client_of(predictor) as client:
        for name, content in uploads.items():
            answer = client.post("/predict", files={"file": (name, content)})
            assert answer.status_code == 422
            assert answer.json()["detail"].startswith(f"{name}: ")
            assert tempfile.tempdir not in answer.text
        for request in ({"data": {"file": str(clip)}}, {"json": {"file": str(clip)}}, {}):
            answer = client.post("/predict", **request)
            assert answer.status_code == 422
            assert "multipart field `file`" in answer.text


@pytest.mark.parametrize(
    "query",
    [{"topk": 0}, {"window": "nan"}, {"window": -1}, {"stride": 1}, {"window": 0.1}, {"window": 9, "stride": 0.5}],
)
def test_wrong_parameters(predictor, clip, query):
    with client_of(predictor, windows=5) as client:
        assert post(client, clip, **query).status_code == 422


@pytest.mark.parametrize("limit", [{"upload_mb": 0.001}, {"video_seconds": 1.5}, {"frames": 19}, {"megapixels": 0.003}])
def test_too_large(predictor, clip, limit):
    with client_of(predictor, **limit) as client:
        answer = post(client, clip)
    assert answer.status_code == 413
    assert f"{next(iter(limit.values())):g}" in answer.json()["detail"]


def test_an_upload_of_unstated_length_is_counted(predictor):
    with client_of(predictor, upload_mb=1) as client:
        assert client.post("/predict", content=iter([FORM_START, bytes(2**21)]), headers=FORM).status_code == 413


def test_a_stalled_upload_is_dropped(predictor):
    sent, headers = asyncio.Queue(), [(name.encode(), value.encode()) for name, value in FORM.items()]
    scope = {"type": "http", "method": "POST", "path": "/predict", "query_string": b"", "headers": headers}
    asyncio.run(create_app(predictor, Limits(upload_seconds=0.05))(scope, asyncio.Event().wait, sent.put))
    assert sent.get_nowait()["status"] == 408


@pytest.fixture
def held(predictor, monkeypatch):
    """Predictions signal `started`, and then wait for `release`."""
    started, release, predict = threading.Event(), threading.Event(), predictor.answer
    monkeypatch.setattr(predictor, "answer", lambda *given: (started.set(), release.wait(60), predict(*given))[-1])
    return started, release


def test_a_full_queue_refuses_and_recovers(predictor, clip, held):
    started, release = held
    with client_of(predictor, requests=1) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(post, client, clip)
        assert started.wait(60)
        refused, health = post(client, clip), client.get("/health")
        release.set()
        assert (refused.status_code, health.status_code, first.result().status_code) == (503, 200, 200)
        assert "retry-after" in refused.headers
        assert post(client, clip).status_code == 200


def test_slow_work_is_answered_in_time(predictor, clip, held):
    with client_of(predictor, work_seconds=0.2) as client:
        answer = post(client, clip)
        held[1].set()
    assert answer.status_code == 503
    assert "0.2 seconds" in answer.text


def test_limits_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("REELKIT_MAX_UPLOAD_MB", "8")
    assert Limits.from_environment() == Limits(upload_mb=8)
    monkeypatch.setenv("REELKIT_MAX_REQUESTS", "many")
    with pytest.raises(ConfigError, match="REELKIT_MAX_REQUESTS is 'many'"):
        Limits.from_environment()


def test_a_port_in_use_is_explained(predictor):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="another --port"):
        serve(predictor, port=taken.getsockname()[1])
