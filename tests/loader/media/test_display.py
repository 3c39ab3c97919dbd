import struct

import av
import numpy as np
import pytest

from toolkit import VideoReader

from support.media import frame_number, moving_frames, numbered_frames, write_video


def first_frame(path):
    with VideoReader(path) as video:
        return video.read([0])[0].astype(int)


def write_frame(path, frame, codec, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10)
        stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, frame.format.name
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        container.mux(stream.encode(frame) + stream.encode())
    return path


def pq(nits):
    light = (np.asarray(nits) / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * light) / (1 + 18.6875 * light)) ** 78.84375


def shown_from_hdr(path, signal, transfer):
    rgb = av.VideoFrame.from_ndarray(np.full((16, 16, 3), np.multiply(signal, 65535), np.uint16), format="rgb48le")
    frame = rgb.reformat(format="gbrp10le")
    return first_frame(write_frame(path, frame, "ffv1", color_trc=transfer, color_primaries=9))[8, 8]


# ITU-R BT.2408 gives the signals of black, of an 18% grey card and of white. Ordinary video has the card near 105.
@pytest.mark.parametrize(("transfer", "signals"), [(16, [0, 0.38, 0.58, 0.75]), (18, [0, 0.38, 0.75, 1])])
def test_hdr_greys_land_where_ordinary_video_has_them(tmp_path, transfer, signals):
    black, card, white, glare = (shown_from_hdr(tmp_path / f"{each}.mkv", each, transfer) for each in signals)
    assert black.max() == 0 and np.abs(card - 105).max() <= 6
    assert white.min() >= 225 and white.max() < glare.min() and np.ptp(white) <= 1


def test_hdr_colours_are_not_washed_out(tmp_path):
    red_of_bt709 = np.array([0.6274, 0.0691, 0.0164])
    red, green, blue = shown_from_hdr(tmp_path / "a.mkv", pq(100 * red_of_bt709), 16)
    assert red == pytest.approx(255 * (100 / 203) ** (1 / 2.4), abs=3) and max(green, blue) < 20


@pytest.mark.parametrize("matrix", [8, 10, 11, 12, 13, 14])
def test_a_rare_colour_matrix_is_read_as_a_usual_one(tmp_path, caplog, matrix):
    frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), 90, np.uint8)).reformat(format="yuv420p")
    assert np.abs(first_frame(write_frame(tmp_path / "a.mp4", frame, "libx264", colorspace=matrix)) - 90).max() <= 3
    assert "colour matrix" in caplog.text


def test_a_transparent_video_is_shown_on_white(tmp_path):
    drawing = np.zeros((16, 16, 4), np.uint8)
    drawing[8:, :, 3] = 255
    path = write_frame(tmp_path / "a.mov", av.VideoFrame.from_ndarray(drawing, format="rgba"), "png")
    assert first_frame(path)[[0, 15], 0, 0].tolist() == [255, 0]


def with_clean_aperture(data, *terms):
    """The boxes around the new one grow. They follow the frames, so no offset changes."""
    data, box = bytearray(data), struct.pack(">I4s8i", 40, b"clap", *terms)
    at = data.index(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, at)
        data[at - 4 : at] = (int.from_bytes(data[at - 4 : at], "big") + len(box)).to_bytes(4, "big")
    at = data.index(b"avcC", at) - 4
    return data[:at] + box + data[at:]


@pytest.mark.parametrize("suffix", ["mov", "mkv"])
def test_the_border_that_players_hide_is_cut_off(tmp_path, suffix):
    plain = write_video(tmp_path / "plain.mov", moving_frames(2))
    (tmp_path / "a.mov").write_bytes(with_clean_aperture(plain.read_bytes(), 40, 1, 60, 2, 4, 1, -3, 1))
    with av.open(str(tmp_path / "a.mov")) as source, av.open(str(tmp_path / "a.mkv"), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])  # FFmpeg turns the aperture into a crop.
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
    np.testing.assert_array_equal(first_frame(tmp_path / f"a.{suffix}"), first_frame(plain)[6:36, 16:56])


@pytest.mark.parametrize("terms", [(0,) * 8, (900, 1, 30, 1, 0, 1, 0, 1)])
def test_an_impossible_aperture_is_ignored(tmp_path, terms):
    path = write_video(tmp_path / "a.mov", 2)
    path.write_bytes(with_clean_aperture(path.read_bytes(), *terms))
    assert first_frame(path).shape == (48, 64, 3)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265"), ("a.m2v", "mpeg2video")])
def test_a_bare_stream_has_its_own_frame_rate(tmp_path, name, codec):
    path = write_video(tmp_path / name, 12, fps=10, codec=codec, options={"x265-params": "log-level=none"})
    with VideoReader(path) as video:
        assert (video.fps, video.times[-1]) == pytest.approx((10, 1.1))


@pytest.mark.parametrize(("counts", "expected"), [((1, 6), 6), ((4, 6), 4)])
@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_cover_is_passed_over_and_a_second_film_is_mentioned(tmp_path, caplog, suffix, counts, expected):
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        streams = [container.add_stream("libx264", rate=10, width=64, height=48) for _ in counts]
        for stream, count in zip(streams, counts, strict=True):
            for pixels in numbered_frames(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            container.mux(stream.encode())
    with VideoReader(tmp_path / f"a.{suffix}") as video:
        assert [frame_number(frame) for _, frame in video.frames()] == list(range(expected))
    assert ("several video streams" in caplog.text) == (counts[0] > 1)
