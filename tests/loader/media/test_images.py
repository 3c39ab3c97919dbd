import io
import struct
import zlib
from collections import Counter

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin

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
        *[("RGB", kind, {}) for kind in ("BMP", "WEBP", "TIFF", "GIF", "PPM", "JPEG2000", "TGA", "PCX", "SGI")],
    ],
)
def test_every_mode_becomes_rgb(mode, kind, options):
    data = encoded(Image.fromarray(RGB).convert(mode), kind, **options)
    white = Image.new("RGBA", RGB.shape[1::-1], "white")
    expected = np.asarray(Image.alpha_composite(white, Image.open(io.BytesIO(data)).convert("RGBA")))[..., :3]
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
    outcomes = Counter()
    for _ in range(60):
        data = original.copy()
        data[rng.integers(min(len(data), 700), size=3)] = rng.integers(256, size=3)
        try:
            source = ImageSource(data.tobytes(), "damaged")
            if max(source.size) < 1000:
                frame = source.read([0])[0]
                assert (frame.shape, frame.dtype) == ((*source.size[::-1], 3), np.uint8)
                outcomes["read"] += 1
        except DataError as error:
            assert str(error).startswith("damaged: ")
            outcomes["refused"] += 1
    # PNG has checksums, so no damage passes. The others must be neither all refused nor all believed.
    assert set(outcomes) == ({"refused"} if kind == "PNG" else {"read", "refused"})
    assert outcomes.total() >= 50
    assert np.abs(pixels(original.tobytes()).astype(int) - RGB).mean() < 12


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_with_a_gap_is_refused_though_it_has_its_end(mode, options):
    data = encoded(Image.fromarray(moving_frames(1, (256, 192))[0]).convert(mode), "JPEG", **options)
    last_scan = data.rindex(b"\xff\xda")
    for shrink in (1, 4):
        with pytest.raises(DataError, match=r"part of the image is missing|truncated"):
            pixels(data[: (last_scan + len(data)) // 2] + b"\xff\xd9", shrink)


def test_a_jpeg_with_padding_or_a_trailer_is_whole():
    data = encoded(Image.fromarray(RGB), "JPEG")
    for odd in (data + b"a motion photo's film", data[:-2] + bytes(40) + data[-2:]):
        np.testing.assert_array_equal(pixels(odd), pixels(data))


def test_a_png_with_megabytes_of_text():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Description", "x" * 3_000_000, zip=True)
    np.testing.assert_array_equal(pixels(encoded(Image.fromarray(RGB), "PNG", pnginfo=notes)), RGB)


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_upright(tmp_path, orientation):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(RGB), "HEIF", quality=95, exif=exif.tobytes())
    assert np.abs(pixels(data).astype(int) - (np.rot90(RGB, -1) if orientation == 6 else RGB)).mean() < 8


@pytest.mark.parametrize(("ink", "backdrop"), [(0, 255), (255, 0)])
@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "TIFF"), ("RGBA", "WEBP")])
def test_ink_shows_against_a_transparent_background(mode, kind, ink, backdrop):
    drawing = np.full((8, 8, 4), ink, np.uint8)
    drawing[..., 3] = [0, 0, 0, 51, 255, 255, 255, 255]
    row = pixels(encoded(Image.fromarray(drawing).convert(mode), kind, lossless=True))[0, :, 0]
    assert row[[0, 3, 7]].tolist() == [backdrop, 0.8 * backdrop + 0.2 * ink, ink]


def test_an_unused_alpha_channel_hides_nothing():
    np.testing.assert_array_equal(pixels(encoded(Image.fromarray(np.dstack([RGB, 0 * GREY])), "PNG")), RGB)
