"""Small pictures of where a view grows brighter and darker. In depth video, that is motion along the line of sight."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.views import SUBJECTS, ViewName, signed_root, soft_bins, stages, view_of
from toolkit.registry import DESCRIPTORS

_CELLS, _STAGES, _CHANGE_STAGES = 12, 8, 4


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Maps(Descriptor):
    view: ViewName = "motion"
    kind: ClassVar[str] = "maps"

    @property
    def looks_at(self) -> str:
        return f"the changes of brightness in {SUBJECTS[self.view]}"

    @property
    def channels(self) -> dict[str, int]:
        return {"levels": _STAGES * _CELLS**2, "changes": 2 * _CHANGE_STAGES * _CELLS**2, "extremes": 4 * _CELLS**2}

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        view, clock = view_of(footage, self.view), footage.clock
        now, soon = _spread_out(np.stack([view.now, view.soon]))
        shares = soft_bins((np.arange(view.side) + 0.5) / view.side, _CELLS)
        shares /= shares.sum(1, keepdims=True)
        mean, steps = now.mean(0), soon - now
        levels = np.tensordot(stages(0.4 * clock + 0.6 / len(clock), _STAGES), now - mean, 1)
        changes = np.tensordot(stages(clock, _CHANGE_STAGES), np.maximum(np.stack([steps, -steps], 1), 0), 1)
        extremes = np.stack([mean, now.max(0) - mean, mean - now.min(0), np.abs(steps).mean(0)])
        channels = {"levels": levels, "changes": changes, "extremes": extremes}
        roots = {name: signed_root(shares @ planes @ shares.T).ravel() for name, planes in channels.items()}
        return {name: (root / (np.linalg.norm(root) + 1e-3)).astype(np.float32) for name, root in roots.items()}


def _spread_out(pictures: np.ndarray) -> np.ndarray:
    """Half-way to even tones, so that a hand before a chest shows although the backdrop is far behind both."""
    rows = pictures.reshape(-1, pictures.shape[-1])
    counts = np.sqrt(cv2.calcHist([rows], [0], None, [256], [0, 256]).ravel())
    table = (np.cumsum(counts) - counts / 2) / counts.sum()
    return cv2.LUT(rows, table.astype(np.float32)).reshape(pictures.shape)
