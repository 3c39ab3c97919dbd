"""The metrics that PaddleVideo's skeleton and YouTube-8M configs name."""

import numpy as np
from pydantic import PositiveInt

from toolkit.metrics.accuracy import CenterCropMetric
from toolkit.registry import METRIC
from toolkit.target import membership

_GAP_PREDICTIONS = 20


@METRIC.register()
class SkeletonMetric(CenterCropMetric):
    """Top-1 and `top_k` accuracy. A test set without labels gets a table of classes, with a copy at `out_file`."""

    def __init__(self, out_file: str | None = None, top_k: PositiveInt = 5) -> None:
        super().__init__((1, top_k))


@METRIC.register()
class HitOneMetric:
    """YouTube-8M's three figures. As in PaddleVideo, `num_class` and `top_k` are not used.

    `hit_at_one` is the share of samples whose best class is right. `perr` is the mean precision among as many of a
    sample's best classes as it has labels. `gap` is the average precision of all samples' best 20 classes together.
    """

    def __init__(self, num_class: PositiveInt | None = None, top_k: PositiveInt | None = None) -> None:
        self._batches: list[tuple[np.ndarray, ...]] = []

    def update(self, labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        truth, order = membership(labels, probabilities.shape[1]), np.argsort(-probabilities, axis=1, kind="stable")
        scores, counts = np.take_along_axis(probabilities, order, axis=1), truth.sum(axis=1)
        right = np.take_along_axis(truth, order, axis=1) & (scores > 0)  # An unreadable sample has only zeros.
        precisions = (right & (np.arange(truth.shape[1]) < counts[:, None])).sum(axis=1) / np.maximum(counts, 1)
        best = slice(_GAP_PREDICTIONS)
        self._batches.append((scores[:, best].copy(), right[:, best].copy(), precisions, counts))

    def result(self) -> dict[str, float]:
        scores, right, precisions, counts = map(np.concatenate, zip(*self._batches, strict=True))
        places = np.flatnonzero(right.ravel()[np.argsort(-scores.ravel(), kind="stable")]) + 1
        gap = (np.arange(1, len(places) + 1) / places).sum() / max(counts.sum(), 1)
        return {"hit_at_one": float(right[:, 0].mean()), "perr": float(precisions.mean()), "gap": float(gap)}
