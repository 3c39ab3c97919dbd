"""A table of a video's packets, made by reading the file without decoding it."""

from array import array
from dataclasses import dataclass

import av
import numpy as np

from toolkit.loader.media.bitstream import one_frame_check
from toolkit.loader.media.demuxer import Demuxer

UNKNOWN = -(2**63)
_DEEPEST_REORDERING = 32
# These store when each frame is shown. Elsewhere FFmpeg guesses, and is wrong once frames are reordered.
_FORMATS_WITH_TIMESTAMPS = {"mov", "matroska", "mpegts", "flv"}
_KEY, _HIDDEN, _CUT, _DOUBTFUL = 1, 2, 4, 8


@dataclass(frozen=True)
class PacketTable:
    """One row a packet, in decoding order. A missing timestamp or offset is UNKNOWN."""

    pts: np.ndarray
    dts: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    flags: np.ndarray

    @classmethod
    def scan(cls, demuxer: Demuxer, start: list[av.Packet]) -> "PacketTable":
        """Read to the end of the file. The caller has already taken the packets in `start`."""
        is_one_frame = one_frame_check(demuxer.decoder)
        rows = array("q")
        for packets in (start, demuxer.packets()):
            for packet in packets:
                doubtful = is_one_frame is None or not is_one_frame(packet)
                flags = _KEY * packet.is_keyframe | _HIDDEN * packet.is_discard | _CUT * packet.is_corrupt
                pts, dts, offset = _known(packet.pts), _known(packet.dts), _known(packet.pos)
                rows.extend((pts, dts, offset, packet.size, flags | _DOUBTFUL * doubtful))
        return cls(*np.frombuffer(rows, np.int64).reshape(-1, 5).T)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def keyframes(self) -> np.ndarray:
        return np.flatnonzero(self.flags & _KEY)

    @property
    def shown(self) -> np.ndarray:
        """The packets that no edit list hides."""
        return np.flatnonzero(self.flags & _HIDDEN == 0)

    @property
    def has_cut_packet(self) -> bool:
        return bool((self.flags & _CUT).any())

    def promised_order(self, file_format: str, reorders: bool) -> np.ndarray | None:
        """The packet of each frame according to the timestamps; None at any sign that decoding may disagree."""
        shown = self.shown
        if not len(shown) or not self.flags[0] & _KEY or (self.flags & (_CUT | _DOUBTFUL)).any():
            return None
        order = timestamp_order(self.pts[shown])
        # Frames shown before the first keyframe refer to pictures that were cut off.
        if order is None or self.pts[shown].min() < self.pts[0]:
            return None
        if (np.diff(self.dts[self.dts != UNKNOWN]) < 0).any():
            return None
        if reorders and (file_format not in _FORMATS_WITH_TIMESTAMPS or (np.diff(order) == 1).all()):
            return None
        return shown[order]


def timestamp_order(stamps: np.ndarray) -> np.ndarray | None:
    """The order that sorts `stamps`; None if one is missing, repeated, or too far from its place."""
    order = np.argsort(stamps, kind="stable")
    if stamps[order[0]] == UNKNOWN or not np.diff(stamps[order]).all():
        return None
    return order if np.abs(order - np.arange(len(order))).max() <= _DEEPEST_REORDERING else None


def _known(value: int | None) -> int:
    return UNKNOWN if value is None else value
