"""How well one class's scores put its samples before the others. The figures are those of scikit-learn."""

from typing import NamedTuple

import numpy as np


class Ranking(NamedTuple):
    """At each distinct score, highest first: how many samples with the class, and without, reach it.

    The counts have a leading axis if the samples had several rows of weights.
    """

    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> "Ranking":
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
        counted = 1 if weights is None else weights[..., order]
        hits, false_alarms = (np.cumsum(counted * side, axis=-1)[..., ends] for side in (truth[order], ~truth[order]))
        return cls(hits, false_alarms)

    @property
    def recall(self) -> np.ndarray:
        return _shares(self.hits)

    @property
    def precision(self) -> np.ndarray:
        return np.asarray(self.hits / np.maximum(self.hits + self.false_alarms, 1))

    @property
    def average_precision(self) -> np.ndarray:
        """NaN without a sample of the class."""
        return np.asarray((np.diff(self.recall, prepend=0) * self.precision).sum(axis=-1))

    @property
    def roc_auc(self) -> np.ndarray:
        """NaN unless there are samples with the class and without."""
        heights = self.recall - np.diff(self.recall, prepend=0) / 2
        return np.asarray((np.diff(_shares(self.false_alarms), prepend=0) * heights).sum(axis=-1))


def _shares(counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(counts / counts[..., -1:])


def mean_average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mAP of `[samples, classes]`, in which every class has samples."""
    columns = zip(labels.T > 0, scores.T, strict=True)
    return float(np.mean([Ranking.of(*column).average_precision for column in columns]))
