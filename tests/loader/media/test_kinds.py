import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from toolkit import DataError
from toolkit.loader.media.kinds import IMAGE_SUFFIXES, kind_of
from toolkit.loader.media.source import open_source

from support.media import frame_number, numbered_frames, write_image, write_video
from support.pipelines import pipeline, run

FRAMES = numbered_frames(5)


def opened_as_an_upload(path):
    upload = path.rename(path.with_name("upload"))
    return kind_of(upload), open_source(upload, confined=True)


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES - {".psd", ".ras", ".pfm", ".qoi", ".avif"}))
def test_one_picture_is_an_image_whatever_its_name(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    kind, source = opened_as_an_upload(write_image(tmp_path / f"a{suffix}", FRAMES[3], sizes=[(64, 48)]))
    assert (kind, len(source), frame_number(source.read([0])[0])) == ("image", 1, 3)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_animations_and_stacks_are_videos(tmp_path, suffix, caplog):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=[100, 100, 300, 100, 100])
    kind, source = opened_as_an_upload(tmp_path / f"a.{suffix}")
    with source:
        assert (kind, len(source)) == ("video", 5)
        assert [frame_number(source.read([number])[0]) for number in (4, 0, 2)] == [4, 0, 2]
        np.testing.assert_allclose(source.times, np.arange(5) / 30 if suffix == "tif" else [0, 0.1, 0.2, 0.5, 0.6])
        assert [frame_number(run(pipeline(), source)[0, 0]) for _ in range(2)] == [2, 2]
    assert caplog.text.count("the middle one is used") == 1


def test_thumbnails_and_a_photos_second_picture_are_no_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(FRAMES[1, ::4, ::4], subfiletype=1)
        tiff.write(FRAMES[3])
    Image.fromarray(FRAMES[3]).save(tmp_path / "a.mpo", save_all=True, append_images=[Image.fromarray(FRAMES[1])] * 4)
    for name in ("a.tif", "a.mpo"):
        kind, source = opened_as_an_upload(tmp_path / name)
        assert (kind, source.size, frame_number(source.read([0])[0])) == ("image", (64, 48), 3)


@pytest.mark.parametrize(("name", "codec", "pixels"), [("a.mjpeg", "mjpeg", "yuvj420p"), ("a.nut", "ffv1", "yuv420p")])
def test_rare_films_are_videos(tmp_path, name, codec, pixels):
    kind, source = opened_as_an_upload(write_video(tmp_path / name, FRAMES, codec=codec, pix_fmt=pixels))
    with source:
        assert (kind, [frame_number(frame) for frame in source.read(range(len(source)))]) == ("video", [0, 1, 2, 3, 4])


@pytest.mark.parametrize("name", ["a.mp4", "frames/1.png"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    (tmp_path / "frames").mkdir()
    (tmp_path / name).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(DataError, match=f"{name}: it is a Git LFS pointer"):
        open_source(tmp_path / name.split("/")[0])
