"""Turns decoded frames into what a player shows: RGB, with square pixels, the right way up."""

from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Colorspace, VideoReformatter
from av.video.stream import VideoStream

from toolkit.loader.media.aperture import Border, hidden_border
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.demuxer import Demuxer
from toolkit.loader.media.tones import HLG, PQ, Levels, to_rgb, tone_mapped

_SQUARE_WITHIN = 0.01
# Colour matrices, as ITU-T H.273 numbers them.
_CONVERTIBLE_MATRICES = {0, 1, 2, 4, 5, 6, 7, 9}
_BT2020_MATRICES = {10, 14}
_BT2020 = 9


@dataclass(frozen=True)
class Display:
    """How to show a video. Frames lose their `border`, are scaled to `size` (as shown), transposed, then flipped."""

    path: str
    size: tuple[int, int]
    transpose: bool
    flip_x: bool
    flip_y: bool
    border: Border
    hdr_or_alpha: bool
    levels: Levels | None = None
    """Set for deep frames that FFmpeg's own conversion would leave without contrast."""

    @classmethod
    def of(cls, demuxer: Demuxer, first: av.VideoFrame) -> "Display":
        with open(demuxer.path, "rb") as file:
            border = hidden_border(file, demuxer.format, demuxer.stream.index, first.width, first.height)
        return cls.of_frame(demuxer.path, first, aspect_of(demuxer.stream), border)

    @classmethod
    def of_frame(cls, path: str, first: av.VideoFrame, aspect: float, border: Border) -> "Display":
        width, height = first.width - border.left - border.right, first.height - border.top - border.bottom
        width = width if abs(aspect - 1) <= _SQUARE_WITHIN else max(1, round(width * aspect))
        hdr_or_alpha = _is_hdr(first) or _has_alpha(first)
        # The matrix sends (x, y) to (a x + c y, b x + d y). Other angles go to the nearest quarter turn.
        # (`first.side_data` would tie the frame into a cycle, and keep it until the next garbage collection.)
        matrix = SideDataContainer(first).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls(path, (height, width), True, c < 0, b < 0, border, hdr_or_alpha)
        return cls(path, (width, height), False, a < 0, d < 0, border, hdr_or_alpha)

    def show(self, frame: av.VideoFrame, size: tuple[int, int], scaler: VideoReformatter) -> np.ndarray:
        """The frame at `size`. Its own tags choose the colour matrix and range."""
        width, height = size[::-1] if self.transpose else size
        left, top, right, bottom = self.border
        if any(self.border) and left + right < frame.width and top + bottom < frame.height:
            whole = self._rgb(frame, frame.width, frame.height, scaler)
            pixels = whole[top : frame.height - bottom, left : frame.width - right]
        else:
            # FFmpeg filters well when it scales down, but OpenCV scales up in a third of the time.
            pixels = self._rgb(frame, min(width, frame.width), min(height, frame.height), scaler)
        if pixels.shape[:2] != (height, width):
            shrinks = pixels.shape[0] > height or pixels.shape[1] > width
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        if not (self.transpose or self.flip_x or self.flip_y):
            return pixels
        if self.transpose:
            pixels = pixels.transpose(1, 0, 2)
        return np.ascontiguousarray(pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])

    def _rgb(self, frame: av.VideoFrame, width: int, height: int, scaler: VideoReformatter) -> np.ndarray:
        """At the size asked for, or at the frame's own where scaling must come after the conversion."""
        if self.levels:
            return to_rgb(self.path, deep_values(self.path, frame, scaler), self.levels)
        _mend_matrix(self.path, frame)
        if _is_hdr(frame):
            signal = scaler.reformat(frame, width, height, "rgb48le", threads=1).to_ndarray()
            return tone_mapped(self.path, signal, frame.color_trc, frame.color_primaries)
        if _has_alpha(frame):
            rgba = scaler.reformat(frame, format="rgba", threads=1).to_ndarray()
            if rgba[..., 3].min() < 255:
                return to_rgb(self.path, rgba)
        return scaler.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()


def aspect_of(stream: VideoStream) -> float:
    return float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)


def is_deep(frame: av.VideoFrame) -> bool:
    """Whether its values may be a sensor's readings. Colour of 10 or 12 bits is ordinary video."""
    components = frame.format.components
    return components[0].bits > (8 if len(components) < 3 else 12) and not _is_hdr(frame)


def deep_values(path: str, frame: av.VideoFrame, scaler: VideoReformatter) -> np.ndarray:
    """`[H, W, C]` of 16 bits or floats."""
    _mend_matrix(path, frame)
    name = "rgba64le" if _has_alpha(frame) else "rgb48le"
    if len(frame.format.components) == 1:
        name = "grayf32le" if frame.format.name.startswith("grayf") else "gray16le"
    return np.atleast_3d(scaler.reformat(frame, format=name, threads=1).to_ndarray())


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (PQ, HLG)


def _has_alpha(frame: av.VideoFrame) -> bool:
    return len(frame.format.components) in (2, 4) or frame.format.has_palette


def _mend_matrix(path: str, frame: av.VideoFrame) -> None:
    if frame.colorspace not in _CONVERTIBLE_MATRICES:
        say_once(path, "FFmpeg cannot convert the colour matrix that it names, so a usual one is used; hues may be off")
        frame.colorspace = _BT2020 if frame.colorspace in _BT2020_MATRICES else Colorspace.ITU601
