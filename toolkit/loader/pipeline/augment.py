"""RandAugment (Cubuk et al., 2020) and random erasing (Zhong et al., 2020), alike for all frames of a clip."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, NonNegativeFloat, PositiveFloat

from toolkit.errors import suggest
from toolkit.loader.pipeline.colour import LEVELS, add_contrast, as_bytes, brighten, mapped, saturate, tall
from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.geometry import random_patch
from toolkit.loader.pipeline.op import PixelOp, Probability, Share, require_ascending
from toolkit.registry import PIPELINES

_FULL_MAGNITUDE = 10
_GREY = (128, 128, 128)
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13


def _with_pillow(frames: np.ndarray, change: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    return np.array(change(Image.fromarray(tall(frames)))).reshape(frames.shape)


def _sharpen(frames: np.ndarray, factor: float) -> np.ndarray:
    kernel = (1 - factor) * _SMOOTHING
    kernel[1, 1] += factor
    return np.stack([cv2.filter2D(frame, -1, kernel) for frame in frames])


def _warp(frames: np.ndarray, linear: list[list[float]], shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Apply `linear` about the centre, then `shift`, which is a share of the width and height."""
    size = np.array([frames.shape[2], frames.shape[1]])
    centre = (size - 1) / 2
    matrix = np.column_stack([linear, centre - np.array(linear) @ centre + size * shift])
    return np.stack([cv2.warpAffine(frame, matrix, size.tolist(), borderValue=_GREY) for frame in frames])


def _rotate(frames: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return _warp(frames, [[cos, sin], [-sin, cos]])


# Each takes a level from -1 to 1, and grows stronger with its size. The ranges are timm's "increasing" ones.
_CHANGES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "AutoContrast": lambda frames, _: _with_pillow(frames, ImageOps.autocontrast),
    "Equalize": lambda frames, _: _with_pillow(frames, ImageOps.equalize),
    "Invert": lambda frames, _: 255 - frames,
    "Posterize": lambda frames, level: frames & np.uint8(0xFF << min(4 + int(4 * abs(level)), 7) & 0xFF),
    "Solarize": lambda frames, level: mapped(frames, np.where(256 * (1 - abs(level)) > LEVELS, LEVELS, 255 - LEVELS)),
    "SolarizeAdd": lambda frames, level: mapped(frames, LEVELS + (LEVELS < 128) * 110 * abs(level)),
    "Color": lambda frames, level: saturate(frames, 1 + 0.9 * level),
    "Contrast": lambda frames, level: add_contrast(frames, 1 + 0.9 * level),
    "Brightness": lambda frames, level: brighten(frames, 1 + 0.9 * level),
    "Sharpness": lambda frames, level: _sharpen(frames, 1 + 0.9 * level),
    "Rotate": lambda frames, level: _rotate(frames, 30 * level),
    "ShearX": lambda frames, level: _warp(frames, [[1, 0.3 * level], [0, 1]]),
    "ShearY": lambda frames, level: _warp(frames, [[1, 0], [0.3 * level, 1]]),
    "TranslateX": lambda frames, level: _warp(frames, [[1, 0], [0, 1]], (0.45 * level, 0)),
    "TranslateY": lambda frames, level: _warp(frames, [[1, 0], [0, 1]], (0, 0.45 * level)),
}


@PIPELINES.register()
@dataclass
class RandAugment(PixelOp):
    """Draw `num_layers` changes, and make each with probability `layer_p`, at a `magnitude` out of 10."""

    num_layers: Annotated[int, Field(gt=0, le=100)] = 2
    magnitude: Annotated[float, Field(ge=0, le=_FULL_MAGNITUDE)] = 9
    magnitude_std: NonNegativeFloat = 0.5
    layer_p: Probability = 0.5
    changes: tuple[str, ...] | None = None
    p: Probability = 1.0

    def __post_init__(self) -> None:
        self._names = self.changes or tuple(_CHANGES)
        for name in self._names:
            if name not in _CHANGES:
                raise ValueError(f"changes has no '{name}'. {suggest(name, _CHANGES)}")

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        for _ in range(self.num_layers):
            if draft.rng.random() < self.layer_p:
                change = _CHANGES[self._names[draft.between(0, len(self._names) - 1)]]
                size = np.clip(draft.rng.normal(self.magnitude, self.magnitude_std) / _FULL_MAGNITUDE, 0, 1)
                frames = change(as_bytes(frames), float(size * draft.rng.choice((-1, 1))))
        return frames


@PIPELINES.register()
@dataclass
class RandomErasing(PixelOp):
    """Cover one random rectangle with noise, or with the mean colour."""

    p: Probability = 0.25
    area_range: tuple[Share, Share] = (0.02, 1 / 3)
    aspect_ratio_range: tuple[PositiveFloat, PositiveFloat] = (0.3, 3.3)
    fill: Literal["noise", "mean"] = "noise"

    def __post_init__(self) -> None:
        require_ascending("area_range", self.area_range)
        require_ascending("aspect_ratio_range", self.aspect_ratio_range)

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        window = random_patch(draft, self.area_range, self.aspect_ratio_range)
        if window is None:
            return frames
        rows, columns = window.slices
        if self.fill == "noise":
            frames[:, rows, columns] = draft.rng.integers(256, size=(window.height, window.width, 3), dtype=np.uint8)
        else:
            frames[:, rows, columns] = np.rint(cv2.mean(tall(frames))[:3])
        return frames
