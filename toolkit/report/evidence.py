"""Where and when a model's evidence lies, found by hiding parts of the input. It needs nothing but the model's answers.

A hard-edged patch or a jump in time would be evidence in itself. So a place fades into a smooth, still continuation
of its surroundings, and a stretch of time fades into the clip's usual picture, which is the median of its frames.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.errors import DataError
from toolkit.loader.media.record import Record
from toolkit.loader.media.source import FrameSource
from toolkit.loader.pipeline.samplers import spread

_VIDEO_PLACES, _IMAGE_PLACES, _STRETCHES = 24, 48, 8
_MEDIAN_FRAMES = 15
_WORKING_PIXELS = 640 * 480
_MOST_BYTES_KEPT, _MOST_BYTES_DECODED = 256 * 2**20, 64 * 2**20
_MASK_SIDE = 48
_NOTABLE = 0.3  # A loss counts beside a greater one from this share of it.
_SLIGHT = 0.1  # A smaller loss of log-odds, or share of a place's loss, is not stretched to full strength.


@dataclass(frozen=True)
class Evidence:
    """`heat` is `[stretches, rows, columns]`, from 0 to 1. `lowest` is the least that the answer's `score` fell to."""

    answer: int
    score: float
    lowest: float
    heat: np.ndarray

    def at(self, share: float) -> np.ndarray:
        """The heat at that share of the clip's frames, blended between the stretches on either side."""
        place = np.clip(share * len(self.heat) - 0.5, 0, len(self.heat) - 1)
        weights = np.maximum(1 - np.abs(np.arange(len(self.heat)) - place), 0)
        return np.tensordot(weights, self.heat, 1).astype(np.float32)


def find_evidence(probabilities: Callable[[FrameSource], np.ndarray], source: FrameSource) -> Evidence:
    """It asks for about 50 predictions at most, however long or large the source is."""
    if isinstance(source, Record):
        raise DataError(f"{source.path}: --explain hides parts of pictures, and this is {source.kind}. Drop the flag.")
    scores, frames = probabilities(source), _Frames(source)
    answer, seen = int(scores.argmax()), []

    def log_odds(shown: FrameSource) -> float:
        seen.append(found := np.asarray(probabilities(shown), np.float64))
        odds = np.maximum([found[answer], np.delete(found, answer).sum()], np.finfo(float).tiny)
        return float(np.log(odds[0]) - np.log(odds[1]))

    whole, stretches = log_odds(frames), min(len(source), _STRETCHES)
    usual = np.median(frames.read(np.unique(spread(len(source), _MEDIAN_FRAMES)).tolist()), axis=0).astype(np.uint8)
    rows, columns = _grid(source.size, _VIDEO_PLACES if stretches > 1 else _IMAGE_PLACES)
    where = np.zeros((rows, columns))
    for row, column in np.ndindex(rows, columns):
        mask = np.outer(_window(_MASK_SIDE, rows, row), _window(_MASK_SIDE, columns, column))
        where[row, column] = max(whole - log_odds(_Faded(frames, _surroundings(usual, mask), mask)), 0)

    heat = np.zeros((stretches, rows, columns))
    for part in _parts(where) if stretches > 1 else ():
        peak = max((where * part).max(), _SLIGHT)
        mask = part * np.minimum(where / (_NOTABLE * peak), 1)
        fades = (_Faded(frames, usual, mask, _window(len(source), stretches, at)) for at in range(stretches))
        heat += _timing(np.array([whole - log_odds(faded) for faded in fades]), peak)[:, None, None] * where * part
    heat = (heat if stretches > 1 else where[None]) / max(where.max(), _SLIGHT)
    return Evidence(answer, float(scores[answer]), min(float(found[answer]) for found in seen), heat)


def scaled_frames(source: FrameSource, numbers: Sequence[int], size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Only a few are held at their full size at once."""
    step = max(_MOST_BYTES_DECODED // (3 * source.size[0] * source.size[1]), 1)
    method = cv2.INTER_AREA if size[0] < source.size[0] else cv2.INTER_LINEAR
    for start in range(0, len(numbers), step):
        yield from (
            cv2.resize(frame, size, interpolation=method) for frame in source.read(numbers[start : start + step])
        )


class _Frames(FrameSource):
    """A source whose frames are decoded once, as far as memory allows, and are scaled down if they are large."""

    def __init__(self, source: FrameSource) -> None:
        self.path, self.size, self.fps, self._source = source.path, source.size, source.fps, source
        factor = min((_WORKING_PIXELS / (self.size[0] * self.size[1])) ** 0.5, 1)
        self._working_size = max(round(self.size[0] * factor), 1), max(round(self.size[1] * factor), 1)
        self._kept: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._source)

    @property
    def times(self) -> np.ndarray:
        return self._source.times

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = list(indices)
        missing = sorted(set(numbers) - self._kept.keys())
        decoded = dict(zip(missing, scaled_frames(self._source, missing, self._working_size), strict=True))
        room = _MOST_BYTES_KEPT // (3 * self._working_size[0] * self._working_size[1]) - len(self._kept)
        self._kept.update(list(decoded.items())[:room])
        return [decoded[number] if number in decoded else self._kept[number] for number in numbers]


class _Faded(FrameSource):
    """`frames`, faded into the picture `cover` by `mask` in space, and by each frame's `strength` in time."""

    def __init__(
        self, frames: _Frames, cover: np.ndarray, mask: np.ndarray, strength: np.ndarray | None = None
    ) -> None:
        self.path, self.size, self.fps = frames.path, frames.size, frames.fps
        self._frames, self._cover, self._strength = frames, cover, strength
        self._mask = cv2.resize(mask.astype(np.float32), cover.shape[1::-1])

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def times(self) -> np.ndarray:
        return self._frames.times

    def read(self, indices: Iterable[int], shrink: float = 1.0) -> Sequence[np.ndarray]:
        numbers = list(indices)
        return [self._faded(number, frame) for number, frame in zip(numbers, self._frames.read(numbers), strict=True)]

    def _faded(self, number: int, frame: np.ndarray) -> np.ndarray:
        weight = self._mask * (1.0 if self._strength is None else float(self._strength[number]))
        return cv2.blendLinear(self._cover, frame, weight, 1 - weight) if weight.any() else frame


def _grid(size: tuple[int, int], places: int) -> tuple[int, int]:
    """Rows and columns of cells that are about square."""
    rows = int(np.clip(round((places * size[1] / size[0]) ** 0.5), 1, places))
    columns = round(places / rows)
    return min(rows, _MASK_SIDE // 4), min(columns, _MASK_SIDE // 4)


def _window(length: int, cells: int, cell: int) -> np.ndarray:
    """Over `length` points: 1 in one of `cells` equal cells, and easing to 0 within the cells beside it."""
    distance = np.abs((np.arange(length) + 0.5) * cells / length - cell - 0.5)
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * np.clip((distance - 0.5) / 0.6, 0, 1)))


def _surroundings(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A blur to which the masked place adds nothing, so that not even its colour is left."""
    small, outside = cv2.resize(picture, mask.shape, interpolation=cv2.INTER_AREA), (1 - mask) ** 4
    weighted, weights = (
        cv2.GaussianBlur(each, (0, 0), _MASK_SIDE / 10) for each in (small * outside[..., None], outside)
    )
    return np.asarray(cv2.resize(weighted / weights[..., None], picture.shape[1::-1]).round(), np.uint8)


def _timing(losses: np.ndarray, peak: float) -> np.ndarray:
    """From 0 to 1 for each stretch, of a place that loses `peak` when it is hidden throughout."""
    if losses.max() < _NOTABLE * -losses.min():
        # Evidence that lasts most of the clip is in the usual picture, so it shows only as a gain at the other times.
        losses = losses - losses.min()
    losses = np.maximum(losses, 0)
    losses += max(_SLIGHT * peak - losses.max(), 0)  # Where no stretch matters, the evidence was there throughout.
    return np.asarray(losses / losses.max())


def _parts(where: np.ndarray) -> list[np.ndarray]:
    """Masks that share out the picture between its two strongest places, which may matter at different times."""
    cells = np.indices(where.shape)

    def distances(losses: np.ndarray) -> np.ndarray:
        row, column = np.unravel_index(losses.argmax(), losses.shape)
        return np.asarray(np.hypot(cells[0] - row, cells[1] - column))

    first = distances(where)
    elsewhere = np.where(first >= 2, where, 0)
    if elsewhere.max() <= _NOTABLE * where.max():
        return [np.ones(where.shape)]
    nearer = np.clip(0.5 + (distances(elsewhere) - first) / 2, 0, 1)
    return [nearer, 1 - nearer]
