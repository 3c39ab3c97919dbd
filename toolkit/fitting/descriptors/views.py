"""Where to look: a box for each moment of a clip, and the pictures inside those boxes."""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.speck import speck_boxes

_SIDE, _SMALLEST_SIDE = 48, 24

ViewName = Literal["whole", "motion", "mover", "figure", "speck"]

SUBJECTS = {
    "whole": "the whole frame",
    "motion": "the region where things move",
    "mover": "whatever moves, followed",
    "figure": "the figure that stands out",
    "speck": "a tiny object, followed",
}


class View:
    """`boxes` holds the centre's x and y, the width and the height for each moment, in pixels of `footage.grey`."""

    def __init__(self, footage: Footage, boxes: np.ndarray) -> None:
        # The footage keeps its views, and a circle would hold its frames until the garbage collector ran.
        self.footage: Footage = weakref.proxy(footage)
        self.boxes = boxes
        self.side = int(np.clip(min(footage.grey.shape[1:]), _SMALLEST_SIDE, _SIDE))

    @cached_property
    def now(self) -> np.ndarray:
        return np.stack([self.cut(moment, self.side) for moment in range(len(self.boxes))])

    @cached_property
    def soon(self) -> np.ndarray:
        """The same pieces of the background, an instant later."""
        return np.stack([self.cut(moment, self.side, later=True) for moment in range(len(self.boxes))])

    @cached_property
    def flow(self) -> np.ndarray:
        """`[moments, side, side, 2]`, in pixels of the view."""
        pairs = zip(self.stretched(self.now), self.stretched(self.soon), strict=True)
        return np.stack([cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 1, 7, 2, 5, 1.1, 0) for a, b in pairs])

    def stretched(self, pictures: np.ndarray) -> np.ndarray:
        """With the contrast that makes this view span 0 to 255."""
        low, high = int(self.now.min()), int(self.now.max())
        table = np.clip((np.arange(256) - low) * 255 / max(high - low, 16), 0, 255).astype(np.uint8)
        return cv2.LUT(pictures.reshape(len(pictures), -1), table).reshape(pictures.shape)

    def cut(self, moment: int, side: int, later: bool = False) -> np.ndarray:
        footage = self.footage
        x, y, width, height = self.boxes[moment]
        place = np.array([[width / side, 0, x - (width - width / side) / 2],
                          [0, height / side, y - (height - height / side) / 2]])  # fmt: skip
        if later:
            place = footage.cameras[moment] @ np.vstack([place, [0, 0, 1]])
        halvings = max(int(np.log2(np.sqrt(width * height) / side) + 0.3), 0)
        frame = footage.level(halvings)[(footage.moments.soon if later else footage.moments.now)[moment]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(frame, place / 2**halvings, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def view_of(footage: Footage, name: str) -> View:
    if name not in footage.views:
        footage.views[name] = View(footage, VIEWS[name](footage))
    return footage.views[name]


def smoothed(values: np.ndarray, weights: np.ndarray, spread: float) -> np.ndarray:
    """A weighted running mean along the first axis, which also bridges moments that have no weight."""
    steps = np.arange(len(values))
    mix = (np.exp(-0.5 * ((steps[:, None] - steps) / spread) ** 2) + 1e-4) * (weights + 1e-12)
    return mix @ values / mix.sum(1, keepdims=True)


def soft_bins(places: np.ndarray, count: int) -> np.ndarray:
    """`[count, len(places)]`: how each place between 0 and 1 is shared between its two nearest bins."""
    places = np.clip(places * count - 0.5, 0, count - 1)
    return np.maximum(1 - np.abs(np.arange(count)[:, None] - places), 0).astype(np.float32)


def stages(shares: np.ndarray, count: int) -> np.ndarray:
    """`[count, moments]`: the weights that average each stage of a clip, given the share that each moment has of it."""
    weights = soft_bins(np.cumsum(shares) - shares / 2, count) * shares
    return (weights / (weights.sum(1, keepdims=True) + 1e-3)).astype(np.float32)


def signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _whole(footage: Footage) -> np.ndarray:
    height, width = footage.grey.shape[1:]
    return np.tile([(width - 1) / 2, (height - 1) / 2, width, height], (len(footage.moments.now), 1))


def spreads_of(footage: Footage, mass: np.ndarray) -> np.ndarray:
    """The mean x and y of each coarse plane, and the deviations about them, in full-size pixels."""
    means, deviations = [], []
    for profile in (mass.sum(1) + 1e-9, mass.sum(2) + 1e-9):
        share, places = profile / profile.sum(1, keepdims=True), np.arange(profile.shape[1], dtype=float)
        means.append(share @ places)
        deviations.append(np.sqrt(np.maximum(share @ places**2 - means[-1] ** 2, 0)))
    return np.stack(means + deviations, 1) * 2**footage.coarse_halvings


def sized(footage: Footage, sizes: np.ndarray) -> np.ndarray:
    shape = footage.grey.shape[1:]
    return np.clip(sizes, max(0.1 * min(shape), 8), max(*shape, 8))


def _motion(footage: Footage) -> np.ndarray:
    """One box round everything that moves."""
    box = spreads_of(footage, footage.change.sum(0, keepdims=True))[0]
    box[2:] = sized(footage, 4.5 * box[2:])
    return np.tile(box, (len(footage.change), 1))


def _mover(footage: Footage) -> np.ndarray:
    """A square of one size that follows the motion."""
    energy = footage.change.sum((1, 2))
    spreads = spreads_of(footage, footage.change)
    side = sized(footage, 5 * np.average(spreads[:, 2:].max(1), weights=energy + 1e-9))
    return np.hstack([smoothed(spreads[:, :2], energy, 1.5), np.full((len(energy), 2), side)])


def _figure(footage: Footage) -> np.ndarray:
    """A square fitted in each moment to what stands out from a plain ground, whether or not it moves."""
    planes = np.stack([cv2.blur(frame, (3, 3)) for frame in footage.coarse[footage.moments.now]]).astype(np.float32)
    contrast = np.abs(planes - np.median(planes[:, ::3, ::3], (1, 2), keepdims=True))
    mass = np.maximum(contrast - 0.35 * contrast.max((1, 2), keepdims=True), 0)
    spreads = smoothed(spreads_of(footage, mass), contrast.max((1, 2)), 0.6)
    side = sized(footage, 4.5 * spreads[:, 2:].max(1, keepdims=True))
    return np.hstack([spreads[:, :2], side, side])


VIEWS: dict[str, Callable[[Footage], np.ndarray]] = {
    "whole": _whole,
    "motion": _motion,
    "mover": _mover,
    "figure": _figure,
    "speck": speck_boxes,
}
