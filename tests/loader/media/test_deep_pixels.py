import av
import cv2
import numpy as np
import pytest
import tifffile

from toolkit.loader.media.source import open_source

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))
SHOWN = np.rint(RAMP * 255)
COLOUR = np.dstack([RAMP, 1 - RAMP, RAMP / 2])


def frames(path, numbers=(0,)):
    with open_source(path) as source:
        return np.stack(source.read(numbers)).astype(int)


def write_deep_video(path, clip):
    name = "gray16le" if clip[0].ndim == 2 else "rgb48le"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=10)
        stream.width, stream.height, stream.pix_fmt = 64, 48, name
        for values in clip:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(values, format=name)))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u2", 0, 4095),
        (">u2", 29000, 31000),
        ("i1", -126, 126),
        ("i2", -1000, 3000),
        ("u4", 2**31, 2**31 + 630),
        ("f2", 0, 1.2),
        ("f4", 280, 310),
        ("f8", -1e-3, 1e-3),
    ],
)
def test_a_narrow_range_keeps_its_contrast(tmp_path, dtype, low, high):
    tifffile.imwrite(tmp_path / "a.tif", (low + RAMP * (high - low)).astype(dtype))
    np.testing.assert_allclose(frames(tmp_path / "a.tif")[0, ..., 0], SHOWN, atol=1)


@pytest.mark.parametrize(("dtype", "missing"), [("u2", [0, 65535]), ("f4", [np.nan, np.inf]), ("f4", [-3e38, 9999])])
def test_missing_readings_do_not_flatten_the_rest(tmp_path, dtype, missing):
    values = (3000 + RAMP * 200).astype(dtype)
    values[:12], values[12, 0] = missing
    tifffile.imwrite(tmp_path / "a.tif", values)
    shown = frames(tmp_path / "a.tif")[0, ..., 0]
    assert (shown[0, 0], shown[12, 0]) == (0, 255)
    assert np.ptp(shown[20]) >= 160


@pytest.mark.parametrize("suffix", ["png", "ppm", "tif"])  # OpenCV compresses a TIFF with LZW.
def test_deep_colour(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), (COLOUR[..., ::-1] * 1023).astype(np.uint16))
    np.testing.assert_allclose(frames(tmp_path / f"a.{suffix}")[0], COLOUR * 255, atol=1)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("bands", "dtype"), [(4, "u1"), (13, "u2"), (5, "f4")])
def test_the_first_three_bands_are_shown_and_that_is_said(tmp_path, caplog, bands, dtype, planar):
    values = (np.dstack([COLOUR, *[0 * RAMP] * (bands - 3)]) * 255).round().astype(dtype)
    layout = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig"}
    turned = [(0x0112, "H", 1, 6)]
    tifffile.imwrite(tmp_path / "a.tif", values.transpose(2, 0, 1) if planar else values, extratags=turned, **layout)
    np.testing.assert_array_equal(frames(tmp_path / "a.tif")[0], np.rot90(values[..., :3], -1))
    assert "the first three" in caplog.text


@pytest.mark.parametrize("name", ["grey.mkv", "colour.mkv", "stack.tif", "folder"])
def test_the_frames_of_a_clip_share_one_scale(tmp_path, caplog, name):
    warming = np.array([30000 + 100 * number + RAMP * 100 for number in range(5)]).astype(np.uint16)
    path = tmp_path / name
    if name.endswith("mkv"):
        write_deep_video(path, warming if "grey" in name else np.stack([warming] * 3, axis=-1))
    elif name == "stack.tif":
        tifffile.imwrite(path, warming, photometric="minisblack")
    else:
        path.mkdir()
        for number, values in enumerate(warming):
            cv2.imwrite(str(path / f"{number}.png"), values)
    for number in (3, 0, 4):
        np.testing.assert_allclose(frames(path, [number])[0, ..., 1], (number + RAMP) * 51, atol=1)
    assert caplog.text.count("stretched") == 1 and "(here 30000 to 30500)" in caplog.text


def test_a_video_that_fills_16_bits_keeps_that_scale(tmp_path, caplog):
    write_deep_video(tmp_path / "a.mkv", [(RAMP * 32768).astype(np.uint16)] * 2)
    np.testing.assert_allclose(frames(tmp_path / "a.mkv")[0, ..., 0], SHOWN / 2, atol=1.5)
    assert not caplog.text


def test_deep_colour_in_jpeg_2000(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jp2"), (COLOUR[..., ::-1] * 4095).astype("u2"))
    np.testing.assert_allclose(frames(tmp_path / "a.jp2")[0], COLOUR * 255, atol=3)


def test_a_big_endian_bigtiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SHOWN.astype("u1"), bigtiff=True, byteorder=">")
    np.testing.assert_array_equal(frames(tmp_path / "a.tif")[0, ..., 0], SHOWN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}, "only the first picture"),
        ({"volumetric": True, "tile": (16, 16, 16)}, "only the first picture"),
        ({"imagej": True, "metadata": {"axes": "CYX"}}, "a page for each channel"),
        ({"imagej": True, "metadata": {"axes": "ZYX"}}, "pages are read as the frames"),
        ({"ome": True, "metadata": {"axes": "CYX"}}, "a page for each channel"),
    ],
)
def test_what_is_made_of_a_stack_is_said(tmp_path, caplog, options, message):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([SHOWN.astype("u1")] * 2), **options)
    frames(tmp_path / "a.tif")
    assert message in caplog.text


def test_a_transparent_webm_is_shown_on_white(tmp_path):
    with av.open(str(tmp_path / "a.webm"), "w") as container:
        stream = container.add_stream("libvpx-vp9", rate=10)
        stream.width, stream.height, stream.pix_fmt, stream.gop_size = 64, 48, "yuva420p", 3
        for number in range(8):
            drawing = np.zeros((48, 64, 4), np.uint8)
            drawing[:, 8 * number : 8 * number + 8, 3] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(drawing, format="rgba")))
        container.mux(stream.encode())
    shown = frames(tmp_path / "a.webm", [7, 1, 4])[:, 24, 4::8, 0]
    np.testing.assert_allclose(shown, 255 - 255 * np.eye(8)[[7, 1, 4]], atol=8)
