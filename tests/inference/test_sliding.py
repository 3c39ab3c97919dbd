import itertools
import logging
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import DataError
from toolkit.inference.keeping_up import frames_kept, windows_kept
from toolkit.inference.sliding import frames_of, slide
from toolkit.inference.windows import windows_of
from toolkit.loader.media.stream import Frame


def numbered(times, gaps=()):
    return (Frame(time, np.array(number), after_gap=number in gaps) for number, time in enumerate(times))


class Camera:
    """Ten frames a second, on a clock that only the test's `work` moves."""

    path, size, fps = "camera", (4, 4), 10

    def __init__(self, times):
        self.times, self.now, self.given = times, 0.0, 0.0

    def frames(self, size, rate=None):
        for frame in numbered(self.times):
            self.given, self.now = frame.time, max(self.now, frame.time)
            yield frame

    def backlog(self):
        return self.now - self.given

    def work(self, seconds):
        self.now += seconds


@given(st.integers(1, 90), st.sampled_from([0.25, 1, 2, 2.35]), st.sampled_from([0.01, 0.3, 0.5, 1, 3]))
def test_a_stream_has_the_windows_and_frames_of_a_file(count, window, step):
    times = np.arange(count) / 10
    expected = [(start, end, list(frames)) for start, end, frames in windows_of(times, 10, window, step)]
    found = slide(numbered(times.tolist()), window, step, 0.1)
    assert [(each.start, each.end, [int(frame.pixels) for frame in each.frames]) for each in found] == expected


def test_only_one_window_of_frames_is_held():
    alive = weakref.WeakValueDictionary()
    frames = (Frame(number / 10, alive.setdefault(number, np.zeros(1))) for number in range(2000))
    assert max(len(alive) for _ in slide(frames, 2, 0.5, 0.1)) <= 24


def test_no_window_reaches_across_lost_frames():
    times = [*np.arange(25) / 10, *(4 + np.arange(20) / 10)]
    found = [(each.start, each.end, each.after_gap) for each in slide(numbered(times, {25}), 2, 1, 0.1)]
    assert found == [(0, 2, False), (0.5, 2.5, False), (4, 6, True)]


def test_a_leap_in_time_is_a_gap_and_not_a_million_windows():
    found = list(slide(frames_of(Camera([0, 0.1, 1e9, 1e9 + 0.1]), (4, 4), None), 2, 1, 0.1))
    assert [each.after_gap for each in found] == [False, True]


def test_a_stream_without_frames_is_an_error():
    with pytest.raises(DataError, match="camera: it gave no frames"):
        list(frames_of(Camera([]), (4, 4), None))


@pytest.mark.parametrize(("cost", "drops", "gaps"), [(0.4, False, False), (1, True, False), (5, True, True)])
def test_a_slow_model_drops_windows_and_stays_near_the_present(caplog, cost, drops, gaps):
    camera, kept, delays = Camera((np.arange(3000) / 10).tolist()), [], []
    with caplog.at_level(logging.WARNING):
        for stretch in windows_kept(camera, slide(camera.frames(camera.size), 2, 0.5, 0.1)):
            camera.work(cost)
            kept.append(stretch)
            delays.append(camera.now - stretch.end)
    assert max(delays) <= cost + 1.6
    assert (len(kept) < 597, "dropped" in caplog.text) == (drops, drops)
    assert len(caplog.records) <= 6
    assert [each.after_gap for each in kept[1:]] == [b.start > a.end for a, b in itertools.pairwise(kept)]
    assert any(each.after_gap for each in kept) == gaps


def test_a_slow_model_of_moments_drops_frames_and_marks_the_gaps(caplog):
    camera, kept = Camera((np.arange(1000) / 10).tolist()), []
    for frame in frames_kept(camera, camera.frames(camera.size)):
        camera.work(0.3)
        kept.append(frame)
        assert camera.backlog() < 4.5
    assert "dropped" in caplog.text
    assert [b.after_gap for b in kept[1:]] == [b.time - a.time > 0.11 for a, b in itertools.pairwise(kept)]
