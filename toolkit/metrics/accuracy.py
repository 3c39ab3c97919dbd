"""Top-k accuracy, from counts."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import PositiveInt

from toolkit.registry import METRIC

_Z_95 = 1.959964


@METRIC.register()
class CenterCropMetric:
    """`top<k>` for each k. A k that would take in every class says nothing, and is left out."""

    def __init__(self, topk: Sequence[PositiveInt] = (1, 5)) -> None:
        self._topk = topk
        self._hits: Counter[int] = Counter()
        self._samples = 0

    def update(self, labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        places = _places_of(labels, probabilities)[predicted >= 0]
        self._samples += len(labels)
        for k in set(self._topk):
            if k == 1 or k < probabilities.shape[1]:
                self._hits[k] += int((places < k).sum())

    def result(self) -> dict[str, float]:
        return {f"top{k}": hits / self._samples for k, hits in sorted(self._hits.items())}


@METRIC.register()
class MultiCropMetric(CenterCropMetric):
    """The name that PaddleVideo's SlowFast configs use. Views are averaged before any metric sees them, and
    `DATASET.test` sets their number, so the counts that those configs repeat here are not needed."""

    def __init__(
        self,
        num_ensemble_views: PositiveInt | None = None,
        num_spatial_crops: PositiveInt | None = None,
        num_classes: PositiveInt | None = None,
        topk: Sequence[PositiveInt] = (1, 5),
    ) -> None:
        super().__init__(topk)


def confidence_interval(correct: float, samples: float) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy, which stays honest for few samples and near 100%."""
    centre = (correct + _Z_95**2 / 2) / (samples + _Z_95**2)
    reach = _Z_95 * math.sqrt(correct * (samples - correct) / samples + _Z_95**2 / 4) / (samples + _Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def _places_of(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """How many classes come before each true one. Ties go to the lower id, as in `argmax`."""
    true = np.take_along_axis(probabilities, labels[:, None], axis=1)
    lower_id = np.arange(probabilities.shape[1]) < labels[:, None]
    return ((probabilities > true) | ((probabilities == true) & lower_id)).sum(axis=1)
