"""Events, long videos, --output, --nproc and --webhook on the command line."""

import csv
import json
import os
import signal
import subprocess

import av
import numpy as np
import pytest

from toolkit import Predictor, VideoReader
from toolkit.cli import main
from toolkit.report.captions import captions_of
from toolkit.report.lettering import drawable, lettered

from support.deployed import tiny_weights
from support.media import moving_frames, write_image, write_video
from support.reports import Page
from support.streams import http_server, piped, reply
from support.tiny import main_command

NAMES = ["=1+1 <b>-->", "=зелёный & <i>", "=Ελληνικά -->"]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return str(tiny_weights(tmp_path_factory.mktemp("run"), f"DATASET.class_names={NAMES}")[1])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """3 s of movement, 3 s of black and 3 s of movement."""
    frames = [*moving_frames(30), *np.zeros((30, 48, 64, 3), np.uint8), *moving_frames(30, seed=1)]
    return str(write_video(tmp_path_factory.mktemp("clips") / "-a b.mkv", frames, fps=10))


@pytest.fixture
def predict(weights, capsys):
    def run(*words, status=0):
        assert main(["-w", weights, "--json", "--predict", *map(str, words)]) == status
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_events_stop_at_a_blank_picture_and_a_pipe_gives_the_same(predict, recording, weights):
    lines = predict(recording, "--events", "--window", 1)
    assert [(line["start"], line["status"]) for line in lines if "status" in line] == [(3, "blank"), (6, "ok")]
    events = [line for line in lines if "name" in line]
    assert all(list(event) == ["path", "start", "end", "name", "score"] for event in events)
    assert (events[0]["start"], events[-1]["end"]) == (0, 9)
    assert all(event["end"] <= 3 or event["start"] >= 6 for event in events)
    assert [{"path": recording, **event} for event in Predictor(weights).events(recording, 1)] == events
    with open(recording, "rb") as file, piped(file.read()):
        assert predict("-", "--events", "--window", 1) == [line | {"path": "-"} for line in lines]


def test_a_long_video_leads_with_its_events(predict, weights, tmp_path, capsys):
    path = write_video(tmp_path / "long.mp4", moving_frames(64), fps=2)
    (line,) = predict(path)
    assert line["events"] == list(Predictor(weights).events(path)) and line["top"] == Predictor(weights).predict(path)
    assert sum(line["shares"].values()) == pytest.approx(1)
    assert main(["-w", weights, "--predict", str(path)]) == 0
    text = capsys.readouterr().out
    assert text.index("lasts 32 s") < text.index("Events:") < text.index("Share of") < text.index("not reliable")


@pytest.mark.parametrize("flags", [[], ["--window", 3], ["--events", "--window", 1], ["--threshold", 0.01]])
def test_tables_hold_the_printed_lines(predict, recording, tmp_path, flags):
    lines = predict(recording, "absent.mp4", *flags, "--output", tmp_path / "a.jsonl", status=2)
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == lines
    predict(recording, *flags, "--output", tmp_path / "a.CSV")
    with open(tmp_path / "a.CSV", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for row, line in zip(rows, lines, strict=True):
        best = line.get("top", [line])[0]
        assert row["name"] == (f"'{best['name']}" if "name" in best else "")
        assert (row["score"], row.get("start", "")) == (str(best.get("score", "")), str(line.get("start", "")))
        assert row.get("labels", "'") == "'" + ";".join(line.get("labels", []))
    assert sorted(os.listdir(tmp_path)) == ["a.CSV", "a.jsonl"]


def test_subtitles_are_escaped_and_read_back(predict, recording, tmp_path):
    lines = predict(recording, "--events", "--window", 1, "--output", tmp_path / "a.vtt")
    with av.open(str(tmp_path / "a.vtt")) as subtitles:
        cues = [(packet.pts / 1000, bytes(packet).decode()) for packet in subtitles.demux() if packet.size]
    assert [start for start, _ in cues] == [line["start"] for line in lines if line.get("status") != "ok"]
    assert (3, "[blank picture]") in cues and not any("<" in text or ">" in text for _, text in cues)
    predict(recording, recording, "--output", tmp_path / "b.vtt", status=2)


def test_overlapping_windows_share_the_time_between_them():
    lines = [{"start": start, "end": start + 2, "top": [{"name": "a", "score": 1}]} for start in (0, 1, 2)]
    assert [caption[:2] for caption in captions_of(lines, 4)] == [(0, 1.5), (1.5, 2.5), (2.5, 4)]


def test_the_video_keeps_every_frame_and_shows_its_label(predict, recording, tmp_path):
    still = write_image(tmp_path / "a.png", size=(33, 71))
    predict(recording, still, "--events", "--window", 1, "--output", tmp_path / "a.mp4")
    with VideoReader(tmp_path / "a.mp4") as video:
        assert video.times == pytest.approx(np.arange(91) / 10, abs=1e-3)
        (blank,) = video.read([45])
    assert blank[:22].max() > 200 and blank[30:].max() < 20
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert container.duration / av.time_base == pytest.approx(9 + 2, abs=0.05)


def test_lettering_tells_letters_apart_and_falls_back_to_the_id():
    assert not np.array_equal(lettered("шш", 30, 200), lettered("щщ", 30, 200))
    assert (drawable("падение", 3), drawable("\U0010fff0", 3)) == ("падение", "class 3")
    assert lettered("a" * 99, 30, 200).shape == (30, 200)


def test_the_page_holds_its_video_and_keeps_names_as_text(predict, recording, tmp_path):
    lines = predict(recording, "--window", 3, "--output", tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert lines[0]["top"][0]["name"] in page.text and not page.tags & {"b", "i"}
    assert 'src="data:video/mp4' in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_an_output_never_replaces_an_input_nor_outlives_a_failure(predict, tmp_path):
    clip = write_video(tmp_path / "a.mp4")
    before = clip.read_bytes()
    predict(tmp_path, "--events", "--output", clip, status=2)
    predict("absent.mp4", "--output", clip, status=2)
    assert clip.read_bytes() == before and os.listdir(tmp_path) == ["a.mp4"]


def test_the_webhook_gets_every_line_in_order_after_a_failure(predict, recording, caplog):
    posted = []

    def receive(request):
        posted.append((request.path, json.loads(request.rfile.read(int(request.headers["Content-Length"])))))
        reply(request, status=503 if len(posted) == 1 else 204)

    with http_server(receive) as host:
        lines = predict(recording, "--events", "--window", 1, "--webhook", f"http://me:secret@{host}/secret?key=secret")
    assert posted == [("/secret?key=secret", line) for line in [lines[0], *lines]]
    assert "status 503" in caplog.text and "secret" not in caplog.text


def test_ongoing_tells_of_each_event_before_it_ends_and_saves_it_once(predict, recording, tmp_path):
    lines = predict(recording, "--events", "--window", 1, "--ongoing", "--output", saved := tmp_path / "a.jsonl")
    begun, rest = [line for line in lines if "ongoing" in line], [line for line in lines if "ongoing" not in line]
    assert begun and [line["start"] for line in begun] == [line["start"] for line in rest if "name" in line]
    assert lines[0] == begun[0] and list(map(json.loads, saved.read_text().splitlines())) == rest


@pytest.mark.slow
def test_ranks_print_what_one_process_does(predict, weights, recording, tmp_path):
    inputs = [
        recording,
        "absent.mp4",
        *(write_video(tmp_path / f"{n}.mp4", moving_frames(9, seed=n)) for n in range(4)),
    ]
    done = subprocess.run(
        main_command("-w", weights, "--json", "--nproc", 2, "--predict", *inputs), capture_output=True
    )
    assert done.returncode == 2 and b"1 of 6 inputs" in done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == predict(*inputs, status=2)


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_ends_the_open_event_and_the_file(weights, tmp_path, number):
    frames = [*np.zeros((30, 48, 64, 3), np.uint8), *moving_frames(40)]
    command = main_command("-w", weights, "--predict", "-", "--events", "--json", "--output", tmp_path / "a.jsonl")
    command += ["--window", "0.1"]  # One frame then makes an event, however soon the signal comes.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdin.write(write_video(tmp_path / "a.ts", frames, fps=10).read_bytes())
            process.stdin.flush()  # The pipe stays open, so these lines come only if each is flushed.
            printed = [process.stdout.readline(), process.stdout.readline()]
            assert [json.loads(line)["status"] for line in printed] == ["blank", "ok"]
            process.send_signal(number)
            assert process.wait(60) == 0
            printed += process.stdout.readlines()
        finally:
            process.kill()
    assert json.loads(printed[2])["start"] == 3
    assert (tmp_path / "a.jsonl").read_bytes() == b"".join(printed)
