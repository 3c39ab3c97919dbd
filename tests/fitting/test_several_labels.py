import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from toolkit.fitting.folds import folds_of, learnable_classes
from toolkit.fitting.left_out import LeftOutLabels
from toolkit.fitting.solving import solve
from toolkit.fitting.weighing import Weighing
from toolkit.solver.binary import fit_sigmoids
from toolkit.solver.ridge import fit_classifier

RNG = np.random.default_rng(0)
LABELS, FOLDS = (RNG.random((200, 3)) < [0.5, 0.3, 0.06]).astype(int), np.arange(200) % 10


def kernel(signal, seed):
    points = np.random.default_rng(seed).normal(size=(200, 8)) + np.reshape(signal, (-1, 1))
    points = (points - points.mean(axis=0)) / points.std(axis=0) / 4
    return np.exp(-0.5 * np.square(points[:, None] - points).sum(axis=2)).astype("f4")


def test_the_shortcut_gives_the_scores_of_fitting_without_each_fold():
    likeness = kernel(LABELS[:, 0], 1)
    scores = solve(likeness, LABELS, 3, FOLDS, 0.8)[1]
    np.testing.assert_allclose(LeftOutLabels(likeness, LABELS, FOLDS, 0.8).scores, scores, atol=5e-3)


def test_folds_that_differ_in_a_class_do_not_rank_a_blind_model_below_chance():
    labels = (np.random.default_rng(1).random((200, 1)) < (FOLDS[:, None] % 2) * 0.6 + 0.1).astype(int)
    scores = LeftOutLabels(kernel(0, 2), labels, FOLDS, 12.8).scores
    assert 0.35 < roc_auc_score(labels, scores) < 0.65


def test_the_one_kernel_that_sees_a_rare_class_keeps_a_share():
    signals = [2 * LABELS[:, 0], 2 * LABELS[:, 0], 2 * LABELS[:, 1], 1.5 * LABELS[:, 2], 0, 0]
    shares = Weighing(
        np.array([kernel(each, seed) for seed, each in enumerate(signals)]), range(6), LABELS, FOLDS
    ).shares
    assert shares[3] > 0.15 and shares[4:].sum() < 0.05


def test_the_groups_that_have_a_rare_class_go_to_different_folds():
    groups, labels = np.repeat(np.arange(40), 2), np.zeros((80, 2), int)
    labels[::3, 0], labels[[1, 21, 41], 1] = 1, 1
    folds = folds_of(list(map(str, range(80))), labels, groups, by_source=True)
    assert len(set(folds[[1, 21, 41]])) == 3 and learnable_classes(labels, folds).all()


def test_calibration_finds_the_true_odds_and_never_turns_a_class_over():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 2))
    scale, bias = fit_sigmoids(scores, rng.logistic(size=scores.shape) < scores * [2, -2] - 3)
    assert (scale[0], bias[0]) == pytest.approx((2, -3), abs=0.25) and scale[1] > 0


def test_a_last_layer_is_solved_for_several_labels():
    features = np.hstack([3 * LABELS, np.zeros((200, 3))]) + np.random.default_rng(1).normal(0, 0.5, (200, 6))
    classifier = fit_classifier(features[:, None], LABELS, 3, {"features": 6})
    assert ((features @ classifier.weight + classifier.bias > 0) == LABELS).mean() > 0.98
