"""The file that holds one cached video: a header, the frames, and a table that locates and checks each frame."""

import struct
import zlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Literal

import cv2
import numpy as np

VERSION = 2
"""Version 1 has the same layout, but holds HDR, deep, transparent and bordered frames just as FFmpeg gives them."""
Encoding = Literal["raw", "jpeg"]

_MAGIC = b"RKFC"
_HEADER = struct.Struct("=4sI5IdQ")  # Magic, version, frames, shown size, stored size, fps, the table's offset.
_HEADER_CHECK = struct.Struct("=I")
_ROW = struct.Struct("=3Q")  # Offset, length, checksum.
_JPEG_QUALITY = 90
_BYTES_PER_PIXEL = {"raw": 3, "jpeg": 0.35}  # JPEG: for detailed footage; most takes less.


class DamagedEntry(Exception):
    """The entry is not what was written."""


@dataclass(frozen=True)
class VideoFacts:
    count: int
    size: tuple[int, int]
    stored_size: tuple[int, int]
    fps: float

    def expected_bytes(self, encoding: Encoding) -> int:
        frame = self.stored_size[0] * self.stored_size[1] * _BYTES_PER_PIXEL[encoding]
        return _HEADER.size + _HEADER_CHECK.size + round(self.count * (frame + _ROW.size))


def encode(frame: np.ndarray, encoding: Encoding) -> bytes:
    if encoding == "raw":
        return frame.tobytes()
    bgr = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def decode(data: bytes, encoding: Encoding, width: int) -> np.ndarray:
    values = np.frombuffer(data, np.uint8)
    if encoding == "raw":
        return values.reshape(-1, width, 3)
    return cv2.imdecode(values, cv2.IMREAD_COLOR_RGB)


def write_entry(file: IO[bytes], facts: VideoFacts, frames: Iterable[bytes]) -> int:
    """Write an entry, one frame at a time, and return how many frames there were."""
    rows = array("Q")
    file.seek(_HEADER.size + _HEADER_CHECK.size)
    for number, data in enumerate(frames):
        rows.extend((file.tell(), len(data), _checksum(data, number)))
        file.write(data)
    header = _HEADER.pack(_MAGIC, VERSION, facts.count, *facts.size, *facts.stored_size, facts.fps, file.tell())
    file.write(rows.tobytes())
    file.seek(0)
    file.write(header + _HEADER_CHECK.pack(zlib.crc32(header)))
    file.seek(0, 2)
    return len(rows) // 3


class Entry:
    """An open entry. It stays readable if another process replaces or removes the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        stored = self._read(0, _HEADER.size + _HEADER_CHECK.size)
        header, check = stored[: _HEADER.size], stored[_HEADER.size :]
        magic, version, count, width, height, stored_width, stored_height, fps, self._table = _HEADER.unpack(header)
        if magic != _MAGIC or version not in (1, VERSION) or check != _HEADER_CHECK.pack(zlib.crc32(header)):
            raise DamagedEntry
        self.version = version
        self.facts = VideoFacts(count, (width, height), (stored_width, stored_height), fps)

    def frame(self, number: int) -> bytes:
        offset, length, checksum = _ROW.unpack(self._read(self._table + number * _ROW.size, _ROW.size))
        if offset + length > self._table:
            raise DamagedEntry
        data = self._read(offset, length)
        if _checksum(data, number) != checksum:
            raise DamagedEntry
        return data

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int, length: int) -> bytes:
        try:
            self._file.seek(offset)
            data = self._file.read(length)
        except OSError as error:
            raise DamagedEntry from error
        if len(data) != length:
            raise DamagedEntry
        return data


def _checksum(data: bytes, number: int) -> int:
    """A sum of 64-bit words, since a CRC of a raw frame would take longer than reading and converting it."""
    words = len(data) // 8
    total = int(np.frombuffer(data, np.uint64, words).sum()) + int.from_bytes(data[8 * words :], "little")
    return (total + len(data) + number + 1) % 2**64
