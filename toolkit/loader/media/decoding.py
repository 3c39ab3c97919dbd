"""Decoding from start to end, which defines what a video's frames are."""

from collections.abc import Iterator

import av

from toolkit.errors import DataError
from toolkit.loader.media.demuxer import Demuxer


class ForwardDecode:
    """Every frame that decodes, in order. A frame's `pts` is the number of the packet that it came from."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer = demuxer
        self.damaged_packets = 0

    def __iter__(self) -> Iterator[av.VideoFrame]:
        self._demuxer.restart()
        for number, packet in enumerate(self._demuxer.packets()):
            yield from self._decode(numbered(packet, number))
        yield from self._decode(None)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self._demuxer.decoder.decode(packet)
        except av.FFmpegError:
            self.damaged_packets += 1
            return []
        self.damaged_packets += sum(frame.is_corrupt for frame in frames)
        return frames


class ForwardCursor:
    """Finds frames by counting them. A read that goes on from the last one does not start again."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer = demuxer
        self._left_open: tuple[int, Iterator[tuple[int, av.VideoFrame]]] | None = None

    def frames(self, numbers: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each of `numbers`, which are sorted and distinct, with its frame."""
        if self._left_open and numbers[0] > self._left_open[0]:
            decoded = self._left_open[1]
        else:
            decoded = enumerate(ForwardDecode(self._demuxer))
        self._left_open = None
        for wanted in numbers:
            frame = next((frame for number, frame in decoded if number == wanted), None)
            if frame is None:
                raise DataError(f"{self._demuxer.path}: the file changed while it was being read.")
            yield wanted, frame
        self._left_open = numbers[-1], decoded


def numbered(packet: av.Packet, number: int) -> av.Packet:
    """Decoders hand a packet's timestamp on to its frame, so this names each frame whatever the file's clock says."""
    packet.pts = packet.dts = number
    return packet
