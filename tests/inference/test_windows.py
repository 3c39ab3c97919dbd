import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ConfigError, Predictor, VideoReader
from toolkit.inference.windows import windows_of
from toolkit.loader.media import source
from toolkit.loader.media.display import Display
from toolkit.loader.pipeline import render
from toolkit.loader.splits import open_split

from support.deployed import tiny_weights
from support.media import moving_frames, write_video


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return Predictor(tiny_weights(tmp_path_factory.mktemp("run"))[1])


@pytest.mark.parametrize(
    ("frames", "length", "stride", "spans"),
    [
        (40, 2, None, [(0, 2), (2, 4)]),
        (40, 2, 1, [(0, 2), (1, 3), (2, 4)]),
        (45, 2, None, [(0, 2), (2, 4), (2.5, 4.5)]),
        (50, 1, 3, [(0, 1), (3, 4)]),
        (5, 2, None, [(0, 0.5)]),
        (1, 2, None, [(0, 0.1)]),
        (3, 0.2, 1e-12, [(0, 0.2), (0.1, 0.3)]),
    ],
)
def test_window_times(frames, length, stride, spans):
    assert [window[:2] for window in windows_of(np.arange(frames) / 10, 10, length, stride)] == spans


@given(st.lists(st.floats(0.01, 2), max_size=30), st.floats(0.1, 10))
def test_windows_cover_every_frame_at_any_rate(gaps, length):
    times = np.cumsum([0, *gaps])
    windows = list(windows_of(times, 30, length, None))
    assert {number for window in windows for number in window.frames} == set(range(len(times)))
    assert all(window.frames for window in windows)
    assert [window.frames.start for window in windows] == sorted(window.frames.start for window in windows)


@pytest.mark.parametrize("stride", [0.3, None, 1.5])
def test_one_pass_scores_each_window_as_a_clip_of_its_own(predictor, tmp_path, monkeypatch, stride):
    path = write_video(tmp_path / "long.mp4", moving_frames(35), fps=10)
    with VideoReader(path) as video:
        frames = video.read(range(35))
    monkeypatch.setattr(VideoReader, "read_scaled", lambda *_: pytest.fail("a window went back into the file"))
    monkeypatch.setattr(render, "_MOST_BYTES_DECODED", 1)  # As for 4K, whose frames are read a few at a time.
    timeline = list(predictor.timeline(path, 1, stride))
    assert len(timeline) >= 3
    for entry in timeline:
        assert entry["top"] == predictor.predict(frames[round(entry["start"] * 10) : round(entry["end"] * 10)])


def test_large_frames_are_scaled_as_they_are_decoded_and_score_as_in_a_test(tmp_path, monkeypatch):
    cfg, weights = tiny_weights(tmp_path)
    predictor, path = Predictor(weights), write_video(tmp_path / "big.mp4", moving_frames(10, (640, 480)), fps=10)
    unscaled, widths, show = predictor.probabilities(path), set(), Display.show
    monkeypatch.setattr(source, "_LARGEST_ORDINARY_FRAME", 320 * 240)
    monkeypatch.setattr(Display, "show", lambda *given: widths.add(given[2][0]) or show(*given))
    split = open_split(cfg, "test")
    monkeypatch.setattr(split.samples.reader, "load", lambda index: path)
    with source.open_source(path) as video:
        np.testing.assert_array_equal(predictor._preprocessing.clip(video).pixels, split.clip(0).pixels)
    np.testing.assert_allclose(predictor.probabilities(path), unscaled, atol=0.02)
    expected = predictor.predict(path)
    monkeypatch.setattr(VideoReader, "read_scaled", lambda *_: pytest.fail("a window went back into the file"))
    assert [entry["top"] for entry in predictor.timeline(path, 1)] == [expected]
    assert len(widths) == 1 and max(widths) <= 160


def test_arrays_are_timed_at_30_frames_a_second(predictor):
    frames = moving_frames(60)
    _, second = predictor.timeline(frames, 1)
    assert second == {"start": 1, "end": 2, "top": predictor.predict(frames[30:])}


def test_only_the_sampled_frames_of_open_windows_are_held(predictor, tmp_path, monkeypatch):
    alive, counts, decode = weakref.WeakValueDictionary(), [], VideoReader.frames

    def counted(video, size):
        for seconds, frame in decode(video, size):
            alive[seconds] = frame
            counts.append(len(alive))
            yield seconds, frame

    monkeypatch.setattr(VideoReader, "frames", counted)
    assert len(list(predictor.timeline(write_video(tmp_path / "long.mp4", 600), window=2))) == 10
    assert len(counts) == 600
    assert max(counts) <= 2 * 4 + 2  # The window just scored, the next one, and the frame in hand.


@pytest.mark.parametrize(("window", "stride"), [(0, None), (float("nan"), None), (1, -1), (float("inf"), 1)])
def test_lengths_must_be_positive(predictor, window, stride):
    with pytest.raises(ConfigError, match="above 0"):
        next(predictor.timeline(moving_frames(4), window, stride))
