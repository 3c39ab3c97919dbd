"""Decodes only what the wanted frames depend on, and checks each step against the index."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import av
import numpy as np
from av.video.frame import PictureType

from toolkit.loader.media.bitstream import learns_from_first_packet, marks_unreferenced_frames
from toolkit.loader.media.decoding import numbered
from toolkit.loader.media.demuxer import Demuxer
from toolkit.loader.media.index import FrameIndex
from toolkit.loader.media.packets import UNKNOWN

# Reading past this many packets costs about as much as a seek.
SHORTEST_SEEK = 32


class IndexMismatch(Exception):
    """The file did not do what its index says, so only decoding from the start can be trusted."""


@dataclass
class _Run:
    """Packets that are decoded in one go: from the index's keyframe number `key` to `last_packet`."""

    key: int
    last_packet: int = 0
    wanted: set[int] = field(default_factory=set)


def seek_frames(demuxer: Demuxer, index: FrameIndex, frames: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each of `frames`, which are sorted and distinct, with its number."""
    numbers = iter(frames)
    try:
        for run in _plan(index, frames):
            for frame in _decode_run(demuxer, index, run):
                number = next(numbers, None)
                if number is None or index.frame_packets[number] != frame.pts:
                    raise IndexMismatch
                yield number, frame
    except av.FFmpegError as error:
        raise IndexMismatch from error
    if next(numbers, None) is not None:
        raise IndexMismatch


def _plan(index: FrameIndex, frames: list[int]) -> list[_Run]:
    # Going by display order gives the leading B-frames of an open GOP the previous keyframe, which they need.
    keys = np.searchsorted(index.keyframes["frame"], frames, side="right") - 1
    runs: list[_Run] = []
    for key, packet in zip(keys.tolist(), index.frame_packets[frames].tolist(), strict=True):
        if not runs or index.keyframes["packet"][key] > runs[-1].last_packet:
            runs.append(_Run(key))
        # Where a frame may span two packets, the second is needed too.
        runs[-1].last_packet = max(runs[-1].last_packet, packet + (not index.one_packet_per_frame))
        runs[-1].wanted.add(packet)
    return runs


def _decode_run(demuxer: Demuxer, index: FrameIndex, run: _Run) -> Iterator[av.VideoFrame]:
    keyframe = int(index.keyframes["packet"][run.key])
    entered = run.key == 0
    for frame in _feed(demuxer, index, run):
        if frame.is_corrupt:
            raise IndexMismatch
        if frame.pts == keyframe and not entered:
            # Containers also flag frames that only begin a gradual refresh, and some flag every frame.
            entered = frame.key_frame and frame.pict_type == PictureType.I
        if frame.pts in run.wanted:
            if not entered:
                raise IndexMismatch
            yield frame


def _feed(demuxer: Demuxer, index: FrameIndex, run: _Run) -> Iterator[av.VideoFrame]:
    first = int(index.keyframes["packet"][run.key])
    packets = _packets_from(demuxer, index, run.key)
    decoder = demuxer.decoder
    can_skip = index.one_packet_per_frame and marks_unreferenced_frames(decoder)
    sizes = index.packet_sizes[first : run.last_packet + 1].tolist()
    for number, (size, packet) in enumerate(zip(sizes, packets, strict=False), first):
        if packet.size != size:
            raise IndexMismatch
        if can_skip:
            decoder.skip_frame = "DEFAULT" if number in run.wanted else "NONREF"
        yield from decoder.decode(numbered(packet, number))
    yield from decoder.decode(None)
    decoder.flush_buffers()


def _packets_from(demuxer: Demuxer, index: FrameIndex, key: int) -> Iterator[av.Packet]:
    _, target, timestamp, offset = index.keyframes[key].tolist()
    if target == 0:
        demuxer.restart(strict=True)
        return demuxer.packets()
    if not demuxer.strict or demuxer.position == 0:
        _start_decoder(demuxer)
    if not 0 <= target - demuxer.position < SHORTEST_SEEK:
        if UNKNOWN not in (timestamp, offset):
            # Some formats land after the time asked for, and then the keyframe before is a better aim.
            for aim in (timestamp, int(index.keyframes["timestamp"][key - 1])):
                if packet := demuxer.seek(aim, offset, int(index.packet_sizes[target]), target):
                    return chain([packet], demuxer.packets())
        _start_decoder(demuxer)
    return islice(demuxer.packets(), target - demuxer.position, None)


def _start_decoder(demuxer: Demuxer) -> None:
    """A new decoder that knows the headers in the first packet, without the cost of decoding its picture."""
    demuxer.restart(strict=True)
    decoder = demuxer.decoder
    if learns_from_first_packet(decoder):
        decoder.skip_frame = "ALL"
        decoder.decode(next(demuxer.packets(), None))
        decoder.skip_frame = "DEFAULT"
        decoder.flush_buffers()
