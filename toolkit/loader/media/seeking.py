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
# More frames than a decoder takes in before it gives one out.
_LOOK_AHEAD = 64


class IndexMismatch(Exception):
    """The file did not do what its index says, so only decoding from the start can be trusted."""


@dataclass
class _Run:
    """Frames that are decoded in one go, from the index's keyframe number `key` to `last_packet` at least."""

    key: int
    last_packet: int = 0
    frames: list[int] = field(default_factory=list)


class _Decoding:
    """A decoder at work from one keyframe on. It drops what is neither `needed` nor referred to, and stops at `end`."""

    def __init__(self, demuxer: Demuxer, index: FrameIndex, key: int) -> None:
        self.needed: set[int] = set()
        self.end = len(index.packet_sizes)
        self._demuxer, self._index = demuxer, index
        self._first = int(index.keyframes["packet"][key])
        self._packets = _packets_from(demuxer, index, key)
        self._entered = key == 0
        self._ready: list[av.VideoFrame] = []
        self._finished = False
        self._can_skip = index.one_packet_per_frame and marks_unreferenced_frames(demuxer.decoder)
        self._next = self._first

    def frame_of(self, packet: int) -> av.VideoFrame:
        while True:
            while not self._ready:
                self._ready = self._decode_next()
            frame = self._ready.pop(0)
            if frame.is_corrupt:  # What is painted over damage depends on where decoding began.
                raise IndexMismatch
            if frame.pts == self._first and not self._entered:
                # Containers also flag frames that only begin a gradual refresh, and some flag every frame.
                self._entered = frame.key_frame and frame.pict_type == PictureType.I
            if frame.pts == packet:
                if not self._entered:
                    raise IndexMismatch
                return frame

    def _decode_next(self) -> list[av.VideoFrame]:
        decoder, number, sizes = self._demuxer.decoder, self._next, self._index.packet_sizes
        if self._finished:
            raise IndexMismatch
        if number >= self.end or number == len(sizes):
            self._finished = True
            return decoder.decode(None)
        packet = next(self._packets, None)
        if packet is None or packet.size != sizes[number]:
            raise IndexMismatch
        if self._can_skip:
            decoder.skip_frame = "DEFAULT" if number in self.needed else "NONREF"
        self._next += 1
        return decoder.decode(numbered(packet, number))


class SeekingCursor:
    """Finds frames by way of keyframes. A read that goes on from the last one does not start again."""

    def __init__(self, demuxer: Demuxer, index: FrameIndex) -> None:
        self._demuxer, self._index = demuxer, index
        self._last_read: int | None = None
        self._left_open: _Decoding | None = None

    def frames(self, numbers: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each of `numbers`, which are sorted and distinct, with its frame."""
        goes_on = self._last_read is not None and numbers[0] > self._last_read
        decoding, self._left_open = self._left_open if goes_on else None, None
        runs = _plan(self._index, numbers)
        try:
            if decoding is None:
                self._demuxer.restart()
            for run in runs:
                if decoding is None or self._index.keyframes["packet"][run.key] > self._demuxer.position:
                    decoding = _Decoding(self._demuxer, self._index, run.key)
                # Staying open costs a few more frames, which pays only for a caller that reads on.
                stays_open = goes_on and run is runs[-1]
                yield from self._decode(decoding, run, stays_open)
                decoding = decoding if stays_open else None
        except av.FFmpegError as error:
            raise IndexMismatch from error
        self._last_read, self._left_open = numbers[-1], decoding

    def _decode(self, decoding: _Decoding, run: _Run, stays_open: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        packets = self._index.frame_packets[run.frames].tolist()
        decoding.needed = set(packets)
        if stays_open:
            decoding.needed.update(self._index.frame_packets[run.frames[-1] :][:_LOOK_AHEAD].tolist())
        else:
            decoding.end = run.last_packet + 1
        for number, packet in zip(run.frames, packets, strict=True):
            yield number, decoding.frame_of(packet)


def _plan(index: FrameIndex, frames: list[int]) -> list[_Run]:
    # Going by display order gives the leading B-frames of an open GOP the previous keyframe, which they need.
    keys = np.searchsorted(index.keyframes["frame"], frames, side="right") - 1
    runs: list[_Run] = []
    for frame, key, packet in zip(frames, keys.tolist(), index.frame_packets[frames].tolist(), strict=True):
        if not runs or index.keyframes["packet"][key] > runs[-1].last_packet:
            runs.append(_Run(key))
        # Where a frame may span two packets, the second is needed too.
        runs[-1].last_packet = max(runs[-1].last_packet, packet + (not index.one_packet_per_frame))
        runs[-1].frames.append(frame)
    return runs


def _packets_from(demuxer: Demuxer, index: FrameIndex, key: int) -> Iterator[av.Packet]:
    """The packets from a keyframe on, with the decoder ready for them."""
    _, target, timestamp, offset = index.keyframes[key].tolist()
    if demuxer.position:
        demuxer.decoder.flush_buffers()
    elif target:
        _start_decoder(demuxer)
    if not 0 <= target - demuxer.position <= SHORTEST_SEEK:
        if UNKNOWN not in (timestamp, offset):
            # Some formats land after the time asked for, and then the keyframe before is a better aim.
            for aim in (timestamp, int(index.keyframes["timestamp"][key - 1])):
                if packet := demuxer.seek(aim, offset, int(index.packet_sizes[target]), target):
                    return chain([packet], demuxer.packets())
        _start_decoder(demuxer)
    return islice(demuxer.packets(), target - demuxer.position, None)


def _start_decoder(demuxer: Demuxer) -> None:
    """A new decoder that knows the headers in the first packet, without the cost of decoding its picture."""
    demuxer.restart()
    decoder = demuxer.decoder
    if learns_from_first_packet(decoder):
        decoder.skip_frame = "ALL"
        decoder.decode(next(demuxer.packets(), None))
        decoder.skip_frame = "DEFAULT"
        decoder.flush_buffers()
