import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import numpy as np
import pytest

from toolkit import WeightsError, get_config
from toolkit.inference.stored_config import model_config
from toolkit.modeling.weights.locate import locate
from toolkit.runs.description import Description
from toolkit.target import Target

from support.hub_models import write_model

WEIGHTS = pickle.dumps({"w": np.ones(1000, "float32")})


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        name = self.path.partition("?")[0]
        body = b"<html>Sign in</html>" if name == "/login" else WEIGHTS
        targets = {"/moved": "/model.pdparams", "/downgraded": f"ftp://127.0.0.1:{self.server.server_port}/model"}
        busy = name == "/busy" and len(self.server.requests) < 3
        self.send_response(302 if name in targets else 404 if name == "/absent" else 503 if busy else 200)
        self.send_header("Location", targets.get(name, ""))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if name == "/cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("REELKIT_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("toolkit.modeling.weights.download._PAUSES_BEFORE_RETRIES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Files) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_url_is_downloaded_once_with_a_progress_bar(server, capsys):
    for _ in range(2):
        assert locate(f"{server.url}/model.pdparams").read_bytes() == WEIGHTS
    assert server.requests == ["/model.pdparams"]
    assert "model.pdparams: 100%" in capsys.readouterr().err


def test_urls_with_one_file_name_stay_apart(server):
    assert locate(f"{server.url}/a/model.pdparams") != locate(f"{server.url}/b/model.pdparams")


def test_a_busy_server_is_asked_again(server):
    assert locate(f"{server.url}/busy").read_bytes() == WEIGHTS


def test_follows_a_redirect(server):
    assert locate(f"{server.url}/moved").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "404"), ("cut", "closed after 100 of"), ("login", "web page"), ("downgraded", "without https")],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, name, message):
    with pytest.raises(WeightsError, match=f"/{name} could not be downloaded.*{message}") as caught:
        locate(f"{server.url}/{name}?signature=hush")
    assert "hush" not in str(caught.value)
    assert len(server.requests) == (3 if name == "cut" else 1)
    assert [file.name for file in (tmp_path / "weights").iterdir() if file.suffix != ".lock"] == []


def test_other_schemes_are_refused(server):
    with pytest.raises(WeightsError, match="only over https"):
        locate(server.url.replace("http", "ftp") + "/model.pdparams")
    assert not server.requests


@pytest.fixture
def offline(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        cause = ConnectionError("no route to https://me:hush@mirror.example/x?token=hush")
        raise OSError("401 Client Error.\n\nAccess to this model is restricted.") from cause

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)


def test_a_downloaded_hub_model_needs_no_network(tmp_path, offline, caplog):
    repository = tmp_path / "models--some--model.v1"
    for name, content in (("refs/main", b"abc"), ("snapshots/abc/model.safetensors", WEIGHTS)):
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_bytes(content)
    assert locate("some/model.v1").read_bytes() == WEIGHTS
    assert "cannot be checked without its config.json" in caplog.text


def test_offline_says_what_to_do(offline):
    with pytest.raises(WeightsError, match=r"some/model.*restricted.*no route.*HF_ENDPOINT.*: null") as caught:
        locate("some/model")
    assert "hush" not in str(caught.value)


def test_a_missing_file_is_not_taken_for_a_hub_name(tmp_path, monkeypatch, offline):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "TSM_best.pdparams").touch()
    with pytest.raises(WeightsError, match=r"no weight file.*Did you mean data/TSM_best\.pdparams"):
        locate("data/tsm_bst.pdparams")
    with pytest.raises(WeightsError, match=r"is a folder.*TSM_best"):
        locate("data")


@pytest.fixture
def hub(tmp_path, monkeypatch, offline):
    """The files that the hub is asked for, from a working folder with `output/quickstart/` and `timm/`."""
    asked = []

    def download(name, file, revision="main"):
        asked.append((name, file, revision))
        return str(tmp_path / "abc" / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "output/quickstart").mkdir(parents=True)
    (tmp_path / "timm").mkdir()
    return asked


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("output/quikstart", "Did you mean output/quickstart"),
        ("outptu/quickstart", "Did you mean output/quickstart"),
        ("output/other", "write hf://output/other"),
        ("absent/best.pdparam", "Give a .pdparams"),
        ("absent/BEST.SAFETENSORS", "Give a .pdparams"),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, source, message):
    with pytest.raises(WeightsError, match=f"no weight file.*{message}"):
        locate(source)
    assert not hub


@pytest.mark.parametrize("source", ["someone/net", "timm/net.a1", "hf://output/net"])
def test_a_hub_model_comes_with_the_settings_of_the_same_revision(hub, source):
    locate(source)
    name = source.removeprefix("hf://")
    assert hub == [(name, "model.safetensors", "main"), (name, "README.md", "abc"), (name, "config.json", "abc")]


@pytest.fixture
def published(tmp_path, monkeypatch, offline):
    """A hub whose one model is the folder `source`, and the names of the files that it has given."""
    source, given = write_model(tmp_path / "source", "vit"), []
    (source / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")

    def download(name, file, revision):
        for path, content in (("refs/main", b"abc"), (f"snapshots/abc/{file}", (source / file).read_bytes())):
            (target := tmp_path / "models--some--net" / path).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        given.append(file)
        return str(target)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return source, given


def test_the_first_download_tells_the_licence_and_the_revision_is_kept(published, caplog):
    source, given = published
    (source / "model.safetensors").rename(source / "part.safetensors")
    (source / "model.safetensors.index.json").write_text('{"weight_map": {"a": "part.safetensors"}}')
    for _ in range(2):
        assert model_config("some/net").hub_revisions == {"some/net": "abc"}
    assert caplog.text.count("cc-by-nc-4.0, which forbids commercial use") == 1
    assert given.count("part.safetensors") == 1
    assert len(given) == len(set(given))
    run = Description.of_run(get_config("resnet18", ["MODEL.backbone.pretrained=hf://some/net@abc"]), Target())
    assert run.metadata()["config"]["hub_revisions"] == {"some/net": "abc"}


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(published):
    source, given = published
    (source / "config.json").write_text('{"model_type": "vivit", "architectures": ["VivitForVideoClassification"]}')
    with pytest.raises(WeightsError, match="VivitForVideoClassification"):
        model_config("some/net")
    assert given == ["config.json"]
