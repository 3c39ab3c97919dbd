"""What a packet's first bytes say about it, which is far cheaper to learn than by decoding it."""

from collections.abc import Callable
from functools import partial

import av
from av.video.codeccontext import VideoCodecContext

# Codecs with a frame in each packet: a mask for the packet's first byte, and the bits that it must leave.
_FIRST_BYTE = {
    "vp8": (0x10, 0x10),  # The frame is shown.
    "vp9": (0xC0, 0x80),  # The frame marker.
    "av1": (0x83, 0x02),  # A unit that states its size.
    "mjpeg": (0xFF, 0xFF),
    "png": (0xFF, 0x89),
    **dict.fromkeys(("prores", "ffv1", "rawvideo", "huffyuv", "dnxhd", "dvvideo"), (0, 0)),
}
_START_CODE = b"\0\0\1"
_MPEG4_PICTURE, _MPEG2_PICTURE = _START_CODE + b"\xb6", _START_CODE + b"\0"
_LARGEST_UNCODED_PICTURE = 8
_LONGEST_HEADERS = 1024

PacketCheck = Callable[[av.Packet], bool]


def one_frame_check(decoder: VideoCodecContext) -> PacketCheck | None:
    """A test that a packet looks like one whole frame; None if only decoding can tell for this codec."""
    codec = decoder.codec.canonical_name
    if codec in ("h264", "hevc"):
        setup = decoder.extradata or b""
        length_at = 4 if codec == "h264" else 21
        if len(setup) > length_at and setup[0] == 1:
            return partial(_units_fill_packet, (setup[length_at] & 3) + 1)
        return lambda packet: _START_CODE in _head(packet, 8)
    if codec == "mpeg4":
        return _has_coded_picture
    if codec in ("mpeg1video", "mpeg2video"):
        return lambda packet: _MPEG2_PICTURE in _head(packet, _LONGEST_HEADERS)
    if codec in _FIRST_BYTE:
        mask, expected = _FIRST_BYTE[codec]
        return lambda packet: memoryview(packet)[0] & mask == expected
    return None


def marks_unreferenced_frames(decoder: VideoCodecContext) -> bool:
    """Whether the frames that the decoder drops under `skip_frame = "NONREF"` are sure to be needed by no other."""
    codec = decoder.codec.canonical_name
    if codec == "hevc":
        # HEVC's mark holds only within a temporal layer, so the stream must have just one.
        setup = decoder.extradata or b""
        return len(setup) > 21 and setup[0] == 1 and (setup[21] >> 3) & 7 == 1
    return codec in ("h264", "mpeg1video", "mpeg2video")


def learns_from_first_packet(decoder: VideoCodecContext) -> bool:
    """Whether headers that may come only once, such as the encoder's name, change how later frames decode."""
    return decoder.codec.canonical_name in ("h264", "hevc", "mpeg4")


def _head(packet: av.Packet, size: int) -> bytes:
    return bytes(memoryview(packet)[:size])


def _units_fill_packet(length_bytes: int, packet: av.Packet) -> bool:
    data = memoryview(packet)
    at, end = 0, len(data)
    while at < end:
        length = int.from_bytes(data[at : at + length_bytes], "big")
        if not length:
            return False
        at += length_bytes + length
    return at == end


def _has_coded_picture(packet: av.Packet) -> bool:
    # DivX and Xvid write tiny placeholders for dropped and for packed frames.
    start = _head(packet, _LONGEST_HEADERS).find(_MPEG4_PICTURE)
    return start >= 0 and packet.size - start > _LARGEST_UNCODED_PICTURE
