import numpy as np
import pytest

from toolkit import build_metric


def test_youtube8m_figures_are_exact_over_unequal_batches():
    labels = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 0]])
    scores = np.array([[0.9, 0.6, 0.3], [0.8, 0.7, 0.1], [0, 0, 0]])  # The last sample is unreadable.
    metric = build_metric({"name": "HitOneMetric"})
    for batch in (slice(2), slice(2, None)):
        metric.update(labels[batch], scores[batch] > 0.5, scores[batch])
    assert metric.result() == pytest.approx({"hit_at_one": 1 / 3, "perr": 1 / 6, "gap": (1 + 2 / 3 + 3 / 5) / 4})
