import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.errors import ConfigError
from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.build import build_metric
from toolkit.metrics.predictions import UNREADABLE, Predictions
from toolkit.registry import METRIC
from toolkit.target import Target


@given(classes=st.integers(2, 9), batch_size=st.integers(1, 12), seed=st.integers(0, 99))
def test_top_k_is_an_exact_count_for_any_batch_size_even_with_ties(classes, batch_size, seed):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(0, classes, 11), rng.integers(1, 4, (11, classes)) / 10
    metric = build_metric({"name": "CenterCropMetric"})
    for start in range(0, 11, batch_size):
        rows = slice(start, start + batch_size)
        metric.update(labels[rows], scores[rows].argmax(axis=1), scores[rows])
    ranking = np.argsort(-scores, axis=1, kind="stable")
    wanted = (1, 5) if classes > 5 else (1,)
    assert metric.result() == {f"top{k}": (ranking[:, :k] == labels[:, None]).sum() / 11 for k in wanted}


def test_an_unreadable_sample_is_wrong_for_every_k():
    metric = build_metric({"name": "MultiCropMetric", "num_ensemble_views": 10, "num_classes": 400, "topk": [1, 2]})
    metric.update(np.array([0, 0]), np.array([0, UNREADABLE]), np.array([[0.8, 0.1, 0.1], [0, 0, 0]]))
    assert metric.result() == {"top1": 0.5, "top2": 0.5}


def test_per_class_counts_and_mistakes():
    labels, predicted = np.array([0, 0, 0, 1, 1]), np.array([0, 1, UNREADABLE, 1, 0])
    predictions = Predictions(["a", "b", "c"], labels, predicted, np.array([0.9, 0.6, 0, 0.7, 0.8]))
    assert predictions.per_class() == {
        "a": {"precision": 0.5, "recall": 1 / 3, "samples": 3},
        "b": {"precision": 0.5, "recall": 0.5, "samples": 2},
        "c": {"precision": 0, "recall": 0, "samples": 0},
    }
    assert predictions.confusions() == {(0, 0): 1, (0, 1): 1, (1, 1): 1, (1, 0): 1}
    assert predictions.confident_mistakes(5) == [4, 1]


def test_every_class_gets_a_name_of_its_own():
    assert Target(["crane", "hen", "crane"], 4).class_names == ["crane (0)", "hen", "crane (2)", "3"]
    assert Target(None, 2).class_names == ["0", "1"]


@pytest.mark.parametrize("correct", [0, 27, 30])
def test_the_intervals_ends_are_where_a_score_test_just_rejects(correct):
    low, high = confidence_interval(correct, 30)
    assert 0 <= low < high <= 1
    for end in (low, high):
        assert (correct / 30 - end) ** 2 == pytest.approx(1.96**2 * end * (1 - end) / 30, abs=1e-5)


def test_a_metric_without_the_protocol_is_refused():
    @METRIC.register()
    class AccumulatingMetric:
        def update(self, batch_id, data, outputs): ...
        def accumulate(self): ...

    with pytest.raises(ConfigError, match=r"result\(\)"):
        build_metric({"name": "AccumulatingMetric"})
