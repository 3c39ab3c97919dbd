"""The path, size and outline of a view's subject, as a few measures over time."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.views import SUBJECTS, View, ViewName, signed_root, stages, view_of
from toolkit.registry import DESCRIPTORS

_MEASURES, _STAGES = 13, 8
_PAIRS = np.triu_indices(_MEASURES, 1)


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Track(Descriptor):
    view: ViewName = "mover"
    kind: ClassVar[str] = "track"

    @property
    def looks_at(self) -> str:
        return f"the path, size and flutter of {SUBJECTS[self.view]}"

    @property
    def channels(self) -> dict[str, int]:
        return {"path": _STAGES * _MEASURES, "flutter": 5 * _MEASURES - 2, "turns": 2 * len(_PAIRS[0]) + _MEASURES}

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        measures = _measures(view_of(footage, self.view))
        centred, spread = measures - measures.mean(0), measures.std(0)
        steps = _steps(measures)
        swings = [spread, np.median(np.abs(steps), 0), np.median(np.abs(_steps(steps)), 0), np.abs(steps).mean(0)]
        scaled = centred / (spread + 0.03)
        # The area that two measures sweep out says which one leads, such as clockwise from anticlockwise.
        areas = scaled.T @ _steps(scaled)
        skew = (steps**3).mean(0) / (steps.std(0) + 0.01) ** 3
        together = scaled.T @ scaled / len(scaled)
        channels = {
            "path": signed_root(stages(footage.clock, _STAGES) @ centred),
            "flutter": np.concatenate([np.median(measures, 0)[2:], np.log(np.concatenate(swings) + 0.003)]),
            "turns": np.concatenate([signed_root((areas - areas.T)[_PAIRS]), together[_PAIRS], signed_root(skew)]),
        }
        return {name: values.astype(np.float32).ravel() for name, values in channels.items()}


def _steps(series: np.ndarray) -> np.ndarray:
    return np.diff(series, axis=0, prepend=series[:1])


def _measures(view: View) -> np.ndarray:
    pictures, boxes = view.now.astype(np.float32), view.boxes
    contrast = np.abs(pictures - np.median(pictures[:, ::2, ::2], (1, 2), keepdims=True))
    places = 2 * (boxes[:, :2] - boxes[:, :2].mean(0)) / boxes[:, 2:].mean()
    sizes = 2 * np.log(boxes[:, 2:3] / view.footage.grey.shape[1])
    return np.hstack([places, sizes, [outline(plane) for plane in contrast]])


def outline(contrast: np.ndarray) -> list[float]:
    """Brightness, area, width, height, their ratio, slant, and four kinds of lopsidedness."""
    peak = float(contrast.max())
    moments = cv2.moments(np.maximum(contrast - 0.3 * peak, 0) + np.float32(1e-6))
    mass = moments["m00"]
    width, height = (np.sqrt(moments[name] / mass + 0.3) for name in ("mu20", "mu02"))
    sizes = np.log([np.sqrt(peak + 2), np.sqrt(mass / (peak + 1) + 1), width, height, width / height])
    orders = (1, 1), (3, 0), (0, 3), (2, 1), (1, 2)
    return [*sizes, *(moments[f"mu{x}{y}"] / (mass * width**x * height**y) for x, y in orders)]
