"""Drawings of a skeleton sequence."""

import cv2
import numpy as np

from toolkit.loader.media.body import Body, found_joints

_COLOURS = ((37, 99, 235), (234, 88, 12), (22, 163, 74), (147, 51, 234))
_PAPER, _MARGIN = 244, 12
_TRAIL, _TRAIL_INK = 5, 0.35  # A trail covers one part in so many of the sequence.
_SHIFT = 4  # OpenCV takes fractions of a pixel as this many low bits.


class StickFigures:
    """A colour for each person, and a pale trail behind each joint. All frames share one view, so that travel shows."""

    def __init__(self, joints: np.ndarray, body: Body, side: int) -> None:
        self._bones, self._side = body.bones, side
        flat = found_joints(joints, body.axes)[..., [body.across, body.up]] * (1, -1 if body.rises else 1)
        seen = flat[~np.isnan(flat).any(axis=3)]
        low, high = (seen.min(axis=0), seen.max(axis=0)) if len(seen) else np.zeros((2, 2))
        self._places = (flat - (low + high) / 2) * ((side - 2 * _MARGIN) / ((high - low).max() or 1)) + side / 2

    def spread(self, count: int) -> list[np.ndarray]:
        """Up to `count` drawings, from the first frame with someone in it to the last."""
        shown = np.flatnonzero(~np.isnan(self._places).all(axis=(0, 2, 3))).tolist() or [0]
        return [self.draw(shown[round(at)]) for at in np.linspace(0, len(shown) - 1, min(count, len(shown)))]

    def draw(self, frame: int) -> np.ndarray:
        picture = np.full((self._side, self._side, 3), _PAPER, np.uint8)
        first = max(frame - self._places.shape[1] // _TRAIL - 1, 0)
        for number, person in enumerate(self._places):
            colour = _COLOURS[number % len(_COLOURS)]
            pale = [_PAPER + _TRAIL_INK * (level - _PAPER) for level in colour]
            trails = [_fixed(trail) for trail in person[first : frame + 1].swapaxes(0, 1)]
            cv2.polylines(picture, trails, False, pale, 1, cv2.LINE_AA, _SHIFT)
            bones = [_fixed(person[frame, list(bone)]) for bone in self._bones]
            cv2.polylines(picture, bones, False, colour, 2, cv2.LINE_AA, _SHIFT)
            for point in _fixed(person[frame]).tolist():
                cv2.circle(picture, point, 5 << _SHIFT - 1, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)
        return picture


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.asarray(points[~np.isnan(points).any(axis=1)] * 2**_SHIFT, np.int32)
