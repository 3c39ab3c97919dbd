"""A video's frame index: which packet holds each frame, when it is shown, and where decoding can start."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import islice

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from toolkit.errors import DataError
from toolkit.loader.media.checks import MAX_VIDEO_PIXELS, check_pixels
from toolkit.loader.media.decoding import ForwardDecode
from toolkit.loader.media.demuxer import Demuxer, stated_size
from toolkit.loader.media.display import Display, deep_values, is_deep
from toolkit.loader.media.packets import UNKNOWN, PacketTable, timestamp_order
from toolkit.loader.media.tones import Levels, Spread

# Decoding this many pixels takes a few milliseconds, so there is nothing to gain by trusting the file.
ALWAYS_DECODED_PIXELS = 2**21
_DEFAULT_FPS = 25.0
_INDEX_OVERHEAD_BYTES = 2000
_TRANSPORT_BLOCK_SIZES = (188, 192, 204)

KEYFRAME = np.dtype([("frame", "i4"), ("packet", "i4"), ("timestamp", "i8"), ("offset", "i8")])


@dataclass(frozen=True)
class FrameIndex:
    frame_packets: np.ndarray
    packet_sizes: np.ndarray
    keyframes: np.ndarray
    """KEYFRAME rows in order; the first is the start of the file. Empty if the video must be decoded forward."""
    one_packet_per_frame: bool
    times: np.ndarray
    fps: float
    display: Display
    damage: str | None

    def __len__(self) -> int:
        return len(self.frame_packets)

    @property
    def nbytes(self) -> int:
        arrays = (self.frame_packets, self.packet_sizes, self.keyframes, self.times)
        return _INDEX_OVERHEAD_BYTES + sum(array.nbytes for array in arrays)


class IndexMemory:
    """Indexes kept for later epochs. Past `budget` bytes, the least recently used go."""

    def __init__(self, budget: int) -> None:
        self._free = budget
        self._indexes: OrderedDict[Hashable, FrameIndex] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> FrameIndex | None:
        with self._lock:
            if key in self._indexes:
                self._indexes.move_to_end(key)
            return self._indexes.get(key)

    def put(self, key: Hashable, index: FrameIndex) -> None:
        with self._lock:
            if self._indexes.setdefault(key, index) is index:
                self._free -= index.nbytes
            while self._free < 0:
                self._free += self._indexes.popitem(last=False)[1].nbytes


def build_index(demuxer: Demuxer, verify: bool) -> FrameIndex:
    """Index by the packets if they pass every check and `verify` is off, else by decoding every frame."""
    demuxer.restart()
    start = list(islice(demuxer.packets(), 1))
    table = PacketTable.scan(demuxer, start)
    damage = _missing_data(demuxer, table)
    first = _decode_alone(demuxer, start[0]) if start and not (verify or damage) else None
    if first and not is_deep(first) and first.width * first.height * len(table) > ALWAYS_DECODED_PIXELS:
        order = table.promised_order(demuxer.format, demuxer.decoder.has_b_frames)
        if order is not None:
            return _assemble(demuxer, table, order, table.keyframes, Display.of(demuxer, first), None)
    return _index_by_decoding(demuxer, table, damage)


def _decode_alone(demuxer: Demuxer, packet: av.Packet) -> av.VideoFrame | None:
    """The first packet's picture, even if an edit list hides it."""
    visible = av.Packet(bytes(packet))
    visible.is_keyframe = packet.is_keyframe
    try:
        frames = demuxer.decoder.decode(visible) + demuxer.decoder.decode(None)
    except av.FFmpegError:
        return None
    return frames[0] if len(frames) == 1 and frames[0].key_frame else None


def _missing_data(demuxer: Demuxer, table: PacketTable) -> str | None:
    if demuxer.read_error:
        return f"reading stops early ({demuxer.read_error})"
    if table.has_cut_packet or _ends_early(demuxer, table):
        return "the file is cut short or has gaps"
    return None


def _ends_early(demuxer: Demuxer, table: PacketTable) -> bool:
    size = os.path.getsize(demuxer.path)
    if demuxer.format == "mpegts":
        return all(size % block for block in _TRANSPORT_BLOCK_SIZES)
    if demuxer.format == "mov":
        # Its frame count includes what an edit list leaves out; its index does not.
        entries = demuxer.stream.index_entries
        return len(table) < len(entries) and entries[len(entries) - 1].pos >= size
    return stated_size(demuxer.path) > size


def _index_by_decoding(demuxer: Demuxer, table: PacketTable, damage: str | None) -> FrameIndex:
    decode = ForwardDecode(demuxer)
    display, sources, keyframes = None, [], []
    spreads, scaler = [], VideoReformatter()
    for frame in decode:
        display = display or Display.of(demuxer, frame)
        sources.append(-1 if frame.pts is None else frame.pts)
        if is_deep(frame):
            spreads.append(Spread.of(deep_values(demuxer.path, frame, scaler)))
        if frame.key_frame:
            keyframes.append(sources[-1])
    if display is None:
        width, height = demuxer.stated_frame_size()  # This refuses a size that is over the limit.
        raise DataError(f"{demuxer.path}: none of its frames ({width} x {height}) can be decoded. The file is damaged.")
    if spreads and (levels := Levels.of(demuxer.path, spreads)) != (0, 65535):
        display = replace(display, levels=levels)
    if decode.damaged_packets:
        damage = damage or f"{decode.damaged_packets} of its packets are damaged"
    order = np.array(sources)
    # What a decoder paints over damage depends on all that it has seen, so such a file is never entered midway.
    seekable = not decode.damaged_packets and not table.has_cut_packet and order.min() >= 0
    seekable = seekable and len(np.unique(order)) == len(order)
    starts = np.intersect1d(keyframes, table.keyframes) if seekable else None
    return _assemble(demuxer, table, order, starts, display, damage)


def _assemble(
    demuxer: Demuxer,
    table: PacketTable,
    order: np.ndarray,
    starts: np.ndarray | None,
    display: Display,
    damage: str | None,
) -> FrameIndex:
    check_pixels(demuxer.path, display.size, MAX_VIDEO_PIXELS)
    times, fps = _clock(demuxer, table, order)
    times.flags.writeable = False
    return FrameIndex(
        frame_packets=order.astype(np.int32),
        packet_sizes=table.sizes.astype(np.int32),
        keyframes=np.empty(0, KEYFRAME) if starts is None else _keyframe_rows(table, order, starts),
        one_packet_per_frame=len(order) == len(table.shown),
        times=times,
        fps=fps,
        display=display,
        damage=damage,
    )


def _keyframe_rows(table: PacketTable, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    frames = np.flatnonzero(np.isin(order, starts[starts > 0]))
    packets = order[frames]
    rows = np.zeros(len(frames) + 1, KEYFRAME)
    rows["frame"][1:], rows["packet"][1:] = frames, packets
    rows["timestamp"][1:] = np.where(table.pts[packets] == UNKNOWN, table.dts[packets], table.pts[packets])
    # A seek finds its packet by offset, so an offset must name one packet only.
    offsets, counts = np.unique(table.offsets, return_counts=True)
    rows["offset"][1:] = np.where(np.isin(table.offsets[packets], offsets[counts > 1]), UNKNOWN, table.offsets[packets])
    return rows


def _clock(demuxer: Demuxer, table: PacketTable, order: np.ndarray) -> tuple[np.ndarray, float]:
    """Each frame's seconds since the first, and the mean frame rate."""
    stream = demuxer.stream
    stated = demuxer.stated_rate() or _DEFAULT_FPS
    if len(order) > 1 and order.min() >= 0 and stream.time_base:
        for stamps in (table.pts[order], table.dts[order]):
            if (by_time := timestamp_order(stamps)) is not None:
                ticks = stamps[by_time] - float(stamps.min())
                times = ticks * stream.time_base.numerator / stream.time_base.denominator
                measured = (len(times) - 1) / float(times[-1])
                # Timestamps are rounded, so a stated rate that agrees with them is the more exact.
                return times, stated if abs(measured / stated - 1) < 0.01 else measured
    return np.arange(len(order)) / stated, stated
