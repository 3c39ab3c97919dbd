"""Slightly changed copies of a clip, to learn from beside the clip itself."""

import zlib

import cv2
import numpy as np

from toolkit.fitting.descriptors.footage import Footage

_MOST_TRIMMED = 0.12  # Of the frames, at each end.
_DISTORTION, _SHIFT = 0.07, 0.03  # Deviations, as shares of the frame.


def jittered(footage: Footage, copy: int) -> Footage:
    """Trimmed, stretched, turned and shifted. The draws follow the pixels, so that a copy can be cached."""
    rng = np.random.default_rng([copy, zlib.crc32(footage.frames[0].tobytes())])
    count, height, width = footage.frames.shape[:3]
    first, dropped = (rng.random(2) * _MOST_TRIMMED * count).round().astype(int)
    linear, centre = np.eye(2) + rng.normal(0, _DISTORTION, (2, 2)), np.array([width, height]) / 2
    warp = np.column_stack([linear, centre - linear @ centre + 2 * centre * rng.normal(0, _SHIFT, 2)])
    kept = slice(first, count - dropped)
    frames = [
        cv2.warpAffine(each, warp, (width, height), borderMode=cv2.BORDER_REPLICATE) for each in footage.frames[kept]
    ]
    return Footage(np.stack(frames), footage.times[kept])
