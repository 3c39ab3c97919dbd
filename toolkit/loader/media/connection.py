"""One connection to a stream: its decoder, and whether it behaves like a camera or like a recording."""

from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext

from toolkit.errors import DataError
from toolkit.loader.media.addresses import ENDLESS_FORMATS, Address
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS, check_pixels
from toolkit.loader.media.demuxer import NO_TIMESTAMPS, decoder_of
from toolkit.loader.media.display import aspect_of

_DEFAULT_FPS = 25.0
_LONGEST_FRAME = 2.0  # A longer step is a jump of the clock.


class Connection:
    """What decoding needs of an open container, which the feed's thread may close at any time."""

    def __init__(self, address: Address, container: InputContainer) -> None:
        films = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
        if not films or films[0].codec_context is None:
            raise DataError(f"{address.name}: it has no video that FFmpeg can decode.")
        stream = min(films, key=lambda each: not each.disposition & Disposition.default)
        check_pixels(address.name, (stream.codec_context.width, stream.codec_context.height), MAX_VIDEO_PIXELS)
        self.decoder: VideoCodecContext = decoder_of(stream)
        self.decoder.thread_count, self.decoder.options = 1, {"max_pixels": str(MAX_VIDEO_PIXELS)}
        self.format, self.index, self.aspect = container.format.name.split(",")[0], stream.index, aspect_of(stream)
        self.tick = float(stream.time_base or 0)
        bare = container.format.flags & NO_TIMESTAMPS
        self.fps = float(
            (bare and self.decoder.framerate) or stream.average_rate or stream.guessed_rate or _DEFAULT_FPS
        )
        self.timed_by_arrival = address.reconnects and bool(bare or self.format == "mpjpeg")
        """FFmpeg would time these pictures at 25 a second, whatever the camera's rate."""
        self.may_be_recording = address.may_be_recording and self.format not in ENDLESS_FORMATS
        self.is_recording = not address.reconnects and (bool(container.duration) or (container.size or 0) > 0)
        """A recording loses nothing by waiting for its reader."""


@dataclass
class Pace:
    """How much video a connection has given, and how long that was waited for. Only a recording outruns the clock."""

    waited: float = 0.0
    seconds: float = 0.0
    stamp: int | None = None
    counts: bool = False

    def add(self, packet: av.Packet, connection: Connection) -> None:
        last, self.stamp, self.counts = self.stamp, packet.dts, connection.may_be_recording
        step = 1 / connection.fps if last is None or self.stamp is None else (self.stamp - last) * connection.tick
        self.seconds += min(max(step, 0), _LONGEST_FRAME)

    def leads_by(self, seconds: float) -> bool:
        return self.counts and self.seconds > 2 * self.waited + seconds
