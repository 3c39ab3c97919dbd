"""Histograms of the directions of edges and of motion, on a grid over one view of a clip."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.fitting.descriptors.views import SUBJECTS, View, ViewName, signed_root, soft_bins, stages, view_of
from toolkit.registry import DESCRIPTORS

_FIELDS, _CELLS, _BINS, _ANGLES = 5, 6, 8, 256
_STEADY_STAGES, _STEADY_CELLS = 8, 4
_WARPED_STAGES, _WARPED_CELLS = 4, 4
_OFFSETS = np.arange(_ANGLES)[:, None] * _BINS / _ANGLES - np.arange(_BINS)
_VOTES = np.maximum(1 - np.abs((_OFFSETS + _BINS / 2) % _BINS - _BINS / 2), 0).astype(np.float32)
# A mirror turns each direction left for right. It also negates the horizontal flow, whose edges are the fourth field.
_MIRRORED_BINS = np.array([(turn - np.arange(_BINS)) % _BINS for turn in (4, 4, 4, 0, 4)])
_MIRRORED = (_MIRRORED_BINS + _BINS * np.arange(_FIELDS)[:, None]).ravel()
_PAIRS = np.triu_indices(_FIELDS * _BINS)


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Histograms(Descriptor):
    """A channel that ends in `either_way` is the same for a clip and its mirror image."""

    view: ViewName = "whole"
    kind: ClassVar[str] = "histograms"

    @property
    def looks_at(self) -> str:
        return f"the outlines and motion of {SUBJECTS[self.view]}"

    @property
    def channels(self) -> dict[str, int]:
        field, cell = 2 * _CELLS**2 * _BINS, _FIELDS * _BINS
        return {
            "shape": field,
            "shape_either_way": field // 2,
            "motion": (_FIELDS - 1) * field,
            "motion_either_way": (_FIELDS - 1) * field // 2,
            "order": _WARPED_STAGES * _WARPED_CELLS**2 * cell,
            "order_either_way": _STEADY_STAGES * _STEADY_CELLS**2 * cell // 2,
            "pairs_either_way": len(_PAIRS[0]),
        }

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        cells, clock = _cells(view_of(footage, self.view)), footage.clock
        mean = np.tensordot(clock, cells, 1)
        changes = cells - mean  # What is left has no person and no room in it.
        typical = np.stack([mean, np.sqrt(np.tensordot(clock, changes**2, 1))])
        folded = _folded(typical)
        steady = 0.4 * clock + 0.6 / len(clock)
        channels = {
            "shape": typical[..., :_BINS],
            "shape_either_way": folded[..., :_BINS],
            "motion": typical[..., _BINS:],
            "motion_either_way": folded[..., _BINS:],
            "order": _course(changes, stages(clock, _WARPED_STAGES), _WARPED_CELLS),
            "order_either_way": _folded(_course(changes, stages(steady, _STEADY_STAGES), _STEADY_CELLS)),
            "pairs_either_way": _pairs(changes, clock),
        }
        return {name: values.astype(np.float32).ravel() for name, values in channels.items()}


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Outlines(Descriptor):
    """What `Histograms` can tell of one picture."""

    kind: ClassVar[str] = "histograms"
    looks_at = "the outlines in the picture"

    @property
    def channels(self) -> dict[str, int]:
        return {"shape": _CELLS**2 * _BINS, "shape_either_way": _CELLS**2 * _BINS // 2}

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        edges = _edges(view_of(footage, "whole").now.astype(np.float32)).mean(axis=0, keepdims=True)
        shape = np.sqrt(edges / (edges.sum() + 1e-3))
        return {"shape": shape, "shape_either_way": _folded(shape)}


def _cells(view: View) -> np.ndarray:
    """`[moments, cells, cells, fields * bins]`. Each moment counts about the same, unless it is nearly idle."""
    now, soon = (view.stretched(pictures).astype(np.float32) for pictures in (view.now, view.soon))
    across, down = view.flow[..., 0], view.flow[..., 1]
    fields = [_edges(now), _edges(soon - now), directions(across, down), _edges(across), _edges(down)]
    totals = [field.sum((1, 2, 3), keepdims=True) for field in fields]
    shares = [field / (total + 0.2 * total.mean() + 1e-3) for field, total in zip(fields, totals, strict=True)]
    return np.sqrt(np.concatenate(shares, -1))


def _edges(planes: np.ndarray) -> np.ndarray:
    down, across = np.gradient(planes, axis=(1, 2))
    return directions(across, down)


def directions(across: np.ndarray, down: np.ndarray, cells: int = _CELLS) -> np.ndarray:
    count, side, _ = across.shape
    length, angle = cv2.cartToPolar(*(np.ascontiguousarray(part).reshape(-1, side) for part in (across, down)))
    votes = _VOTES.take((angle * (_ANGLES / 2 / np.pi) + 0.5).astype(np.int32) & (_ANGLES - 1), axis=0)
    votes *= length[..., None]
    return _pooled(votes.reshape(count, side, side, _BINS), cells)


def _pooled(grids: np.ndarray, cells: int) -> np.ndarray:
    count, side = grids.shape[:2]
    shares = _cell_shares(side, cells)
    return shares @ (shares @ grids.reshape(count, side, -1)).reshape(count, cells, side, -1)


@cache
def _cell_shares(side: int, cells: int) -> np.ndarray:
    return soft_bins((np.arange(side) + 0.5) / side, cells)


def _folded(grids: np.ndarray) -> np.ndarray:
    """The left half of the sum with the mirror image. The right half would repeat it."""
    return (grids + grids[:, :, ::-1][..., _MIRRORED[: grids.shape[-1]]])[:, :, : grids.shape[2] // 2]


def _course(changes: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    course = _pooled(np.tensordot(weights, changes, 1), cells).reshape(-1, _FIELDS, _BINS)
    course /= np.sqrt(np.square(course).sum((0, 2), keepdims=True)) + 1e-3
    return course.reshape(len(weights), cells, cells, -1)


def _pairs(changes: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Which directions come and go together, wherever and whenever they do."""
    rows = (changes * np.sqrt(clock)[:, None, None, None]).reshape(-1, _FIELDS, _BINS)
    rows = (rows - 0.8 * rows.mean(2, keepdims=True)).reshape(len(rows), -1)
    products = signed_root(rows.T @ rows)
    products = (products + products[np.ix_(_MIRRORED, _MIRRORED)])[_PAIRS]
    return products / (np.linalg.norm(products) + 1e-3)
