"""Reading by index against a plain decode from start to end."""

from contextlib import suppress

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit import DataError, VideoReader
from toolkit.loader.media.source import VideoSource

from support.media import moving_frames, write_video

FRAMES = moving_frames(48, (64, 64))
CONTAINERS = {
    "libx264": ["mp4", "mkv", "ts", "avi", "flv", "h264"],
    "libx265": ["mp4", "mkv", "ts"],
    "mpeg4": ["avi", "mp4", "mkv"],
    "mpeg2video": ["mpg", "ts"],
    "libvpx": ["webm"],
    "libvpx-vp9": ["webm", "mp4"],
    "wmv2": ["wmv"],
}


def plain_decode(path):
    frames = []
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.FFmpegError):
                frames += [frame.to_ndarray(format="rgb24", threads=1) for frame in packet.decode()]
    return np.stack(frames)


def encoder_options(codec, gop=12, b_frames=3, open_gop=False, extra=""):
    params = f"keyint={gop}:min-keyint={gop}:bframes={b_frames}:b-adapt=0:scenecut=0:open-gop={open_gop:d}{extra}"
    if codec == "libx264":
        return {"preset": "veryfast", "x264-params": params}
    if codec == "libx265":
        return {"preset": "ultrafast", "x265-params": f"{params}:log-level=none:pools=none:frame-threads=1"}
    if codec.startswith("libvpx"):
        return {"g": str(gop), "cpu-used": "8", "auto-alt-ref": "1"}
    return {"g": str(gop), "bf": str(b_frames if codec.startswith("mpeg") else 0)}


def h264(path, **options):
    return write_video(path, FRAMES, options=encoder_options("libx264", **options))


def remux(source, target, change=list, **options):
    """Copy a video's packets, as `change(packets)` leaves them."""
    with av.open(str(source)) as original, av.open(str(target), "w", options=options) as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet in change([packet for packet in original.demux(video=0) if packet.size]):
            packet.stream = stream
            copy.mux(packet)
    return target


def assert_exact(path):
    expected = plain_decode(path)
    with VideoReader(path) as video:
        assert len(video) == len(expected)
    for index in range(len(expected)):
        with VideoReader(path) as video:
            np.testing.assert_array_equal(video.read([index])[0], expected[index])


@pytest.mark.parametrize(("codec", "suffix"), [(codec, each) for codec in CONTAINERS for each in CONTAINERS[codec]])
@settings(max_examples=6)
@given(
    gop=st.integers(4, 30),
    b_frames=st.sampled_from([3, 0, 1]),
    open_gop=st.booleans(),
    reads=st.lists(st.lists(st.integers(0, 47), min_size=1, max_size=6), min_size=3, max_size=6),
)
def test_any_reads_equal_a_plain_decode(tmp_path_factory, codec, suffix, gop, b_frames, open_gop, reads):
    path = tmp_path_factory.mktemp("video") / f"clip.{suffix}"
    write_video(path, FRAMES, codec=codec, options=encoder_options(codec, gop, b_frames, open_gop))
    expected = plain_decode(path)
    ascending = np.array_split(np.unique(np.concatenate([*reads, [47]])), 4)
    with VideoReader(path) as video:
        assert len(video) == len(expected) == 48
        for indices in [*reads, *ascending]:
            np.testing.assert_array_equal(video.read(indices), expected[indices])
        assert video.damage is None


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("open_gop", [False, True])
def test_only_the_wanted_keyframe_intervals_are_decoded(tmp_path, decoded, suffix, open_gop):
    with VideoReader(h264(tmp_path / f"clip.{suffix}", open_gop=open_gop)) as video:
        assert decoded == []
        video.read([2, 40])
    assert 0 < len(decoded) < 16


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
def test_a_late_frame_is_reached_by_seeking(tmp_path, suffix):
    packets_read = []
    with VideoReader(h264(tmp_path / f"clip.{suffix}"), on_progress=lambda: packets_read.append(1)) as video:
        packets_read.clear()
        video.read([37])
    assert len(packets_read) < 8


@pytest.mark.parametrize("extra", ["", ":intra-refresh=1"])
def test_reading_frame_after_frame_takes_linear_time(tmp_path, decoded, extra):
    path = h264(tmp_path / "clip.mp4", gop=24, extra=extra)
    with VideoReader(path) as video:
        video.read([30])
        decoded.clear()
        frames = [video.read([index])[0] for index in range(48)]
    np.testing.assert_array_equal(frames, plain_decode(path))
    assert len(decoded) < 60


def test_an_index_made_by_decoding_is_reused_until_the_file_changes(tmp_path, decoded):
    path = h264(tmp_path / "clip.avi")
    for _ in range(3):
        VideoReader(path).close()
    assert len(decoded) == 48
    with VideoReader(write_video(path, 5)) as video:
        assert len(video) == 5


def test_keyframes_that_only_start_a_gradual_refresh(tmp_path):
    assert_exact(h264(tmp_path / "clip.mkv", b_frames=0, extra=":intra-refresh=1"))


def test_a_container_that_calls_every_frame_a_keyframe(tmp_path):
    def all_key(packets):
        for packet in packets:
            packet.is_keyframe = True
        return packets

    source = write_video(tmp_path / "source.mp4", FRAMES, codec="mpeg4")
    assert_exact(remux(source, tmp_path / "clip.mp4", all_key))


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
@pytest.mark.parametrize("start", ["in mid-interval", "at an open keyframe"])
def test_a_recording_whose_start_was_cut_off(tmp_path, suffix, start):
    def cut(packets):
        second_keyframe = [number for number, packet in enumerate(packets) if packet.is_keyframe][1]
        return packets[5 if start == "in mid-interval" else second_keyframe :]

    source = h264(tmp_path / f"source.{suffix}", gop=14, open_gop=True)
    assert_exact(remux(source, tmp_path / f"clip.{suffix}", cut))


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe+dash+global_sidx", "faststart"])
def test_other_layouts_of_mp4(tmp_path, flags, caplog):
    assert_exact(remux(h264(tmp_path / "source.mp4"), tmp_path / "clip.mp4", movflags=flags))
    assert not caplog.text


@pytest.mark.parametrize("hidden", [5, 12, 30])
def test_an_edit_list_that_hides_the_start(tmp_path, hidden, caplog):
    def shift(packets):
        for packet in packets:
            ticks = int(hidden / packet.time_base / 30)
            packet.pts, packet.dts = packet.pts - ticks, packet.dts - ticks
        return packets

    path = remux(h264(tmp_path / "source.mp4"), tmp_path / "clip.mp4", shift)
    assert len(plain_decode(path)) == 48 - hidden
    assert_exact(path)
    assert not caplog.text


def test_joined_recordings_whose_clock_starts_again(tmp_path):
    path = tmp_path / "joined.ts"
    path.write_bytes(h264(tmp_path / "part.ts").read_bytes() * 2)
    assert_exact(path)
    with VideoReader(path) as video:
        np.testing.assert_allclose(video.times, np.arange(96) / 30)


@pytest.mark.parametrize("suffix", ["mkv", "ts", "avi", "flv"])
def test_a_file_cut_short_gives_what_decodes_and_a_warning(tmp_path, suffix, caplog):
    path = h264(tmp_path / f"clip.{suffix}")
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[36]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    assert_exact(path)
    assert caplog.text.count(f"{path}: ") == 1


def overwrite_packet(path, number, skip):
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[number]
    data = bytearray(path.read_bytes())
    data[packet.pos + skip : packet.pos + packet.size] = bytes(packet.size - skip)
    path.write_bytes(data)
    return path


def test_a_hole_in_the_file_is_found_without_decoding(tmp_path):
    path = overwrite_packet(h264(tmp_path / "clip.mp4"), 15, skip=0)
    assert len(plain_decode(path)) == 47
    assert_exact(path)


def test_damage_that_only_decoding_shows(tmp_path, caplog):
    path = overwrite_packet(h264(tmp_path / "clip.mp4"), 15, skip=5)
    expected = plain_decode(path)
    assert len(expected) == 47
    with VideoReader(path) as video:
        with pytest.raises(DataError, match="frame 47 is outside 0-46"):
            video.read(range(48))
        np.testing.assert_array_equal(video.read(range(len(video))), expected)
    assert f"{path}: 1 of its packets are damaged" in caplog.text
    with VideoSource(path) as source:  # A sampler has already chosen from 48 frames.
        np.testing.assert_array_equal(source.read(range(48)), expected[[*range(47), 46]])
    with VideoSource(VideoReader(path, verify=True)) as source:
        assert len(source) == 47
        assert "damaged" in source.damage


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
def test_random_damage_gives_frames_or_a_data_error(tmp_path, suffix):
    original = np.frombuffer(h264(tmp_path / f"clip.{suffix}").read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    readable = 0
    for attempt in range(25):
        data = original.copy()
        data[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
        path = tmp_path / f"{attempt}.{suffix}"
        path.write_bytes(data.tobytes())
        with suppress(DataError), VideoSource(path) as source:
            frames = source.read([len(source) - 1, len(source) // 2])
            assert [frame.shape for frame in frames] == [(*source.size[::-1], 3)] * 2
            readable += 1
    assert readable
