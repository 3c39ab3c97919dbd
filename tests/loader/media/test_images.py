import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageOps

from toolkit import DataError
from toolkit.loader.media.source import ImageSource

from support.media import moving_frames, write_image

RGB = moving_frames(1)[0]
GREY = RGB[..., 1]


def pixels(image, shrink=1.0):
    with ImageSource(image) as source:
        return source.read([0], shrink)[0]


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *[(mode, "JPEG", {}) for mode in ("RGB", "L", "CMYK")],
        ("RGB", "JPEG", {"progressive": True}),
        *[(mode, "PNG", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("P", "PNG", {"transparency": bytes([0, 128, 255])}),
        *[("RGB", kind, {}) for kind in ("BMP", "WEBP", "TIFF", "GIF", "PPM")],
    ],
)
def test_every_mode_becomes_rgb(mode, kind, options):
    data = encoded(Image.fromarray(RGB).convert(mode), kind, **options)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., :3]
    assert pixels(data).dtype == np.uint8
    np.testing.assert_allclose(pixels(data), expected, atol=1)


@pytest.mark.parametrize(
    ("deep", "kind"),
    [*[(GREY.astype(np.uint16) * 257, kind) for kind in ("PNG", "TIFF", "PPM")], (GREY / np.float32(255), "TIFF")],
)
def test_deep_grey_is_scaled_not_clipped(deep, kind):
    np.testing.assert_array_equal(pixels(encoded(Image.fromarray(deep), kind)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(RGB), kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert ImageSource(data).size == expected.size == ((48, 64) if orientation > 4 else (64, 48))
    np.testing.assert_allclose(pixels(data), np.asarray(expected), atol=1)


def test_content_decides_the_format(tmp_path):
    path = write_image(tmp_path / "really.png", RGB).rename(tmp_path / "photo.jpg")
    np.testing.assert_array_equal(pixels(path), RGB)


@pytest.mark.parametrize(("shrink", "width"), [(1.9, 256), (2, 128), (5, 64), (100, 32)])
def test_a_jpeg_is_decoded_no_smaller_than_allowed(tmp_path, shrink, width):
    path = write_image(tmp_path / "photo.jpg", size=(256, 192))
    expected = np.asarray(Image.open(path).reduce(256 // width))
    assert np.abs(pixels(path, shrink).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_truncated_image_is_unreadable_not_half_grey(tmp_path, suffix):
    path = write_image(tmp_path / f"photo.{suffix}")
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(DataError, match=f"photo.{suffix}.*truncated"):
        pixels(path)


def test_a_web_page_saved_as_an_image(tmp_path):
    (tmp_path / "photo.jpg").write_text("<html>Not found</html>")
    with pytest.raises(DataError, match=r"photo\.jpg: not an image"):
        ImageSource(tmp_path / "photo.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_an_image_over_the_limit_is_refused_from_its_header(side):
    data = encoded(Image.fromarray(RGB), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(DataError, match="over the limit"):
        ImageSource(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"])
def test_random_damage_gives_pixels_or_a_data_error(kind):
    original = np.frombuffer(encoded(Image.fromarray(RGB), kind), np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(60):
        data = original.copy()
        data[rng.integers(min(len(data), 700), size=3)] = rng.integers(256, size=3)
        with suppress(DataError):
            source = ImageSource(data.tobytes())
            if max(source.size) < 1000:
                assert source.read([0])[0].shape == (*source.size[::-1], 3)
