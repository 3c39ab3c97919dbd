"""Local binary patterns and tones: what a picture's surface is like, with no network."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.footage import Footage
from toolkit.registry import DESCRIPTORS

_SCALES, _SMALLEST, _LARGEST = 3, 16, 192
_NEIGHBOURS = (0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_IS_ARC = (np.roll(_BITS, 1, 1) != _BITS).sum(1) <= 2
_PATTERN = np.where(_IS_ARC, np.cumsum(_IS_ARC), 0)  # Patterns that are not one arc are mostly noise, and share a bin.
_PATTERNS = int(_PATTERN.max()) + 1
_FRAMES = 4
_TONES, _HUES = 16, 4


@DESCRIPTORS.register()
@dataclass(frozen=True)
class Texture(Descriptor):
    """`tones` follow the lighting, which misleads where that changes. They are for when no network sees colour."""

    tones: bool = False
    kind: ClassVar[str] = "texture"

    @property
    def looks_at(self) -> str:
        return "texture, tones and colours" if self.tones else "the texture of the surface"

    def __str__(self) -> str:
        return "Texture(with tones)" if self.tones else "Texture"

    @property
    def channels(self) -> dict[str, int]:
        return {"patterns": 3 * _SCALES * _PATTERNS} | ({"tones": _TONES + _HUES**3} if self.tones else {})

    def describe(self, footage: Footage) -> dict[str, np.ndarray]:
        numbers = np.unique(footage.moments.now[footage.lively(_FRAMES)])
        side = int(np.clip(min(footage.grey.shape[1:]), _SMALLEST, _LARGEST))
        greys = [cv2.resize(footage.grey[number], (side, side), interpolation=cv2.INTER_AREA) for number in numbers]
        patterns = np.mean([_patterns(grey.astype(np.float32)) for grey in greys], 0)
        levels = footage.frames[numbers, ::3, ::3] // (256 // _HUES)
        colours = _shares(levels @ _HUES ** np.arange(3), _HUES**3)
        tones = np.concatenate([_shares(np.stack(greys) // (256 // _TONES), _TONES), colours])
        channels = {"patterns": patterns, "tones": tones}
        return {name: np.sqrt(channels[name]).astype(np.float32) for name in self.channels}


def _shares(codes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(codes.ravel(), minlength=count) / codes.size


def _patterns(plane: np.ndarray) -> np.ndarray:
    """At each scale: which neighbours are brighter, which are much brighter, and which much darker."""
    shares = []
    for _ in range(_SCALES):
        side = len(plane) - 2
        steps = np.stack([plane[y : y + side, x : x + side] for y, x in _NEIGHBOURS]) - plane[1:-1, 1:-1]
        much = 1.5 * np.abs(steps).mean() + 0.1
        for bits in (steps > 0, steps > much, steps < -much):
            codes = (bits.view(np.uint8) << np.arange(8, dtype=np.uint8)[:, None, None]).sum(0, dtype=np.uint8)
            shares.append(np.bincount(_PATTERN, _shares(codes, 256), _PATTERNS))
        plane = cv2.pyrDown(plane)
    return np.concatenate(shares)
