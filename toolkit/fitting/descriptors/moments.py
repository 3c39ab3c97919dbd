"""Cuts a stream of frames into moments, each a footage of two frames, and follows what moves through them."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import numpy as np

from toolkit.fitting.descriptors.footage import Footage, Moments
from toolkit.fitting.descriptors.views import View, sized, spreads_of
from toolkit.loader.media.excerpt import SLACK
from toolkit.loader.media.stream import Frame

_MEMORY_SECONDS = 1.0  # Of lively motion. The box stays where it is while nothing moves.
_PEAK_SECONDS = 20.0


def moments_of(frames: Iterable[Frame], step: float) -> Iterator[tuple[int, Footage]]:
    """The number and the footage of each `step` seconds that have a frame. The views look only at the past."""
    follower, before = _Follower(step), None
    for number, own in groupby(frames, lambda frame: math.floor((frame.time + SLACK) / step)):
        first, *second = (frame.pixels for frame in islice(own, 2))
        # A slow camera gives a moment only one frame, and then motion shows against the moment before.
        pair = [first, *second] if second else [first if before is None else before, first]
        before = pair[1]
        footage = Footage(np.stack(pair), np.array([0, step]))
        footage.moments = Moments(np.array([0]), np.array([1]), step)
        footage.views["mover"] = View(footage, follower.box(footage))
        yield number, footage


class _Follower:
    """Keeps a map of where things have moved of late."""

    def __init__(self, step: float) -> None:
        self._fading, self._peak_kept = -math.expm1(-step / _MEMORY_SECONDS), math.exp(-step / _PEAK_SECONDS)
        self._heat, self._peak = np.zeros((), np.float32), 0.0

    def box(self, footage: Footage) -> np.ndarray:
        change = footage.change
        energy = float(change.sum())
        self._peak = max(self._peak * self._peak_kept, energy)
        liveliness = min(4 * energy / (self._peak + 1e-6), 1.0)
        self._heat = self._heat + self._fading * liveliness * (change - self._heat)
        x, y, *spread = spreads_of(footage, self._heat)[0]
        side = sized(footage, 5 * max(spread))
        return np.array([[x, y, side, side]])
