"""Decoding from start to end, which defines what a video's frames are."""

from collections.abc import Iterator

import av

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


def numbered(packet: av.Packet, number: int) -> av.Packet:
    """Decoders hand a packet's timestamp on to its frame, so this names each frame whatever the file's clock says."""
    packet.pts = packet.dts = number
    return packet
