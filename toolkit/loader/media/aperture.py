"""The border that a MOV, MP4 or Matroska file tells players to hide. FFmpeg reads it, but PyAV does not pass it on."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, NamedTuple

_CLAP = b"\0\0\0\x28clap"
_SEGMENT, _TRACKS, _TRACK, _VIDEO = b"\x18\x53\x80\x67", b"\x16\x54\xae\x6b", b"\xae", b"\xe0"
_PIXEL_CROPS = (b"\x54\xcc", b"\x54\xbb", b"\x54\xdd", b"\x54\xaa")
_LONGEST_DESCRIPTION = 2**16

# Reads the head of a box or an element, and gives its name and the size of its content.
_Head = Callable[[IO[bytes]], tuple[bytes, int]]


class Border(NamedTuple):
    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def hidden_border(file: IO[bytes], file_format: str, track: int, width: int, height: int) -> Border:
    """No border if the file states none, or one that leaves no picture."""
    border = Border()
    with suppress(StopIteration, struct.error, ZeroDivisionError):
        if file_format == "mov":
            border = _clean_aperture(file, track, width, height)
        elif file_format == "matroska":
            border = _pixel_crop(file, track)
    fits = min(border) >= 0 and border.left + border.right < width and border.top + border.bottom < height
    return border if fits else Border()


def index_comes_last(head: IO[bytes]) -> bool:
    """Whether the start of an MP4 or MOV file shows pictures before the index that says where each lies."""
    with suppress(struct.error, OverflowError):
        while (box := _box(head))[0] not in (b"moov", b"mdat") and box[1] >= 0:
            head.seek(box[1], os.SEEK_CUR)
        return box[0] == b"mdat"
    return False


def _clean_aperture(file: IO[bytes], track: int, width: int, height: int) -> Border:
    end = _enter(file, _box, [(b"moov", 0), (b"trak", track), (b"mdia", 0), (b"minf", 0), (b"stbl", 0), (b"stsd", 0)])
    description = file.read(min(end - file.tell(), _LONGEST_DESCRIPTION))
    # Four fractions: the size, then how far its centre lies from the frame's.
    terms = struct.unpack_from(">8i", description.partition(_CLAP)[2])
    across, down, shift_x, shift_y = (terms[at] / terms[at + 1] for at in range(0, 8, 2))
    left, top = int((width - across) / 2 + shift_x), int((height - down) / 2 + shift_y)
    return Border(left, top, width - left - round(across), height - top - round(down))


def _pixel_crop(file: IO[bytes], track: int) -> Border:
    end = _enter(file, _element, [(_SEGMENT, 0), (_TRACKS, 0), (_TRACK, track), (_VIDEO, 0)])
    values = {name: file.read(min(stop - file.tell(), 8)) for name, stop in _children(file, _element, end)}
    return Border(*(int.from_bytes(values.get(name, b""), "big") for name in _PIXEL_CROPS))


def _enter(file: IO[bytes], head: _Head, steps: list[tuple[bytes, int]]) -> int:
    """Go down the tree, each time into the n-th child of a name, and give the offset at which the last ends."""
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    for wanted, place in steps:
        end = next(islice((stop for name, stop in _children(file, head, end) if name == wanted), place, None))
    return end


def _children(file: IO[bytes], head: _Head, end: int) -> Iterator[tuple[bytes, int]]:
    while file.tell() < end:
        name, size = head(file)
        if size < 0 or file.tell() > end:
            return
        stop = min(file.tell() + size, end)
        yield name, stop
        file.seek(stop)


def _box(file: IO[bytes]) -> tuple[bytes, int]:
    size, name = struct.unpack(">I4s", file.read(8))
    return name, struct.unpack(">Q", file.read(8))[0] - 16 if size == 1 else size - 8


def _element(file: IO[bytes]) -> tuple[bytes, int]:
    name, size = _marked_number(file), _marked_number(file)
    return name, int.from_bytes(size, "big") - (1 << 7 * len(size))


def _marked_number(file: IO[bytes]) -> bytes:
    """Its first byte has a leading zero bit for each byte that follows."""
    first = file.read(1)
    return first + file.read(8 - int.from_bytes(first, "big").bit_length())
