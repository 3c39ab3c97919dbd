"""How alike two samples are in one channel: from 1 for equal vectors down to 0."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from toolkit.fitting.descriptors.base import Descriptor

Rows = Mapping[Descriptor, np.ndarray]

MOST_LANDMARKS = 2000
_GAMMA = 0.5  # Two typical samples are exp(-gamma) alike.
_DEVIATION_FLOOR = 0.1  # Of the mean deviation. It keeps a number that hardly varies from being blown up.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel to some training samples, its `landmarks`, which are kept centred and scaled."""

    descriptor: Descriptor
    channel: str
    columns: slice
    centre: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray

    def likeness(self, rows: Rows) -> np.ndarray:
        """`[samples, landmarks]`."""
        return _gaussian(self._points(rows), self.landmarks)

    def extended(self, rows: Rows) -> "Kernel":
        """With these samples as further landmarks."""
        return replace(self, landmarks=np.concatenate([self.landmarks, self._points(rows)]))

    def among(self, chosen: np.ndarray) -> np.ndarray:
        """The likeness of the `chosen` landmarks to each other."""
        points = self.landmarks[chosen]
        return _gaussian(points, points)

    def _points(self, rows: Rows) -> np.ndarray:
        return np.asarray((rows[self.descriptor][:, self.columns] - self.centre) * self.scale)


def kernels_of(rows: Rows) -> Iterator[Kernel]:
    """One for each channel of each descriptor, with these samples as landmarks."""
    for descriptor, values in rows.items():
        start = 0
        for channel, length in descriptor.channels.items():
            columns = slice(start, start + length)
            centre = values[:, columns].mean(axis=0, dtype=np.float64).astype(np.float32)
            centred = values[:, columns] - centre
            scale = _scale(centred.std(axis=0), float(np.abs(centre).max()))
            yield Kernel(descriptor, channel, columns, centre, scale, centred * scale)
            start = columns.stop


def _scale(deviation: np.ndarray, magnitude: float) -> np.ndarray:
    if deviation.max() <= _ROUNDING * (magnitude + 1):  # The channel is the same for every sample.
        return np.zeros_like(deviation)
    scale = 1 / (deviation + _DEVIATION_FLOOR * deviation.mean())
    return np.asarray(scale * np.sqrt(_GAMMA / (2 * np.square(deviation * scale).sum())), np.float32)


def _gaussian(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    exponent = points @ others.T
    exponent *= 2
    exponent -= np.einsum("ij,ij->i", points, points)[:, None]
    exponent -= np.einsum("ij,ij->i", others, others)
    return np.asarray(np.exp(exponent, out=exponent))
