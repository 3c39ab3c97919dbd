"""How alike two samples are in one channel: from 1 for equal vectors down to 0."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from toolkit.fitting.descriptors.base import Descriptor

Rows = Mapping[Descriptor, np.ndarray]

_GAMMA = 0.5  # Two typical samples are exp(-gamma) alike.
_DEVIATION_FLOOR = 0.1  # Of the mean deviation. It keeps a number that hardly varies from being blown up.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel to some training samples, its `landmarks`, which are kept centred and scaled."""

    descriptor: Descriptor
    columns: slice
    centre: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray

    def likeness(self, rows: Rows) -> np.ndarray:
        """`[samples, landmarks]`."""
        return _gaussian((rows[self.descriptor][:, self.columns] - self.centre) * self.scale, self.landmarks)

    def among(self, chosen: np.ndarray | slice) -> np.ndarray:
        """The likeness of the `chosen` landmarks to each other."""
        points = self.landmarks[chosen]
        return _gaussian(points, points)


def kernels_of(rows: Rows) -> Iterator[Kernel]:
    """One for each channel of each descriptor, with these samples as landmarks."""
    for descriptor, values in rows.items():
        start = 0
        for length in descriptor.channels.values():
            columns = slice(start, start + length)
            centre = values[:, columns].mean(axis=0, dtype=np.float64).astype(np.float32)
            centred = values[:, columns] - centre
            scale = _scale(centred.std(axis=0), float(np.abs(centre).max()))
            yield Kernel(descriptor, columns, centre, scale, centred * scale)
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
