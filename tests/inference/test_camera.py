import numpy as np
import pytest

from toolkit.inference.camera import Status, watching
from toolkit.inference.events import Event
from toolkit.loader.media.streams import open_stream

from support.media import moving_frames, write_video

SIZE = (160, 120)
MOVING = list(moving_frames(30, SIZE))
NOISE = np.random.default_rng(0)


def noisy(picture, count, sigma=2):
    return [
        (picture + NOISE.normal(0, sigma, picture.shape)).round().clip(0, 255).astype(np.uint8) for _ in range(count)
    ]


def eager(stream):
    """A model that begins an event every second, and ends the last with the stream."""
    event = None
    for frame in stream.frames(stream.size):
        if event and frame.time >= event.start + 1:
            yield event._replace(end=frame.time, ended=True)
            event = None
        if not event:
            yield (event := Event(frame.time, frame.time, 0, "fight", 1, frame.time, False))
    if event:
        yield event._replace(end=frame.time, ended=True)


def watched(source, **options):
    found = list(watching(open_stream(source, **options), eager, 0.2))
    return [item[:2] for item in found if isinstance(item, Status)], [i for i in found if isinstance(i, Event)]


@pytest.mark.parametrize(
    ("dead", "status"),
    [
        (noisy(np.zeros_like(MOVING[0]), 80), "blank"),
        ([np.full_like(MOVING[0], 255)] * 80, "blank"),
        ([MOVING[-1]] * 80, "frozen"),
    ],
)
def test_a_dead_picture_is_a_status_and_no_event(tmp_path, dead, status):
    statuses, events = watched(write_video(tmp_path / "a.mp4", [*MOVING, *dead, *MOVING], fps=10))
    assert statuses == [(pytest.approx(3, abs=0.25), status), (11, "ok")]
    assert all(event.end <= 3.2 or event.start >= 11 for event in events)
    assert [event.ended for event in events] == [False, True] * 6


@pytest.mark.parametrize(("picture", "status"), [(MOVING[0], "frozen"), (0 * MOVING[0] + 128, "blank")])
def test_a_short_clip_of_nothing_else(picture, status):
    statuses, events = watched(iter([picture] * 15), fps=10)
    assert statuses == [(0, status)] and not any(event.end for event in events)


def test_an_encoder_that_is_seen_to_pause_may_pause_longer():
    first, second, third = noisy(MOVING[0], 3)
    assert watched(iter([first] * 30 + [second] * 90 + [third] * 20), fps=10)[0] == []
    assert watched(iter([first] * 30 + [second] * 130), fps=10)[0] == [(0, "frozen")]


def test_a_moments_pause_changes_nothing():
    frames = [*MOVING, *[MOVING[-1]] * 30, *MOVING, *[0 * MOVING[0]] * 10, *MOVING]
    assert watched(iter(frames), fps=10) == ([], list(eager(open_stream(iter(frames), fps=10))))


@pytest.mark.parametrize("options", [{"crf": "23"}, {"crf": "32", "g": "20"}])
def test_a_still_room_is_not_frozen(tmp_path, options):
    room = MOVING[0][::2, ::2] // 2 + NOISE.integers(0, 100, (60, 80, 1), np.uint8)
    path = write_video(tmp_path / "a.mp4", noisy(room, 200), fps=10, options={"preset": "veryfast", **options})
    assert watched(path)[0] == []


def test_real_cameras_are_ok(shared):
    paths = [*sorted(shared.glob("data/thermal_long/val/*"))[::20], *sorted(shared.glob("data/cctv/val/*/*"))[::30]]
    assert paths and [path for path in paths if watched(path)[0]] == []
