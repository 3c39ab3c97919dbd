"""What frozen networks are shown: uint8 RGB pictures `[count, size, size, 3]` of one clip."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np

from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.views import View

PicturesName = Literal["scenes", "action", "close_ups", "motion"]

_GREY = 128


def _scenes(view: View, count: int, size: int) -> np.ndarray:
    """Whole frames, evenly spread and squeezed square. Where a frame is shown twice, the second is mirrored."""
    frames = view.footage.frames
    numbers = _spread(len(frames), count)
    pictures = np.stack([_square(frames[number], size) for number in numbers])
    if len(frames) < count:
        pictures[1::2] = pictures[1::2, :, ::-1]
    return pictures


def _action(view: View, count: int, size: int) -> np.ndarray:
    """Frames in colour, cut to one square round the view that is at least half as high as the frame."""
    footage: Footage = view.footage
    height, width = footage.frames.shape[1:3]
    x, y, *sizes = view.boxes.mean(axis=0) * height / footage.grey.shape[1]
    side = int(np.clip(max(sizes), (min(height, width) + 1) // 2, min(height, width)))
    left, top = int(np.clip(x - side / 2, 0, width - side)), int(np.clip(y - side / 2, 0, height - side))
    frames = footage.frames[footage.moments.now[_spread(len(footage.moments.now), count)]]
    return np.stack([_square(frame[top : top + side, left : left + side], size) for frame in frames])


def _close_ups(view: View, count: int, size: int) -> np.ndarray:
    """The view at its lively moments, in grey with the contrast stretched."""
    return np.repeat(_lively(view, count, size)[..., None], 3, 3)


def _motion(view: View, count: int, size: int) -> np.ndarray:
    """The view at its lively moments: red is the change of brightness, green rightward flow and blue downward flow."""
    change = _lively(view, count, size, later=True).astype(np.float32) - _lively(view, count, size)
    flows = [cv2.resize(view.flow[moment], (size, size)) for moment in view.footage.lively(count)]
    percent = np.stack(flows) * 100 / view.side
    # The square root keeps slow and fast motion in range.
    flow = 35 * percent / np.sqrt(np.linalg.norm(percent, axis=-1, keepdims=True) + 0.5)
    return np.asarray(np.clip(np.concatenate([change[..., None], flow], -1) + _GREY, 0, 255), np.uint8)


def _lively(view: View, count: int, size: int, later: bool = False) -> np.ndarray:
    return view.stretched(np.stack([view.cut(moment, size, later) for moment in view.footage.lively(count)]))


def _spread(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _square(frame: np.ndarray, size: int) -> np.ndarray:
    method = cv2.INTER_AREA if min(frame.shape[:2]) >= size else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(frame, (size, size), interpolation=method))


PICTURES: dict[PicturesName, Callable[[View, int, int], np.ndarray]] = {
    "scenes": _scenes,
    "action": _action,
    "close_ups": _close_ups,
    "motion": _motion,
}
