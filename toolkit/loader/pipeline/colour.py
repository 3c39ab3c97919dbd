"""Changes of colour. Each works on a clip as one tall picture, so that statistics too are shared by its frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from toolkit.loader.pipeline.draft import Draft
from toolkit.loader.pipeline.op import PixelOp, Probability
from toolkit.registry import PIPELINES

LEVELS = np.arange(256)
_LUMA = np.array([0.299, 0.587, 0.114])

HueTurn = Annotated[float, Field(ge=0, le=0.5)]


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else np.clip(np.rint(pixels), 0, 255).astype(np.uint8)


def tall(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(-1, *frames.shape[2:])


def mapped(frames: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Each grey level replaced by its entry in `table`."""
    return cv2.LUT(tall(frames), as_bytes(table)).reshape(frames.shape)


def brighten(frames: np.ndarray, factor: float) -> np.ndarray:
    return mapped(frames, LEVELS * factor)


def add_contrast(frames: np.ndarray, factor: float) -> np.ndarray:
    grey = _LUMA @ cv2.mean(tall(frames))[:3]
    return mapped(frames, grey + (LEVELS - grey) * factor)


def saturate(frames: np.ndarray, factor: float) -> np.ndarray:
    return cv2.transform(tall(frames), factor * np.eye(3) + (1 - factor) * _LUMA).reshape(frames.shape)


def turn_hue(frames: np.ndarray, turns: float) -> np.ndarray:
    # OpenCV's 8-bit hue has 180 steps. Its 256-step form does not survive the round trip.
    hsv = cv2.cvtColor(tall(frames), cv2.COLOR_RGB2HSV)
    table = np.stack([(LEVELS + round(turns * 180)) % 180, LEVELS, LEVELS], axis=1).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(hsv, table[:, None]), cv2.COLOR_HSV2RGB).reshape(frames.shape)


def _factor(draft: Draft, strength: float) -> float:
    return draft.rng.uniform(max(1 - strength, 0), 1 + strength)


@PIPELINES.register()
@dataclass
class ColorJitter(PixelOp):
    """Multiply brightness, contrast and saturation by 1 plus or minus up to their strength, and turn the hue."""

    brightness: NonNegativeFloat = 0
    contrast: NonNegativeFloat = 0
    saturation: NonNegativeFloat = 0
    hue: HueTurn = 0
    p: Probability = 1.0

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        strengths = (brighten, self.brightness), (add_contrast, self.contrast), (saturate, self.saturation)
        changes: list[tuple[Callable[[np.ndarray, float], np.ndarray], float]]
        changes = [(change, _factor(draft, strength)) for change, strength in strengths if strength]
        if self.hue:
            changes.append((turn_hue, draft.rng.uniform(-self.hue, self.hue)))
        for place in draft.rng.permutation(len(changes)):
            change, amount = changes[place]
            frames = change(as_bytes(frames), amount)
        return frames


@PIPELINES.register()
@dataclass
class RandomBrightness(PixelOp):
    p: Probability = 0.1
    brightness: NonNegativeFloat = 1

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        return brighten(as_bytes(frames), _factor(draft, self.brightness))


@PIPELINES.register()
@dataclass
class RandomSaturation(PixelOp):
    p: Probability = 0.1
    saturation: NonNegativeFloat = 2

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        return saturate(as_bytes(frames), _factor(draft, self.saturation))


@PIPELINES.register()
@dataclass
class RandomHue(PixelOp):
    p: Probability = 0.1
    hue: HueTurn = 0.5

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        return turn_hue(as_bytes(frames), draft.rng.uniform(-self.hue, self.hue))


@PIPELINES.register()
@dataclass
class RandomGamma(PixelOp):
    p: Probability = 0.1
    gamma: NonNegativeFloat = 0.2

    def edit(self, frames: np.ndarray, draft: Draft) -> np.ndarray:
        return mapped(as_bytes(frames), 255 * (LEVELS / 255) ** _factor(draft, self.gamma))
