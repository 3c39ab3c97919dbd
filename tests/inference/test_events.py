import shutil
from datetime import datetime
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from toolkit import ConfigError, DataError, Predictor, VideoReader, WeightsError
from toolkit.fitting.describe import Describe
from toolkit.inference.event_rules import Rule, untuned
from toolkit.inference.events import Event, Scored, time_shares, with_events
from toolkit.inference.watcher import Watcher
from toolkit.loader.media.display import Display
from toolkit.loader.media.streams import open_stream
from toolkit.loader.pipeline.pipeline import Pipeline
from toolkit.modeling.weights.files import amend_metadata
from toolkit.runs.calibration import Calibration, EventSettings
from toolkit.target import BACKGROUND, Target

from support.deployed import tiny_weights
from support.media import moving_frames, write_video
from support.streams import piped

NAMES = ["a", "b", BACKGROUND]
SURE = {"a": [0.8, 0.1, 0.1], "b": [0.1, 0.8, 0.1], ".": [0.1, 0.1, 0.8], "+": [0.6, 0.35, 0.05]}


def seconds(text):
    """A window for each letter. A space is a second that was lost."""
    for at, letter in enumerate(text):
        if letter != " ":
            yield Scored(at, at + 1, np.array(SURE[letter]), after_gap=text[at - 1] == " ")


def rule(several=False, threshold=None, alarm=None, **settings):
    target = Target.of(NAMES, multi_label=several).adjusted(threshold, alarm)
    return Rule.of(EventSettings(**{"window": 1, "step": 1} | settings), target, threshold)


def ended(windows, rule):
    return [(e.name, e.start, e.end) for e in with_events(windows, rule) if isinstance(e, Event) and e.ended]


@pytest.mark.parametrize(
    ("text", "settings", "events"),
    [
        ("..aaabb.", {}, [("a", 2, 5), ("b", 5, 7)]),
        ("....", {}, []),
        ("aa", {"shortest": 3}, [("a", 0, 2)]),
        (".a", {"shortest": 3}, []),
        ("aaabaaa..b", {"shortest": 2}, [("a", 0, 7)]),
        ("aa..aa", {"shortest": 2}, [("a", 0, 2), ("a", 4, 6)]),
        ("aaabaaa", {"smoothing": 1}, [("a", 0, 7)]),
        ("aaa aaa", {"shortest": 3, "smoothing": 1}, [("a", 0, 3), ("a", 4, 7)]),
        ("aabb", {"alarm": ["b"]}, [("b", 2, 4)]),
        ("aabb", {"threshold": 0.9}, []),
        ("++", {"threshold": 0.3}, [("a", 0, 2)]),
        ("++", {"alarm": ["b"]}, []),
        ("++", {"alarm": ["b"], "threshold": 0.3}, [("b", 0, 2)]),
        ("a++", {"alarms": [1], "thresholds": [0.5, 0.3, 1]}, [("b", 1, 3)]),
        ("a++", {"alarms": [1], "thresholds": [0.5, 0.3, 1], "alarm": ["a"]}, [("a", 0, 3)]),
        ("a+.", {"several": True, "threshold": 0.3}, [("a", 0, 2), ("b", 1, 2)]),
    ],
)
def test_events_from_scores(text, settings, events):
    assert ended(seconds(text), rule(**settings)) == events


def test_overlapping_windows_put_a_change_between_their_middles():
    windows = [Scored(at, at + 4, np.array(SURE[letter])) for at, letter in enumerate("aaabbb")]
    assert ended(windows, rule(window=4)) == [("a", 0, 4.5), ("b", 4.5, 9)]


def test_a_long_event_is_announced_at_once_and_ended_before_more_is_read():
    read, told = [], []
    for found in with_events((read.append(w) or w for w in seconds(".." + "a" * 50 + "." * 50)), rule(shortest=2)):
        if isinstance(found, Event):
            told.append((found.ended, found.start, found.end, found.score, found.decided, len(read)))
    assert told == [(False, 2, 4, 0.8, 4, 4), (True, 2, 52, 0.8, 54, 54)]


def test_an_open_event_is_given_before_the_source_fails():
    def failing():
        yield from seconds("aa")
        raise DataError("lost")

    found = []
    with pytest.raises(DataError):
        found.extend(with_events(failing(), rule()))
    assert found[-1].ended and found[-1].line() == {"start": 0, "end": 2, "name": "a", "score": 0.8}


def test_a_live_event_has_the_clock_time_of_its_start():
    *_, event = with_events((w._replace(clock=1e9 + w.start) for w in seconds("..aa")), rule())
    assert datetime.fromisoformat(event.line()["clock"]).timestamp() == 1e9 + 2


def test_shares_of_the_time():
    events = [
        {"name": name, "start": start, "end": end} for name, start, end in [("a", 0, 1), ("b", 1, 6), ("a", 7, 8)]
    ]
    assert list(time_shares(events, 10).items()) == [("b", 0.5), ("a", 0.2)]


@pytest.mark.parametrize("stored", [{"thresholds": [0.5]}, {"alarms": [3]}])
def test_settings_that_do_not_fit_the_classes_are_refused(stored):
    with pytest.raises(WeightsError, match="damaged"):
        rule(**stored)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return tiny_weights(tmp_path_factory.mktemp("run"))[1]


@pytest.fixture(scope="module")
def predictor(weights):
    return Predictor(weights)


def test_every_kind_of_source_gives_the_same_events(predictor, tmp_path):
    path = write_video(tmp_path / "long.mp4", np.concatenate([moving_frames(15, seed=n) for n in range(3)]), fps=10)
    expected = list(predictor.events(path, 1))
    assert (expected[0]["start"], expected[-1]["end"]) == (0, 4.5)
    with VideoReader(path) as video:
        frames = video.read(range(45))
        assert list(predictor.events(video, 1)) == expected
    buffer = np.empty_like(frames[0])
    reused = (np.copyto(buffer, frame) or buffer for frame in frames)
    for source in (frames, reused, map(Image.fromarray, frames)):
        found = list(predictor.events(source, 1, fps=10))
        assert found == [event | {"score": pytest.approx(event["score"], abs=0.02)} for event in expected]


@pytest.mark.parametrize(("suffix", "fps"), [("mkv", 10), ("ts", Fraction(30000, 1001))])
def test_a_pipe_gives_the_scores_and_events_of_its_file(predictor, tmp_path, suffix, fps):
    path = write_video(tmp_path / f"long.{suffix}", moving_frames(70), fps=fps)
    with piped(Path(path).read_bytes()):
        found = list(predictor.watch("-", 1))
    expected = list(predictor.watch(path, 1))
    assert any(isinstance(each, Event) for each in expected)
    np.testing.assert_equal([each[:-2] for each in found], [each[:-2] for each in expected])


def test_an_iterator_has_the_timeline_and_the_answer_of_its_array(predictor):
    frames = moving_frames(25, (32, 32))
    assert list(predictor.timeline(iter(frames), 1, fps=10)) == list(predictor.timeline(frames, 1, fps=10))
    assert predictor.predict(iter(frames), fps=10) == predictor.predict(frames)


def test_large_frames_are_converted_once_and_small(predictor, tmp_path, monkeypatch):
    path, sizes, show = write_video(tmp_path / "big.mp4", moving_frames(20, (640, 480)), fps=10), [], Display.show
    monkeypatch.setattr(Display, "show", lambda *given: sizes.append(given[2]) or show(*given))
    assert list(predictor.events(path, 1, 0.2))
    assert len(sizes) == 20 and max(sizes)[0] <= 64


class Brightness:
    """A model that works by moments of half a second, and takes a bright one for the first class."""

    step, rate, lag = 0.5, 4, 0

    def __init__(self):
        self.described = []

    def frame_size(self, size):
        return size

    def follow(self, frames, lock):
        for moment, own in groupby(frames, lambda frame: frame.time // self.step):
            self.described.append(moment)
            yield moment * self.step, np.array(SURE["a" if next(own).pixels.any() else "."])


def test_moments_are_described_once_however_many_windows_cover_them():
    model = Brightness()
    watcher = Watcher(SimpleNamespace(pipeline=SimpleNamespace(by_moment=model)), model)
    frames = [np.full((4, 4, 3), 16 <= number < 32, np.uint8) for number in range(48)]
    windows = list(watcher.scores(open_stream(frames, fps=8), 2, 0.5))
    assert model.described == list(range(12))
    assert [window.start for window in windows] == [at / 2 for at in range(9)]
    assert [window.probabilities[0] for window in windows[:5]] == pytest.approx(np.linspace(0.1, 0.8, 5))
    assert ended(watcher.scores(open_stream(frames, fps=8), 0.5, 0.5), rule(window=0.5, step=0.5)) == [("a", 2, 4)]


def test_the_window_is_the_models_own_or_a_stated_fallback(weights, caplog, tmp_path):
    predictor, frames = Predictor(weights), moving_frames(120)
    assert [entry["end"] for entry in predictor.timeline(frames)] == [2, 4]
    assert predictor.event_settings() == untuned(2)
    assert caplog.text.count("the window is 2 s") == 1
    amend_metadata(timed := shutil.copy(weights, tmp_path), {"calibration": {"clip_seconds": 1}})
    predictor = Predictor(timed)
    assert [entry["end"] for entry in predictor.timeline(frames)] == [1, 2, 3, 4]
    assert (predictor.is_long(2), predictor.is_long(4)) == (False, True)


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        (iter([]), {}, "fps is None"),
        (iter([]), {"fps": 0}, "fps is 0"),
        ([], {"alarm": ["fal"]}, "no class 'fal'"),
        ([], {"alarm": []}, "no class"),
        ([], {"threshold": 50}, "from 0 to 1"),
        ([], {"stride": 0}, "above 0"),
    ],
)
def test_bad_arguments(predictor, source, arguments, message):
    with pytest.raises(ConfigError, match=message):
        list(predictor.events(source, 1, **arguments))


@pytest.mark.parametrize(
    ("descriptor", "step"),
    [({"name": "Histograms"}, 0.5), ({"name": "XClip", "count": 4}, 1.5), ({"name": "Dino", "count": 16}, 2)],
)
def test_a_costlier_fitted_model_takes_longer_steps_but_skips_nothing(descriptor, step):
    pipeline = Pipeline([Describe([descriptor])])
    watcher = Watcher(SimpleNamespace(pipeline=pipeline), SimpleNamespace(calibration=Calibration(clip_seconds=2)))
    assert watcher.settings().step == step
