import numpy as np
import pytest

from toolkit import DataError, VideoReader

from support.media import frame_number

SHOWS = {
    **dict.fromkeys(["base.mp4", "av1.mp4", "gray.mkv", "odd.webm", "vfr.mp4", "nocount.mkv", "sar.mp4"], range(60)),
    **dict.fromkeys(["opengop264.mp4", "bframes.avi", "offset.ts", "badmeta.avi", "reschange.mkv"], range(60)),
    "editlist.mp4": range(15, 60),
    "truncated.mp4": range(40),
    "one.mp4": range(1),
}


@pytest.fixture
def odd(shared):
    return shared / "data" / "odd_videos"


@pytest.mark.parametrize("options", [{}, {"verify": True}, {"confined": True}], ids=str)
@pytest.mark.parametrize("name", SHOWS)
def test_every_frame_is_right_in_any_order(odd, name, options, caplog):
    expected = SHOWS[name]
    with VideoReader(odd / name, **options) as video:
        assert len(video) == len(expected)
        for index in np.random.default_rng(0).permutation(len(video)):
            assert frame_number(video.read([index])[0]) == expected[index]
        assert [frame_number(frame) for _, frame in video.frames()] == list(expected)
    assert (name in caplog.text) == (name == "truncated.mp4")


@pytest.mark.parametrize(
    ("name", "size"),
    [("odd.webm", (67, 45)), ("rot90.mp4", (48, 64)), ("sar.mp4", (128, 48)), ("reschange.mkv", (64, 48))],
)
def test_size_is_as_shown(odd, name, size):
    with VideoReader(odd / name) as video:
        assert video.size == size
        assert video.read([59, 0]).shape == (2, size[1], size[0], 3)


def test_rotation_is_counter_clockwise(odd):
    with VideoReader(odd / "rot90.mp4") as video:
        assert frame_number(np.rot90(video.read([13])[0], -1)) == 13


@pytest.mark.parametrize(
    ("name", "index", "seconds"), [("vfr.mp4", 45, 2.5), ("offset.ts", 30, 1), ("bframes.avi", 3, 0.1)]
)
def test_times_count_from_the_first_frame(odd, name, index, seconds):
    with VideoReader(odd / name) as video:
        assert video.times[index] == pytest.approx(seconds)
        assert [time for time, _ in video.frames()] == video.times.tolist()


def test_bt709_colour(odd):
    with VideoReader(odd / "bt709.mp4") as video:
        assert np.abs(video.read([0, 1]).astype(int) - (200, 40, 30)).max() <= 3


@pytest.mark.parametrize(
    ("name", "cause"), [("audio.mp4", "no video stream"), ("empty.mp4", "is empty"), ("nomoov.mp4", "cut short")]
)
def test_files_without_video_are_refused(odd, name, cause):
    with pytest.raises(DataError, match=f"{name}.*{cause}"):
        VideoReader(odd / name)
