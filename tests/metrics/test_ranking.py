from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from toolkit.metrics.ranking import Ranking

from support.labels import made_up_detections


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_the_areas_are_scikit_learns_with_ties_and_weights(digits):
    found = made_up_detections(200, (0.5, 0.2, 0.03))
    found = replace(found, probabilities=found.probabilities.round(digits))
    figures = found.figures()
    assert figures["map"] == pytest.approx(average_precision_score(found.labels, found.probabilities), abs=1e-12)
    assert figures["roc_auc"] == pytest.approx(roc_auc_score(found.labels, found.probabilities), abs=1e-12)
    column, weights = (found.labels[:, 1], found.probabilities[:, 1]), np.random.default_rng(0).integers(0, 3, (2, 200))
    expected = [average_precision_score(*column, sample_weight=row) for row in weights]
    assert Ranking.of(*column, weights).average_precision == pytest.approx(expected)


def test_a_class_without_both_kinds_of_sample_is_named_and_not_averaged():
    found = made_up_detections(50, (0.4, 0, 1))
    figures = found.figures()
    assert figures["unscored"] == {"c1": "no sample has it", "c2": "every sample has it"}
    assert figures["map"] == pytest.approx(average_precision_score(found.labels[:, 0], found.probabilities[:, 0]))
    assert figures["per_class"]["c2"]["roc_auc"] is None
