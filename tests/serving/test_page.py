import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from toolkit import Predictor
from toolkit.cli import main
from toolkit.report import player

from support.deployed import tiny_weights
from support.media import frame_number, moving_frames, write_image, write_video
from support.server import running_server

pytestmark = pytest.mark.browser

NAMES = ["<b>blue</b>", "green", "red"]
KEY = "ключ-1"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return tiny_weights(tmp_path_factory.mktemp("run"), f"DATASET.class_names={NAMES}")[1]


@pytest.fixture(scope="module")
def site(weights):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with running_server(weights, REELKIT_API_KEY=KEY) as (address, _), sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page(), address


@pytest.fixture
def page(site):
    page, address = site
    page.goto(address)
    page.evaluate("byId('window').value = '1'")  # The menu shows only once there is a timeline.
    page.fill("#key", KEY)
    page.locator("#key").blur()
    return page


def click_timeline(page, share):
    expect(lane := page.locator(".lane svg").first).to_be_visible()
    lane.click(position={"x": share * lane.bounding_box()["width"], "y": 5})


def test_a_video_plays_beside_its_classes_and_timeline(page, weights, tmp_path):
    clip = write_video(tmp_path / "clip.webm", moving_frames(30), fps=10, codec="libvpx")
    page.set_input_files("#file", clip)
    top = Predictor(weights).predict(clip)
    expect(page.locator("#top .name")).to_have_text([entry["name"] for entry in top])
    expect(page.locator("#top .score")).to_have_text([f"{entry['score']:.1%}" for entry in top])
    expect(page.locator("#video")).to_have_js_property("videoWidth", 64)
    expect(page.locator("#video")).to_have_js_property("paused", False)
    page.locator("#video").evaluate("video => video.pause()")
    click_timeline(page, 0.8)
    expect(page.locator("#now")).to_contain_text("2 s to 3 s")
    page.select_option("#window", "0.5")
    expect(page.locator("#now")).to_contain_text("2 s to 2.5 s")


def test_a_long_video_leads_with_events_and_the_window_is_kept(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("byId('window').value = '0.5'")
    page.set_input_files("#file", write_video(tmp_path / "long.webm", moving_frames(400), fps=4, codec="libvpx"))
    expect(page.locator("#caution")).to_contain_text("lasts 100 s")
    expect(page.locator("#window")).to_have_value("0.5")
    expect(page.locator("#top li")).to_have_count(0)
    expect(page.locator("#events button").first).to_contain_text("0 s to")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".lane svg").first.bounding_box()["width"] > 300


@pytest.mark.parametrize("embedded", [True, False])
def test_a_saved_page_plays_or_says_why_not(page, weights, tmp_path, monkeypatch, embedded):
    monkeypatch.setattr(player, "_MOST_SECONDS_EMBEDDED", 60 * embedded)
    clip, saved = write_video(tmp_path / "old.avi", moving_frames(40), fps=10, codec="mpeg4"), tmp_path / "a.html"
    assert main(["--predict", str(clip), "-w", str(weights), "--events", "--output", str(saved)]) == 0
    page.goto(saved.as_uri())
    if embedded:
        expect(page.locator("video")).to_have_js_property("duration", 4)
        click_timeline(page, 0.5)
        assert page.locator("video").evaluate("video => video.currentTime") == pytest.approx(2, abs=0.1)
    expect(page.locator(".wrong")).to_be_visible(visible=not embedded)


@pytest.mark.parametrize(("name", "codec", "pixels"), [("old.avi", "mpeg4", "yuv420p"), ("loop.gif", "gif", "rgb8")])
def test_what_the_browser_cannot_play_is_shown_as_frames(page, tmp_path, name, codec, pixels):
    page.set_input_files("#file", write_video(tmp_path / name, 40, fps=4, codec=codec, pix_fmt=pixels))
    expect(page.locator("#note")).to_contain_text("40 of its frames")
    page.click("#pause")
    click_timeline(page, 0.71)
    shown = base64.b64decode(page.get_attribute("#image", "src").partition(",")[2])
    assert frame_number(np.asarray(Image.open(io.BytesIO(shown)))) == 28

    page.locator("#video").evaluate("video => { video.autoplay = false; }")
    page.set_input_files("#file", write_video(tmp_path / "next.webm", 40, fps=4, codec="libvpx"))
    expect(page.locator("#video")).to_have_js_property("readyState", 4)
    expect(page.locator("#now")).to_contain_text("0 s to 1 s")
    assert page.locator("#video").evaluate("video => video.currentTime") == 0
    expect(page.locator("#flipbook")).to_be_hidden()


def test_a_dropped_image(page, tmp_path):
    page.evaluate(DROP, list(write_image(tmp_path / "still.png").read_bytes()))
    expect(page.locator("#top li")).to_have_count(3)
    expect(page.locator("#image")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#timeline")).to_be_hidden()


def test_refusals_are_shown(page):
    page.set_input_files("#file", {"name": "notes.mp4", "mimeType": "video/mp4", "buffer": b"not a video"})
    expect(page.locator("#error")).to_contain_text("notes.mp4: cannot be opened")
    for key, words in [
        ("wrong", "The API key is wrong. Check"),
        ("", "Enter this server's API key"),
        ("key\N{EN DASH}1", "EN DASH"),
        ("key\x01", "invisible control character"),
    ]:
        page.fill("#key", key)
        page.press("#key", "Enter")
        expect(page.locator("#error")).to_contain_text(words)
