"""How fast and how erratically things move, with no regard to where, when or which way."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.views import SUBJECTS, ViewName, view_of
from toolkit.registry import DESCRIPTORS

_MEASURES, _LEVELS = 7, 12
_PERCENTILES = 20, 50, 90


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Agitation(Descriptor):
    view: ViewName = "whole"
    kind: ClassVar[str] = "agitation"

    @property
    def looks_at(self) -> str:
        return f"the speed and jerkiness of {SUBJECTS[self.view]}"

    @property
    def channels(self) -> dict[str, int]:
        return {"speeds": _MEASURES * (_LEVELS + len(_PERCENTILES))}

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        view = view_of(footage, self.view)
        flow = view.flow / np.float32(footage.moments.gap * view.side)  # In views a second.
        change = np.abs(view.soon.astype(np.float32) - view.now)
        weights = np.sqrt(np.maximum(change - 3, 0))
        speed = _length(flow)
        jerk = _length(flow - np.roll(flow, min(2, len(flow) - 1), 0))
        strain = np.hypot(*np.gradient(flow, axis=(1, 2))).sum(axis=-1)
        discord = _length(flow - np.stack([cv2.blur(plane, (9, 9)) for plane in flow]))
        relative = 0.2 / (speed + 0.02)
        measures = speed, jerk, 4 * strain, change / 100, jerk * relative, 4 * strain * relative, discord * relative
        return {"speeds": np.concatenate([_summary(measure, weights) for measure in measures]).astype(np.float32)}


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def _summary(measure: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The measure's distribution over the pixels that change, and its total in calm, usual and busy moments."""
    levels = np.clip(1.5 * (np.log2(measure + 1e-4) + 6), 0, _LEVELS - 1).astype(np.intp)
    counts = np.bincount(levels.ravel(), weights.ravel(), _LEVELS)
    totals = np.percentile((measure * weights).mean((1, 2)), _PERCENTILES)
    return np.concatenate([np.cumsum(counts) / (counts.sum() + 1e-6), np.log(totals + 1e-3) / 6])
