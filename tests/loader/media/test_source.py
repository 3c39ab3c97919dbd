import numpy as np
import pytest

from toolkit import DataError
from toolkit.loader.media.source import ArraySource, FrameFolderSource, ImageSource, VideoSource, open_source

from support.media import frame_number, numbered_frames, write_frames, write_image, write_video


def numbers(source):
    return [frame_number(frame) for frame in source.read(range(len(source)))]


@pytest.mark.parametrize("given", [None, "img_{:05}.jpg", "img_%05d.jpg"])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("saved", ["img_{:05}.jpg", "img_{}.jpg", "IMG_{:03}.JPG", "{}.png", "take2-{}.jpeg"])
def test_frames_are_in_numeric_order_whatever_their_names(tmp_path, saved, start, given):
    write_frames(tmp_path, 12, pattern=saved, start=start)
    assert numbers(FrameFolderSource(tmp_path, given)) == list(range(12))


@pytest.mark.parametrize("pattern", [None, "img_{:05}.jpg"])
def test_stray_files_and_gaps(tmp_path, pattern):
    write_frames(tmp_path, 6)
    (tmp_path / "img_00003.jpg").unlink()
    for name in ("thumbnail.jpg", "img_00001 (1).jpg", "._img_00001.jpg"):
        write_image(tmp_path / name)
    (tmp_path / "Thumbs.db").write_text("x")
    (tmp_path / "nested").mkdir()
    assert numbers(FrameFolderSource(tmp_path, pattern)) == [0, 1, 3, 4, 5]


def test_several_series_need_a_pattern(tmp_path):
    write_frames(tmp_path, 4)
    write_frames(tmp_path, numbered_frames(9)[5:], pattern="flow_x_{:05}.jpg")
    assert numbers(FrameFolderSource(tmp_path, "img_{:05}.jpg")) == [0, 1, 2, 3]
    with pytest.raises(DataError, match=r"flow_x_00001\.jpg and img_00001\.jpg.*suffix"):
        FrameFolderSource(tmp_path)


@pytest.mark.parametrize(
    "stems",
    [
        ["0.5", "1", "1.25", "1.5", "10.0"],
        ["1700000000.05", "1700000000.1", "1700000000.15", "1700000001.0"],
        ["cam1.8", "cam1.9", "cam1.10", "cam1.11"],
        ["t_-10", "t_-2", "t_0", "t_3"],
        ["-3", "-2", "-1"],
        ["-1.50", "-1.25", "0.00", "0.25"],
        ["take-1", "take-2", "take-10"],
        ["9.59.58", "9.59.59", "10.00.00"],
        ["Shot at 11.59.59 AM", "Shot at 12.00.01 PM", "Shot at 12.59.59 PM", "Shot at 1.00.00 PM"],
        ["f3a9c0de77b1e5d2_1", "0b11aa93c4d5e6f7_2", "9e8d7c6b5a4f3e2d_10"],
        ["f_2_jpg.rf.aa11bb22cc33dd44", "f_3_jpg.rf.aa99bb88cc77dd66", "f_10_jpg.rf.0f1e2d3c4b5a6978"],
    ],
    ids=lambda stems: stems[0],
)
def test_frames_sort_by_their_number_or_time(tmp_path, stems):
    for stem, frame in zip(stems, numbered_frames(len(stems)), strict=True):
        write_image(tmp_path / f"{stem}.png", frame)
    assert numbers(FrameFolderSource(tmp_path)) == list(range(len(stems)))


def test_images_that_are_left_out_are_mentioned(tmp_path, caplog):
    write_image(write_frames(tmp_path, 3) / "poster.jpg")
    assert len(FrameFolderSource(tmp_path)) == 3
    assert "left out (such as poster.jpg)" in caplog.text


@pytest.mark.parametrize("name", ["clip.mp4", "frames"])
def test_shrink_gives_smaller_frames_of_the_whole_picture(tmp_path, name):
    frames = numbered_frames(6, (256, 190))
    path = write_video(tmp_path / name, frames) if "." in name else write_frames(tmp_path, frames, pattern="{}.png")
    with open_source(path) as source:
        small = source.read([5, 2], 4.7)
        assert [(frame_number(frame), frame.shape) for frame in small] == [(5, (48, 64, 3)), (2, (48, 64, 3))]
        assert source.worthwhile_shrink(4.7, exact=False) == 1  # Pipelines scale frames of ordinary sizes themselves.


def test_frames_without_numbers_go_by_name(tmp_path):
    for name, frame in zip("aBc", numbered_frames(3), strict=True):
        write_image(tmp_path / f"{name}.png", frame)
    assert numbers(FrameFolderSource(tmp_path)) == [0, 1, 2]


@pytest.mark.parametrize("shrink", [1, 2])
def test_frames_of_another_size_take_that_of_the_first(tmp_path, shrink):
    write_frames(tmp_path, 2)
    write_image(tmp_path / "img_00003.jpg", numbered_frames(3, (128, 64))[2])
    frames = FrameFolderSource(tmp_path).read([2, 1], shrink)
    assert [(frame_number(frame), frame.shape) for frame in frames] == [(2, (48, 64, 3)), (1, (48, 64, 3))]


def test_folders_that_cannot_be_read(tmp_path):
    with pytest.raises(DataError, match=r"missing.*No such file"):
        FrameFolderSource(tmp_path / "missing")
    with pytest.raises(DataError, match="holds no images"):
        FrameFolderSource(tmp_path)
    (write_frames(tmp_path, 3) / "img_00002.jpg").write_bytes(b"")
    with pytest.raises(DataError, match=r"img_00002\.jpg.*empty"):
        FrameFolderSource(tmp_path).read([1])


@pytest.mark.parametrize("frames", [numbered_frames(3), list(numbered_frames(3)), numbered_frames(1)[0]])
def test_arrays(frames):
    source = ArraySource(frames)
    assert source.size == (64, 48)
    assert numbers(source) == ([0] if np.ndim(frames) == 3 else [0, 1, 2])


@pytest.mark.parametrize(
    "frames",
    [
        np.zeros((2, 8, 8, 3), np.float32),
        np.zeros((2, 3, 8, 8), np.uint8),
        np.zeros((0, 8, 8, 3), np.uint8),
        np.zeros((8, 8), np.uint8),
        [np.zeros((8, 8, 3), np.uint8), np.zeros((4, 8, 3), np.uint8)],
    ],
)
def test_arrays_of_the_wrong_kind(frames):
    with pytest.raises(DataError, match="must be uint8 RGB"):
        ArraySource(frames)


def test_open_source_goes_by_content(tmp_path):
    kinds = {
        write_video(tmp_path / "a.mp4", 4).rename(tmp_path / "video.jpg"): (VideoSource, 4),
        write_image(tmp_path / "b.png").rename(tmp_path / "image.mp4"): (ImageSource, 1),
        write_video(tmp_path / "c.gif", 3, codec="gif", pix_fmt="rgb8"): (VideoSource, 3),
        write_frames(tmp_path / "frames", 2): (FrameFolderSource, 2),
    }
    for path, expected in kinds.items():
        with open_source(path, confined=True) as source:
            assert (type(source), len(source)) == expected
            with pytest.raises(DataError, match="is outside"):
                source.read([len(source)])
