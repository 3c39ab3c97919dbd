"""Writes H.264 that a browser plays."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from toolkit.runtime.files import atomic_write

_BT_601 = 6  # FFmpeg's number for the matrix that it converts RGB with. Untagged, a browser may assume another.
_TICK = Fraction(1, 90_000)


class Film:
    """Its size and its stated rate are those of the first picture. Later pictures are fitted into that size."""

    def __init__(self, container: OutputContainer, quality: int) -> None:
        self._container, self._options = container, {"preset": "veryfast", "crf": str(quality)}
        self._ticks = 0
        self._durations: dict[int, int] = {}
        self.size: tuple[int, int] | None = None

    def add(self, pixels: np.ndarray, seconds: float) -> None:
        """Shows RGB pixels for that long."""
        if self.size is None:
            rate = Fraction(1 / max(seconds, 1e-3)).limit_denominator(1001)
            stream = self._stream = self._container.add_stream("libx264", rate=rate, options=self._options)
            stream.width, stream.height = self.size = pixels.shape[1], pixels.shape[0]
            stream.pix_fmt, stream.codec_context.colorspace, stream.codec_context.time_base = "yuv420p", _BT_601, _TICK
        frame = av.VideoFrame.from_ndarray(boxed(pixels, self.size), format="rgb24")
        frame.pts, frame.time_base = self._ticks, _TICK
        self._durations[self._ticks] = duration = max(round(seconds / _TICK), 1)
        self._ticks += duration
        self._encode(frame)

    def finish(self) -> None:
        if self.size:
            self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts or 0)
            self._container.mux(packet)


@contextmanager
def open_film(path: Path, title: str, quality: int = 21) -> Iterator[Film]:
    """`quality` is x264's CRF: the lower, the better."""
    # By name, because FFmpeg opens the file again to move the index to its front, where a browser wants it.
    with (
        atomic_write(path) as file,
        av.open(os.path.abspath(file.name), "w", format="mp4", options={"movflags": "faststart"}) as container,
    ):
        container.metadata["title"] = title
        yield (film := Film(container, quality))
        film.finish()


def fitted(size: tuple[int, int], box: tuple[int, int]) -> tuple[int, int]:
    """The largest size of that shape in the box, with the even sides that H.264 needs."""
    factor = min(box[0] / size[0], box[1] / size[1])
    return max(round(size[0] * factor / 2), 1) * 2, max(round(size[1] * factor / 2), 1) * 2


def boxed(pixels: np.ndarray, box: tuple[int, int]) -> np.ndarray:
    """In the middle of a black picture of that size."""
    if (size := (pixels.shape[1], pixels.shape[0])) == box:
        return pixels
    width, height = fitted(size, box)
    left, top, picture = (box[0] - width) // 2, (box[1] - height) // 2, np.zeros((box[1], box[0], 3), np.uint8)
    picture[top : top + height, left : left + width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return picture
