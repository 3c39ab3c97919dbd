"""Opens a video file, and walks through the packets of its picture stream."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from toolkit.errors import DataError
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS, cause, check_pixels
from toolkit.loader.media.choices import say_once

# None of these opens another file. (MOV can name one, but FFmpeg follows it only on request.)
_SELF_CONTAINED_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,mxf,dv,ivf,h264,hevc,m4v,yuv4mpegpipe,"
    "nut,rm,wtv,dhav,h263,obu,mjpeg,jpeg_pipe"
)
# FFmpeg will draw a text file as a film of a terminal.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
# An MP4's header describes its streams, so FFmpeg need not decode the first frames to find out.
_NO_PROBING = {"probesize": "32", "skip_frame": "all"}
_PIXEL_LIMIT = {"max_pixels": str(MAX_VIDEO_PIXELS)}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_PACKETS_COMPARED = 500
NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS.
_MATROSKA = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67\x01"  # Its id, and the mark of a seven-byte size.
# Titles are often not UTF-8. PyAV 19 copes unasked, and no longer takes the argument.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


class Demuxer:
    """An open file, its decoder, and `position`: the number of the next packet, counted from the file's first."""

    def __init__(self, path: str, confined: bool, on_progress: Callable[[], None] | None) -> None:
        self.path = path
        self._confined, self._on_progress = confined, on_progress
        self._stream_index: int | None = None
        self._open()

    def packets(self) -> Iterator[av.Packet]:
        for packet in self._packets:
            self.position += 1
            if self._on_progress:
                self._on_progress()
            yield packet

    def restart(self) -> None:
        """Go back to the first packet, with a decoder that has seen nothing."""
        if self.position or self.decoder.is_open:
            self.close()
            self._open()

    def seek(self, timestamp: int, offset: int, size: int, number: int) -> av.Packet | None:
        """Take packet `number`, known by its byte offset and size. After None, the position is lost."""
        self.position = number + 1
        with suppress(av.FFmpegError):
            self._container.seek(timestamp, stream=self.stream)
            self._packets = self._demux()
            for packet in self._packets:
                if packet.pos == offset and packet.size == size:
                    return packet
                if packet.pos is not None and packet.pos > offset:
                    break
        return None

    def stated_rate(self) -> float | None:
        """Frames a second. FFmpeg gives every bare stream an average of 25, whatever its own headers say."""
        bare = self._container.format.flags & NO_TIMESTAMPS
        rate = (bare and self.decoder.framerate) or self.stream.average_rate or self.stream.guessed_rate
        return float(rate) if rate else None

    def stated_frame_size(self) -> tuple[int, int]:
        """From the headers, with no decoder opened: one that refuses a size also forgets it."""
        with _open_container(self.path, self._confined, codec_whitelist="none") as container:
            decoder = _only_stream(self.path, container, self.stream.index).codec_context
            return decoder.width, decoder.height

    def close(self) -> None:
        self._packets.close()  # It refers back to this object, and would keep the decoder's frames alive.
        self._container.close()

    def _open(self) -> None:
        self._container = _open_container(self.path, self._confined)
        try:
            if self._stream_index is None:
                self._stream_index = _film_index(self.path, self._container, self._confined)
            self.stream = _only_stream(self.path, self._container, self._stream_index)
        except DataError:
            self._container.close()
            raise
        self.format = self._container.format.name.split(",")[0]
        self.decoder = decoder_of(self.stream)
        # The loader's workers already fill the cores, and threads make the handling of damage vary.
        self.decoder.thread_count = 1
        self.decoder.options = dict(_PIXEL_LIMIT)
        self.position = 0
        self.read_error: str | None = None
        self._packets = self._demux()

    def _demux(self) -> Generator[av.Packet, None, None]:
        try:
            for packet in self._container.demux(self.stream):
                if packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.read_error = cause(error)
        except IndexError:
            # PyAV trips on its last step if a stream appeared in mid-file, which damage to MPEG-TS brings about.
            return


def decoder_of(stream: VideoStream) -> VideoCodecContext:
    """A WebM keeps transparency beside its packets, where only libvpx looks for it."""
    own = stream.codec_context
    name = _ALPHA_DECODERS.get(own.name, "")
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if not (has_alpha and name in av.codecs_available):
        return own
    decoder = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
    decoder.width, decoder.height = own.width, own.height
    return decoder


def stated_size(path: str) -> int:
    """The bytes that an AVI or Matroska file says that it has; 0 if it does not say."""
    with open(path, "rb") as file:
        head = file.read(128)
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 2**32 - 1 else 8 + size
    start = head.find(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    size_field = head[start : start + 7]
    if head.startswith(_MATROSKA) and start >= len(_MATROSKA_SEGMENT) and size_field != b"\xff" * 7:
        return start + 7 + int.from_bytes(size_field, "big")
    return 0


def _open_container(path: str, confined: bool, **extra: str) -> InputContainer:
    options = {"protocol_whitelist": "file", **_PIXEL_LIMIT, **extra}
    if confined:
        options["format_whitelist"] = _SELF_CONTAINED_FORMATS
    try:
        with open(path, "rb", buffering=0) as file:
            if file.read(8)[4:] == b"ftyp":
                options.update(_NO_PROBING)
        # FFmpeg would take the start of a relative path such as "12:30.mp4" for a protocol.
        return av.open(os.path.abspath(path), options=options, **ANY_METADATA)
    except (av.FFmpegError, OSError) as error:
        kind = "a self-contained video" if confined else "a video"
        raise DataError(
            f"{path}: cannot be opened as {kind} ({cause(error)}). It may be cut short, or another kind of file."
        ) from error


def _film_index(path: str, container: InputContainer, confined: bool) -> int:
    """The default video stream or else the first, passing over cover pictures whether or not they are marked so."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise DataError(f"{path}: the file has no video stream.")
    indexes = [stream.index for stream in sorted(streams, key=lambda each: not each.disposition & Disposition.default)]
    if len(indexes) == 1:
        return indexes[0]
    packets: Counter[int] = Counter()
    with _open_container(path, confined) as trial, suppress(av.FFmpegError, IndexError):
        for packet in islice(trial.demux([trial.streams[index] for index in indexes]), _PACKETS_COMPARED):
            packets[packet.stream.index] += packet.size > 0
    moving = [index for index in indexes if packets[index] > 1]
    if len(moving) > 1:
        say_once(path, "it has several video streams, and only the default one, or else the first, is used")
    return (moving or indexes)[0]


def _only_stream(path: str, container: InputContainer, index: int) -> VideoStream:
    chosen = next((stream for stream in container.streams.video if stream.index == index), None)
    if chosen is None:
        raise DataError(f"{path}: the file changed while it was being read.")
    if chosen.codec_context is None:
        raise DataError(f"{path}: FFmpeg has no decoder for its video codec. Convert it to H.264.")
    check_pixels(path, (chosen.codec_context.width, chosen.codec_context.height), MAX_VIDEO_PIXELS)
    for stream in container.streams:
        if stream.index != chosen.index:
            stream.discard = Discard.all
    return chosen
