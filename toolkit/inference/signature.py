"""A few numbers that say what kind of footage this is, whatever the model and the size of the picture."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from toolkit.loader.media.source import FrameSource

FRAMES = 6
_MOST_SECONDS = 4.0
_SCALES = 4
_HEADROOM = 4  # A decoder's own scaling leaves no trace in a thumbnail that is this many times smaller.

T = TypeVar("T")


class Signature(NamedTuple):
    appearance: np.ndarray
    """Tones, colour, edges and their layout. Most are logarithms, so that a difference is a ratio."""
    motion: int
    """The most that any pixel of the thumbnails changes, of 255 levels."""


def signature_of(thumbnails: Sequence[np.ndarray]) -> Signature:
    """Stored models hold these numbers, so changing them needs a new version of the calibration."""
    stack = np.stack(evenly(thumbnails))
    red, green, blue = np.moveaxis(stack, 3, 0).astype(np.float32, order="C")
    grey = (red + green + blue) / 3
    by_frame = np.concatenate([_tones(grey), _colour(red - green, blue - green), _edges(grey), _layout(grey)])
    return Signature(np.median(by_frame, axis=1), int(np.ptp(stack, axis=0).max()))  # A cut or a flash changes little.


# These take [frames, side, side], and give [numbers, frames].


def _tones(grey: np.ndarray) -> np.ndarray:
    """Their levels, their range, and how narrow a range holds a half or a quarter of the picture."""
    tones = _quantiles(grey, 0.02, *np.arange(1, 8) / 8, 0.98)
    narrowest = [(tones[eighths:] - tones[:-eighths]).min(axis=0) for eighths in (2, 4)]
    return np.concatenate([tones[::2] / 64, np.log(np.add([tones[8] - tones[0], tones[6] - tones[2], *narrowest], 2))])


def _colour(warm: np.ndarray, cool: np.ndarray) -> np.ndarray:
    strength = (np.abs(warm) + np.abs(cool)).mean(axis=(1, 2))
    return np.asarray(np.log1p([strength, np.hypot(warm.std(axis=(1, 2)), cool.std(axis=(1, 2)))]))


def _edges(grey: np.ndarray) -> np.ndarray:
    """How strong the faint, the usual and the strongest edges are, across and down, from fine to coarse."""
    strengths = []
    for _ in range(_SCALES):
        strengths += [_quantiles(np.abs(np.diff(grey, axis=axis)), 0.25, 0.6, 0.99) for axis in (2, 1)]
        rows = grey[:, :-1:2] + grey[:, 1::2]
        grey = (rows[..., :-1:2] + rows[..., 1::2]) / 4
    return np.asarray(np.log1p(np.concatenate(strengths)))


def _layout(grey: np.ndarray) -> np.ndarray:
    """Whether the detail lies above or below, in the middle or at the sides, and how unevenly."""
    detail = np.abs(np.diff(grey, axis=2))[:, 1:] + np.abs(np.diff(grey, axis=1))[..., 1:]
    cells = np.log(np.stack([cv2.resize(each, (3, 3), interpolation=cv2.INTER_AREA) for each in detail], axis=2) + 0.5)
    rows, overall = cells.mean(axis=1), cells.mean(axis=(0, 1))
    return np.array([rows[0] - rows[2], rows[1] - overall, cells[:, 1].mean(axis=0) - overall, cells.std(axis=(0, 1))])


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    ranked = np.sort(values.reshape(len(values), -1)).T
    return ranked[(np.array(shares) * (len(ranked) - 1)).astype(int)]


def evenly(items: Sequence[T], count: int = FRAMES) -> list[T]:
    count = min(count, len(items))
    return [items[int((place + 0.5) * len(items) / count)] for place in range(count)]


def thumbnail(pixels: np.ndarray, side: int) -> np.ndarray:
    while min(pixels.shape[:2]) >= 2 * _HEADROOM * side:  # Exact halving is several times faster than other ratios.
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrinks = min(pixels.shape[:2]) >= side
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def read_signature(source: FrameSource, side: int, still: bool) -> Signature:
    """From the middle seconds, or the middle frame if the model takes a `still`."""
    spare = int(max(len(source) - max(_MOST_SECONDS * source.fps, FRAMES), 0) / 2)
    numbers = evenly(range(spare, len(source) - spare), 1 if still else FRAMES)
    frames = source.read(numbers, max(min(source.size) / (_HEADROOM * side), 1.0))
    return signature_of([thumbnail(frame, side) for frame in frames])


def tapped(source: FrameSource, side: int) -> tuple[FrameSource, dict[int, np.ndarray]]:
    """The same source, and thumbnails of some frames that are read from it, so that none is decoded twice.

    It is a copy and not a wrapper, since ops treat each kind of source in its own way.
    """
    thumbnails: dict[int, np.ndarray] = {}

    def read(indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        frames = source.read(numbers := list(indices), shrink)
        by_number = dict(zip(numbers, frames, strict=True))
        thumbnails.update({number: thumbnail(by_number[number], side) for number in evenly(sorted(by_number))})
        return frames

    twin = copy(source)
    twin.read = read  # type: ignore[method-assign]
    return twin, thumbnails
