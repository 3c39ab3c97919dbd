"""Brings deep, transparent and HDR pixels to 8-bit RGB, for images and videos alike."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from toolkit.loader.media.choices import say_once

PQ, HLG = 16, 18  # Transfer characteristics, as ITU-T H.273 numbers them.
_BT2020 = 9
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_WHITE_NITS, _HLG_PEAK_NITS, _PQ_PEAK_NITS = 203, 1000, 10000
_KNEE = 0.6  # Light up to this share of white is kept as it is.

_VALUES_MEASURED = 2**16
_LEAST_SHARE_OF_RANGE = 0.25
_LIGHT_INK = 224


class Spread(NamedTuple):
    """The extremes of one frame's values, and the bounds of all but a few of those that lie between."""

    least: float
    most: float
    low: float
    high: float
    floats: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        values, floats = _colour(values), values.dtype.kind == "f"
        values = values[np.isfinite(values)] if floats else values.ravel()
        least, most = (values.min(), values.max()) if values.size else (np.nan, np.nan)
        # Sensors mark a dead pixel or a missing reading with an extreme, such as 0, 65535 or -9999.
        inner = values[(values > least) & (values < most)]
        inner = inner[:: inner.size // _VALUES_MEASURED + 1].astype(np.float64)
        low, high = np.percentile(inner, (0.1, 99.9)) if inner.size else (np.nan, np.nan)
        return cls(float(least), float(most), float(low), float(high), floats)


class Levels(NamedTuple):
    """The values that are shown as black and as white."""

    black: float
    white: float

    @classmethod
    def of(cls, path: str, spreads: Iterable[Spread]) -> "Levels":
        """One scale for all frames of a clip: a usual range if they fill enough of it, and else their own."""
        columns = np.array(list(spreads)).T
        (least, low), (most, high) = np.fmin.reduce(columns[[0, 2]], 1), np.fmax.reduce(columns[[1, 3]], 1)
        black, white = least, most
        if (margin := (high - low) / 4) > 0:
            black, white = max(least, low - margin), min(most, high + margin)
        flat = not white > black
        for usual in (1, 255) if columns[4].any() else (255, 65535):
            if least >= 0 and most <= usual and (flat or white - black >= _LEAST_SHARE_OF_RANGE * usual):
                return cls(0, usual)
        if flat:
            return cls(0, 65535)
        say_once(
            path,
            "its values have more than 8 bits and fill no usual range. If absolute values tell the class, convert all "
            "files to 8 bits on one scale, since each image or clip is stretched from its own lowest to highest value",
            f" (here {black:g} to {white:g})",
        )
        return cls(float(black), float(white))

    def apply(self, values: np.ndarray) -> np.ndarray:
        exact = np.nan_to_num(values.astype(np.result_type(values, np.float32)), copy=False, nan=self.black)
        return np.rint((exact.clip(*self) - self.black) * (255 / (self.white - self.black))).astype(np.uint8)


def to_rgb(path: str, values: np.ndarray, levels: Levels | None = None) -> np.ndarray:
    """uint8 RGB from `[H, W, C]` of any type: grey or RGB, then perhaps alpha. Deep values go by `levels`."""
    colour = _colour(values)
    if values.dtype != np.uint8:
        colour = (levels or Levels.of(path, [Spread.of(values)])).apply(colour)
    if colour.shape[2] == 1:
        colour = cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
    if values.shape[2] in (1, 3):
        return colour
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return _on_backdrop(path, np.ascontiguousarray(colour), values[..., -1].astype(np.float32) / opaque)


def _colour(values: np.ndarray) -> np.ndarray:
    return values[..., : 3 if values.shape[2] > 2 else 1]


def _on_backdrop(path: str, colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    # Screen grabs and renderers often leave the channel at zero under a whole picture.
    if alpha.min() >= 1 or (not alpha.any() and (colour != colour[0, 0]).any()):
        return colour
    say_once(path, "it is partly transparent, and is shown on white (on black, if all that it shows is near white)")
    ink = colour[alpha > alpha.max() / 2]
    backdrop = np.full_like(colour, 0 if ink.size and ink.min() >= _LIGHT_INK else 255)
    return cv2.blendLinear(colour, backdrop, alpha, 1 - alpha)


def tone_mapped(path: str, signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """uint8 RGB from uint16 PQ or HLG. One fixed curve serves every frame, so that brightness never flickers."""
    say_once(path, "it is HDR, and is tone-mapped to ordinary brightness and colours")
    light = _light_table(transfer)[signal]
    if transfer == HLG:  # Its signal is the scene's light, which a display of 1,000 nits shows with a gamma of 1.2.
        light *= cv2.transform(light, _BT2020_LUMINANCE)[..., None] ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
    if primaries in (_BT2020, 2):  # 2 is "unspecified".
        light = cv2.transform(light, _BT2020_TO_BT709).clip(0)
    # All three channels fall by the brightest one's factor, which keeps the hue.
    excess = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(_KNEE) - _KNEE
    light *= ((_KNEE + excess / (1 + excess / (1 - _KNEE))) / (_KNEE + excess))[..., None]
    return cv2.convertScaleAbs(light ** np.float32(1 / 2.4), alpha=255)


@cache
def _light_table(transfer: int) -> np.ndarray:
    """The light of each 16-bit signal by ITU-R BT.2100: for PQ as a share of white, and for HLG of the peak."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (32 / 2523)
        light = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        light *= _PQ_PEAK_NITS / _WHITE_NITS
    return light.astype(np.float32)
