import sys
from contextlib import closing

import numpy as np
import pytest

from toolkit import ConfigError, DataError, VideoReader
from toolkit.loader.media.source import ArraySource
from toolkit.loader.media.streams import open_stream

from support.media import frame_number, moving_frames, numbered_frames, write_video
from support.streams import piped


def frames_of(source, size=None, rate=None, **options):
    with closing(open_stream(source, **options)) as stream:
        return list(stream.frames(size or stream.size, rate))


def assert_same(found, expected):
    assert [frame.time for frame in found] == pytest.approx([frame.time for frame in expected], abs=1e-6)
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(found, expected, strict=True))
    assert not any(frame.after_gap or frame.clock for frame in found)


def test_a_file_gives_the_readers_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", moving_frames(150, (256, 192)))
    with VideoReader(path) as video:
        times, pixels = zip(*video.frames((50, 30)), strict=True)
    found = frames_of(path, (50, 30))
    assert [frame.time for frame in found] == list(times)
    assert np.array_equal([frame.pixels for frame in found], pixels)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "libx264"), ("a.h264", "libx264"), ("a.mpg", "mpeg2video")],
)
def test_a_pipe_gives_the_frames_of_its_file(tmp_path, name, codec):
    path = write_video(tmp_path / name, moving_frames(60), codec=codec)
    for rate in (None, 7):
        with piped(path.read_bytes()):
            assert_same(frames_of("-", (40, 26), rate), frames_of(path, (40, 26), rate))


def test_a_clock_that_starts_again_does_not_turn_time_back(tmp_path):
    path = tmp_path / "twice.ts"
    path.write_bytes(write_video(tmp_path / "a.ts", 60).read_bytes() * 2)
    with piped(path.read_bytes()):
        assert_same(frames_of("-"), frames_of(path))


ODD = "av1.mp4 badmeta.avi bframes.avi bt709.mp4 editlist.mp4 gray.mkv nocount.mkv odd.webm offset.ts one.mp4"


@pytest.mark.parametrize("name", [*ODD.split(), "opengop264.mp4", "reschange.mkv", "rot90.mp4", "sar.mp4", "vfr.mp4"])
def test_odd_videos_are_the_same_on_standard_input(shared, monkeypatch, name):
    path = shared / "data/odd_videos" / name
    with open(path) as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert_same(frames_of("-"), frames_of(path))
    if path.suffix != ".mp4":
        with piped(path.read_bytes()):
            assert_same(frames_of("-"), frames_of(path))


@pytest.mark.parametrize(
    ("data", "cause"), [(None, "index .* at the end"), (b"", "cannot be opened"), (b"a" * 99, "-: ")]
)
def test_a_pipe_that_cannot_be_read_says_why(tmp_path, data, cause):
    data = write_video(tmp_path / "a.mp4").read_bytes() if data is None else data
    with piped(data), pytest.raises(DataError, match=cause):
        open_stream("-")


def test_sources_and_iterators_are_thinned_alike():
    frames = numbered_frames(10)
    for found in (frames_of(ArraySource(frames, 10), rate=4), frames_of(iter(frames), rate=4, fps=10)):
        assert [(frame.time, frame_number(frame.pixels)) for frame in found] == [(0, 0), (0.3, 3), (0.5, 5), (0.8, 8)]
    with pytest.raises(ConfigError, match="fps"):
        open_stream(iter(frames))
