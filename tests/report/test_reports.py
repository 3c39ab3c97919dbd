import base64
import errno
import io
import json
import shutil
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from toolkit.errors import DataError
from toolkit.loader.batch import Failure
from toolkit.report import plots
from toolkit.report.of_run import write_training_report
from toolkit.report.of_test import write_test_report

from support.evaluated import made_up_evaluation
from support.saved_runs import run_config

HOSTILE = ["<script>alert(1)</script>", r"$\nosuch{$", "跳跃", '"><img src=x>', "a\x00\uffffb"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.images.append(dict(attributes))

    def handle_data(self, data):
        self.text += f"{data}\n"

    def pictures(self, kind):
        start = f"data:image/{kind};base64,"
        return {i["alt"]: base64.b64decode(i["src"].removeprefix(start)) for i in self.images if start in i["src"]}


def dataset_of(names, samples, frames=8, dtype=np.uint8):
    def clip(index):
        return SimpleNamespace(pixels=np.full((1, frames, 16, 16, 3), index % 256, dtype))

    labels = np.arange(samples) % len(names)
    return SimpleNamespace(
        labels=labels, class_names=names, pipeline=object(), clip=clip, path=lambda i: f"{names[labels[i]]}/{i}.mp4"
    )


def chart_text(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.tag.endswith("}text")]


def write_history(folder, epochs, **extra):
    rows = [
        {"epoch": n, "lr": 0.1, "train_loss": 1 / n, "seconds": 40, "samples_per_second": 9}
        for n in range(1, epochs + 1)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row | extra) + "\n" for row in rows))


def test_the_training_report_has_every_part_and_needs_no_other_file(tmp_path):
    write_history(tmp_path, 3, val_top1=0.5, val_loss=None)
    dataset, evaluation = dataset_of(["a", "b"], 40), made_up_evaluation(["a", "b"], 40)
    write_training_report(run_config(tmp_path, seed=0), dataset, evaluation, dataset)
    page = Page(tmp_path / "report.html")
    charts = ["Loss by epoch", "Top-1 accuracy by epoch", "Learning rate by epoch", "Confusion matrix"]
    assert list(page.pictures("svg+xml")) == charts
    for words in ("95% interval", "0:02:00", "What the model sees", "Precision", "taken for"):
        assert words in page.text
    assert all(image["src"].startswith("data:") for image in page.images)
    assert not page.tags & {"script", "link", "iframe"}


def test_one_epoch_of_images_without_validation(tmp_path, caplog):
    write_history(tmp_path, 1)
    write_training_report(run_config(tmp_path, seed=0), dataset_of(["a", "b"], 3, frames=1, dtype=np.float32))
    page = Page(tmp_path / "report.html")
    assert (len(page.pictures("svg+xml")), len(page.pictures("jpeg"))) == (0, 3)
    assert not caplog.records


def test_the_mistakes_shown_are_the_surest_with_their_own_frames(tmp_path):
    dataset, evaluation = dataset_of(["a", "b"], 200), made_up_evaluation(["a", "b"], 200)
    write_test_report(run_config(tmp_path), dataset, evaluation)
    shown, expected = (
        Page(tmp_path / "test" / "report.html").pictures("jpeg"),
        evaluation.predictions.confident_mistakes(12),
    )
    assert list(shown) == [dataset.path(index) for index in expected]
    greys = [Image.open(io.BytesIO(jpeg)).getpixel((50, 50))[0] for jpeg in shown.values()]
    assert greys == pytest.approx(expected, abs=1)


@pytest.mark.filterwarnings("error")
def test_names_and_paths_stay_text(tmp_path):
    evaluation = made_up_evaluation(HOSTILE, 50, failures=[Failure(0, "<iframe>.mp4", "<b>empty")])
    write_test_report(run_config(tmp_path, model_name="<link>"), dataset_of(HOSTILE, 50), evaluation)
    page = Page(tmp_path / "test" / "report.html")
    assert not page.tags & {"script", "link", "iframe"}
    assert all(image["src"].startswith("data:") for image in page.images)
    assert all(name in page.text for name in [*HOSTILE[:4], "<iframe>.mp4"])
    assert set(HOSTILE[1:4]) <= set(chart_text(page.pictures("svg+xml")["Confusion matrix"]))


@pytest.mark.parametrize(("folder", "shown"), [(".", True), ("elsewhere", False)])
def test_a_test_shows_the_curves_only_of_its_own_weights(tmp_path, folder, shown):
    (tmp_path / "metrics.jsonl").write_text('{"epoch": 1, "train_loss": 2}\n{"epoch": 2, "train_loss": 1}\n')
    weights = str(tmp_path / folder / "net_best.pdparams")
    write_test_report(run_config(tmp_path), dataset_of(["a", "b"], 4), made_up_evaluation(["a", "b"], 4), weights)
    assert ("Progress" in Page(tmp_path / "test" / "report.html").text) == shown


def test_400_classes_get_an_overview_and_a_named_close_up(tmp_path):
    names = [f"class {index}" for index in range(400)]
    write_test_report(run_config(tmp_path), dataset_of(names, 8000), evaluation := made_up_evaluation(names, 8000))
    overview, close_up = Page(path := tmp_path / "test" / "report.html").pictures("svg+xml").values()
    worst = max(((count, pair) for pair, count in evaluation.predictions.confusions().items() if pair[0] != pair[1]))[1]
    assert "All 400 classes" in chart_text(overview) and names[worst[0]] in chart_text(close_up)
    assert path.stat().st_size < 1_000_000


def test_a_failure_costs_only_its_own_part(tmp_path, monkeypatch, caplog):
    def lost(index):
        raise DataError("gone")

    monkeypatch.setattr(plots, "labelled_matrix", lambda *_: 1 / 0)
    dataset = dataset_of(["a", "b"], 20)
    dataset.clip = lost
    write_test_report(run_config(tmp_path), dataset, made_up_evaluation(["a", "b"], 20))
    text = Page(tmp_path / "test" / "report.html").text
    assert "could not be drawn" in text and "Precision" in text and "ZeroDivisionError" in caplog.text


def test_a_full_disk_leaves_no_earlier_models_page(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    arguments = run_config(tmp_path), dataset_of(["a", "b"], 4), made_up_evaluation(["a", "b"], 4)
    write_test_report(*arguments)
    monkeypatch.setattr("toolkit.report.page.atomic_write", full)
    with pytest.raises(OSError, match="No space"):
        write_test_report(*arguments)
    assert not (tmp_path / "test" / "report.html").exists()


def test_a_training_report_that_cannot_be_written_is_only_a_warning(tmp_path, caplog):
    (tmp_path / "report.html").mkdir()
    write_training_report(run_config(tmp_path, seed=0), None)
    assert "Could not write" in caplog.text


@pytest.mark.browser
def test_a_browser_draws_every_picture_and_nothing_overflows(tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    write_history(tmp_path, 5, val_top1=0.5)
    dataset = dataset_of(HOSTILE, 50)
    write_training_report(run_config(tmp_path, seed=0), dataset, made_up_evaluation(HOSTILE, 50), dataset)
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 420, "height": 800})
        page.goto((tmp_path / "report.html").as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 10 and all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
