import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from av.stream import Disposition

from toolkit import DataError, VideoReader
from toolkit.loader.media import demuxer
from toolkit.loader.media.index import IndexMemory

from support.media import frame_number, moving_frames, numbered_frames, write_video


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", 20)


def test_frames_come_in_the_order_asked_for(clip):
    with VideoReader(clip) as video:
        frames = video.read(np.array([17, 0, 5, 17]))
        assert (len(video), video.size, video.fps) == (20, (64, 48), 30)
        assert video.read([]).shape == (0, 48, 64, 3)
    assert (frames.dtype, frames.shape) == (np.uint8, (4, 48, 64, 3))
    assert [frame_number(frame) for frame in frames] == [17, 0, 5, 17]


@pytest.mark.parametrize(
    ("indices", "message"),
    [([20], "frame 20 is outside 0-19"), ([-1], "frame -1 is outside"), ([1.5], "whole numbers"), (3, "a list of")],
)
def test_bad_indices(clip, indices, message):
    with VideoReader(clip) as video, pytest.raises(DataError, match=message):
        video.read(indices)


def test_a_closed_reader_says_so(clip):
    video = VideoReader(clip)
    video.close()
    with pytest.raises(DataError, match="closed"):
        video.read([0])


def test_threads_may_share_a_reader(clip):
    indices = np.random.default_rng(0).integers(20, size=40).tolist()
    with VideoReader(clip) as video, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda index: frame_number(video.read([index])[0]), indices)) == indices


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_rotation_and_mirror(tmp_path, turns, mirror):
    frames = moving_frames(2)
    path = write_video(
        tmp_path / "clip.mp4", frames, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirror)
    )
    expected = np.rot90(frames[1], turns)[:, :: -1 if mirror else 1]
    with VideoReader(path) as video:
        assert video.size == expected.shape[1::-1]
        assert np.abs(video.read([1])[0].astype(int) - expected).mean() < 12


@pytest.mark.parametrize(
    ("aspect", "turns", "size"), [("2", 0, (128, 48)), ("3/4", 1, (48, 48)), ("201/200", 0, (64, 48))]
)
def test_pixel_aspect(tmp_path, aspect, turns, size):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(90 * turns)

    with VideoReader(write_video(tmp_path / "clip.mp4", 6, prepare=tag)) as video:
        assert video.size == size
        assert frame_number(np.rot90(video.read([5])[0], -turns)) == 5


@pytest.mark.parametrize("depth", [8, 10])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "kr", "kb"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)])
def test_colour_follows_the_matrix_and_range(tmp_path, matrix, kr, kb, full_range, depth):
    red, green, blue = colour = (200, 40, 30)
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    chroma = np.array([(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    yuv = [luma, *(chroma + 128)] if full_range else [16 + luma * 219 / 255, *(chroma * 224 / 255 + 128)]
    frame = av.VideoFrame(64, 48, "yuv420p" if depth == 8 else "yuv420p10le")
    for plane, value in zip(frame.planes, yuv, strict=True):
        np.frombuffer(plane, np.uint8 if depth == 8 else np.uint16)[:] = round(value * 2 ** (depth - 8))
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=30, width=64, height=48, pix_fmt=frame.format.name)
        for tagged in (stream.codec_context, frame):
            tagged.colorspace, tagged.color_range = matrix, 1 + full_range
        container.mux(stream.encode(frame) + stream.encode())
    with VideoReader(tmp_path / "clip.mkv") as video:
        assert np.abs(video.read([0]).astype(int) - colour).max() <= 3


def with_cover_art(path, frames):
    with av.open(str(path), "w") as container:
        cover = container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
        cover.disposition = Disposition.attached_pic.value
        sound = container.add_stream("aac", rate=8000, layout="mono")
        film = container.add_stream("mpeg4", rate=30, width=64, height=48) if frames else None
        container.mux(cover.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))) + cover.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), format="fltp", layout="mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence) + sound.encode())
        for pixels in numbered_frames(frames):
            container.mux(film.encode(av.VideoFrame.from_ndarray(pixels)))
    return path


def test_cover_art_is_not_the_video(tmp_path):
    with VideoReader(with_cover_art(tmp_path / "film.mp4", 6)) as video:
        assert [frame_number(frame) for frame in video.read(range(len(video)))] == list(range(6))
    with pytest.raises(DataError, match="no video stream"):
        VideoReader(with_cover_art(tmp_path / "song.mp4", 0))


@pytest.mark.parametrize("name", ["12:30.mp4", "视频 (1) %d.mp4", "wrong.avi", "no_extension"])
def test_any_name_is_a_file_name(clip, name, monkeypatch):
    monkeypatch.chdir(clip.parent)
    clip.rename(name)
    with VideoReader(name) as video:
        assert len(video) == 20


def test_what_is_not_a_video_file_is_refused(tmp_path, clip):
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    os.mkfifo(tmp_path / "pipe.mp4")
    causes = {
        tmp_path / "missing.mp4": "No such file",
        tmp_path: "a folder",
        tmp_path / "pipe.mp4": "not a regular file",
        tmp_path / "notes.txt": "no video stream|cannot be opened",
        f"concat:{clip}|{clip}": "No such file",
    }
    for path, cause in causes.items():
        with pytest.raises(DataError, match=cause) as error:
            VideoReader(path)
        assert str(path) in str(error.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("upload.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("upload.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_confined_reader_follows_no_playlist(tmp_path, name, text):
    write_video(tmp_path / "other.ts", 20)
    (tmp_path / name).write_text(text)
    with VideoReader(tmp_path / name) as video:
        assert len(video) == 20
    with pytest.raises(DataError, match="self-contained"):
        VideoReader(tmp_path / name, confined=True)


def test_the_caller_can_end_work_that_takes_too_long(clip, decoded):
    class OutOfTime(Exception):
        pass

    def give_up():
        if len(decoded) == 5:
            raise OutOfTime

    with pytest.raises(OutOfTime):
        VideoReader(clip, verify=True, on_progress=give_up)
    assert len(decoded) == 5


def test_a_frame_over_the_limit_is_refused_from_the_header(tmp_path):
    path = tmp_path / "huge.y4m"
    path.write_bytes(b"YUV4MPEG2 W10000 H10000 F30:1 C420\nFRAME\n" + bytes(100))
    with pytest.raises(DataError, match=r"10000 x 10000 is over the limit"):
        VideoReader(path)


def test_the_size_is_given_where_the_decoder_refuses_it(tmp_path, monkeypatch):
    monkeypatch.setitem(demuxer._PIXEL_LIMIT, "max_pixels", "3000")
    monkeypatch.setattr(demuxer, "MAX_VIDEO_PIXELS", 3000)
    for name, codec in (("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx-vp9")):
        with pytest.raises(DataError, match="64 x 48 is over the limit of 3,000"):
            VideoReader(write_video(tmp_path / name, 2, codec=codec))


def test_a_frame_that_grows_over_the_limit_is_not_decoded(tmp_path, monkeypatch):
    parts = [write_video(tmp_path / f"{side}.h264", 4, size=(side, side)).read_bytes() for side in (64, 256)]
    (tmp_path / "grows.h264").write_bytes(b"".join(parts))
    monkeypatch.setitem(demuxer._PIXEL_LIMIT, "max_pixels", "10000")
    with VideoReader(tmp_path / "grows.h264") as video:
        assert len(video) <= 4
        assert video.damage


def test_a_pass_over_a_longer_video_takes_no_more_memory(tmp_path):
    def peak(count):
        with VideoReader(write_video(tmp_path / f"{count}.mp4", count, size=(160, 96))) as video:
            tracemalloc.start()
            assert sum(1 for _ in video.frames((320, 192))) == count  # Scaled frames are NumPy's, so they are traced.
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(20)


def test_files_are_closed_without_the_garbage_collector(tmp_path, clip):
    (tmp_path / "broken.mp4").write_bytes(clip.read_bytes()[:200])
    gc.collect()
    before = psutil.Process().num_fds()
    kept = []
    for _ in range(10):
        with VideoReader(clip) as video:
            video.read([3])
            next(video.frames())
        with pytest.raises(DataError) as error:
            VideoReader(tmp_path / "broken.mp4")
        kept += [video, error]
    assert psutil.Process().num_fds() <= before


def test_remembered_indexes_stay_within_their_budget(clip):
    with VideoReader(clip) as video:
        index = video._index
    memory = IndexMemory(budget=2 * index.nbytes)
    memory.put("a", index)
    memory.put("b", index)
    memory.get("a")
    memory.put("c", index)
    assert [key for key in "abc" if memory.get(key)] == ["a", "c"]
