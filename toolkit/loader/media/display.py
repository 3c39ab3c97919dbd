"""Turns decoded frames into what a player shows: RGB, with square pixels, the right way up."""

from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

_SQUARE_WITHIN = 0.01


@dataclass(frozen=True)
class Display:
    """How to show a video. Frames are scaled to `size` (width, height, as shown), transposed, then flipped."""

    size: tuple[int, int]
    transpose: bool
    flip_x: bool
    flip_y: bool

    @classmethod
    def of(cls, stream: VideoStream, first: av.VideoFrame) -> "Display":
        aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
        width = first.width if abs(aspect - 1) <= _SQUARE_WITHIN else max(1, round(first.width * aspect))
        # The matrix sends (x, y) to (a x + c y, b x + d y). Other angles go to the nearest quarter turn.
        # (`first.side_data` would tie the frame into a cycle, and keep it until the next garbage collection.)
        matrix = SideDataContainer(first).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls((first.height, width), transpose=True, flip_x=c < 0, flip_y=b < 0)
        return cls((width, first.height), transpose=False, flip_x=a < 0, flip_y=d < 0)

    def show(self, frame: av.VideoFrame, size: tuple[int, int], scaler: VideoReformatter) -> np.ndarray:
        """The frame at `size`. Its own tags choose the colour matrix and range."""
        width, height = size[::-1] if self.transpose else size
        # FFmpeg filters well when it scales down, but OpenCV scales up in a third of the time.
        reduced = min(width, frame.width), min(height, frame.height)
        pixels = scaler.reformat(frame, *reduced, "rgb24", threads=1).to_ndarray()
        if reduced != (width, height):
            pixels = cv2.resize(pixels, (width, height))
        if not (self.transpose or self.flip_x or self.flip_y):
            return pixels
        if self.transpose:
            pixels = pixels.transpose(1, 0, 2)
        return np.ascontiguousarray(pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])
