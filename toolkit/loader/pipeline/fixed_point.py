"""torchvision's antialiased resizing of bytes, to the last bit.

Pillow rounds some pixels the other way, which can move a transformer's probabilities by more than 0.001.
"""

from functools import lru_cache

import numpy as np

from toolkit.loader.pipeline.view import Window

_MOST_BITS, _LARGEST_WEIGHT = 22, 2**15


def resize_fixed_point(frame: np.ndarray, size: tuple[int, int], window: Window, cubic: bool) -> np.ndarray:
    """A window of `frame` scaled to `size`: first across, and then down."""
    rows, columns = window.slices
    across = _scale_rows(np.ascontiguousarray(frame.swapaxes(0, 1)), size[0], columns, cubic)
    return _scale_rows(np.ascontiguousarray(across.swapaxes(0, 1)), size[1], rows, cubic)


def _scale_rows(pixels: np.ndarray, count: int, wanted: slice, cubic: bool) -> np.ndarray:
    sources, weights, bits = _taps(len(pixels), count, cubic)
    total = np.full((wanted.stop - wanted.start, *pixels.shape[1:]), 1 << (bits - 1), np.int32)
    for source, weight in zip(sources[wanted].T, weights[wanted].T, strict=True):
        total += pixels[source] * weight[:, None, None]
    return np.asarray((total >> bits).clip(0, 255), np.uint8)


@lru_cache(maxsize=64)
def _taps(old: int, new: int, cubic: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """For each new row, its old rows and their whole-number weights; and the bits of those that are a fraction."""
    widening = max(old / new, 1)
    centres, reach = old / new * (np.arange(new)[:, None] + 0.5), widening * (2 if cubic else 1)
    sources = np.floor(centres - reach + 0.5).astype(int) + np.arange(int(2 * reach) + 1)
    x = np.abs((sources + 0.5 - centres) / widening)
    shape = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4)) if cubic else 1 - x
    weights = shape * ((x < reach / widening) & (sources >= 0) & (sources < old))
    weights /= weights.sum(axis=1, keepdims=True)
    bits = max(bits for bits in range(_MOST_BITS + 1) if int(weights.max() * 2**bits + 0.5) < _LARGEST_WEIGHT)
    return sources.clip(0, old - 1), (weights * 2**bits + np.copysign(0.5, weights)).astype(np.int32), bits
