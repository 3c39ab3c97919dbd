"""Descriptors of one moment of a recording, which is two frames an instant apart. They are cheap, as there are many."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.histograms import directions
from toolkit.fitting.descriptors.track import outline
from toolkit.fitting.descriptors.views import SUBJECTS, View, ViewName, signed_root, view_of
from toolkit.registry import DESCRIPTORS

_CELLS, _BINS, _TONES = 4, 8, 8
_MEASURES = 19
_IDLE_FLOW = 0.005  # Of the view's side. Slower flow is mostly noise.


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Instant(Descriptor):
    """The directions of a view's edges and flow, a thumbnail, and a few measures of its subject."""

    view: ViewName = "whole"
    kind: ClassVar[str] = "instant"

    @property
    def looks_at(self) -> str:
        return f"the outlines and motion of {SUBJECTS[self.view]}"

    @property
    def channels(self) -> dict[str, int]:
        field = _CELLS**2 * _BINS
        return {"shape": field, "change": field, "flow": field, "tones": _TONES**2, "measures": _MEASURES}

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        view = view_of(footage, self.view)
        now, soon = view.stretched(np.concatenate([view.now, view.soon])).astype(np.float32)
        flow, change = view.flow[0], soon - now
        across = np.stack([_slope(now, 1, 0), _slope(change, 1, 0), flow[..., 0]])
        down = np.stack([_slope(now, 0, 1), _slope(change, 0, 1), flow[..., 1]])
        fields = directions(across, down, _CELLS)
        totals = fields.sum((1, 2, 3))
        floors = view.side**2 * np.array([0.5, 0.5, _IDLE_FLOW * view.side])
        shape, changes, flows = np.sqrt(fields / (totals + floors)[:, None, None, None])
        tones = cv2.resize(now - now.mean(), (_TONES, _TONES), interpolation=cv2.INTER_AREA) / (now.std() + 8)
        measures = np.concatenate([np.log(totals / floors + 1), _of_subject(view)])
        return {"shape": shape, "change": changes, "flow": flows, "tones": tones, "measures": measures}


def _slope(plane: np.ndarray, across: int, down: int) -> np.ndarray:
    return cv2.Sobel(plane, -1, across, down, ksize=1, scale=0.5)


def _of_subject(view: View) -> np.ndarray:
    """Where it is, how large, its outline, and where it is heading."""
    picture = view.now[0].astype(np.float32)
    contrast = np.abs(picture - np.sort(picture[::2, ::2], axis=None)[picture[::2, ::2].size // 2])
    weights = np.square(contrast).ravel()
    heading = weights @ view.flow[0].reshape(-1, 2) / (weights.sum() + 1) / view.side
    box = view.boxes[0] / max(view.footage.grey.shape[1:])
    speed = np.sqrt(np.hypot(*heading))
    return np.concatenate([box[:3], outline(contrast), signed_root(heading), [speed]])
