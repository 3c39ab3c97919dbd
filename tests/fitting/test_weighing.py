import numpy as np
import pytest

from toolkit.fitting.estimate import estimate, learning_curve, suspects
from toolkit.fitting.left_out import PENALTY, LeftOut, ridge_targets
from toolkit.fitting.solution import _calibrated
from toolkit.fitting.solving import solve
from toolkit.fitting.weighing import Weighing
from toolkit.solver.ridge import UNCALIBRATED, class_weights

LABELS = np.random.default_rng(0).choice(3, 60, p=[0.5, 0.3, 0.2])
FOLDS = np.arange(60) % 5


def kernel(signal, seed, labels=LABELS):
    rng = np.random.default_rng(seed)
    points = signal * rng.normal(size=(3, 8))[labels] + rng.normal(size=(len(labels), 8))
    distances = np.square(points[:, None] - points).sum(axis=2)
    return np.exp(-0.5 * distances / distances.mean()).astype(np.float32)


def refitted(likeness, known):
    matrix = likeness[np.ix_(known, known)] + 1 + np.diag(PENALTY / class_weights(LABELS)[known])
    return (likeness[:, known] + 1) @ np.linalg.solve(matrix, ridge_targets(LABELS[known], 3))


def test_both_closed_forms_equal_really_leaving_each_fold_out():
    likeness, expected = kernel(1, 0), np.empty((60, 3))
    for fold in range(5):
        expected[fold == FOLDS] = refitted(likeness, fold != FOLDS)[fold == FOLDS]
    np.testing.assert_allclose(LeftOut(likeness, LABELS, FOLDS).scores, expected, atol=2e-3)
    coefficients, scores = solve(likeness, LABELS, 3, FOLDS)
    np.testing.assert_allclose(scores, expected, atol=2e-2)
    np.testing.assert_allclose((likeness + 1) @ coefficients, refitted(likeness, FOLDS >= 0), atol=2e-2)


def test_the_gradient_says_which_way_the_loss_falls():
    start, others = kernel(0.5, 0), [kernel(signal, seed) for seed, signal in enumerate((0, 0, 1, 2), 1)]
    slopes = [(LeftOut(start, LABELS, FOLDS).gradient() * (other - start)).sum() for other in others]
    losses = [-LeftOut(start + 0.01 * (other - start), LABELS, FOLDS).gains().sum() for other in others]
    assert np.corrcoef(slopes, losses)[0, 1] > 0.99


def test_many_useless_descriptors_do_not_drown_a_good_one():
    kernels = np.array([kernel(1.5, 0), *(kernel(0, seed) for seed in range(1, 30))])
    weighing = Weighing(kernels, range(30), LABELS, FOLDS)
    assert weighing.shares.tolist() == [1] + [0] * 29
    assert weighing.merit(0) > 0.9 and weighing.merit(1) < 0.5


def test_the_estimate_allows_for_picking_the_luckiest_noise():
    flattered, honest = [], []
    for run in range(8):
        kernels = np.array([kernel(0, 100 * run + seed) for seed in range(40)])
        weighing = Weighing(kernels, range(40), LABELS, FOLDS)
        left_out = LeftOut(np.tensordot(weighing.shares, kernels, 1).astype("f4"), LABELS, FOLDS)
        flattered.append(left_out.merit(left_out.scores))
        honest.append(flattered[-1] - weighing.optimism())
    assert np.mean(flattered) > 0.48 and np.mean(honest) < 0.42


def test_the_interval_holds_what_new_groups_score():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        right = rng.random((10, 40)) < rng.beta(7, 3, (10, 1))
        found = estimate(right[:7].ravel(), np.repeat(np.arange(7), 40), optimism=0, fresh=120)
        held.append(found["low"] <= right[7:].mean() <= found["high"])
    assert 0.92 < np.mean(held) < 0.995


def test_only_real_doubts_are_listed_and_the_gravest_first():
    chances = np.array([[0.9, 0.1], [0.3, 0.7], [0.45, 0.55], [0.05, 0.95]])
    assert [tuple(each) for each in suspects(chances, np.zeros(4, int), np.arange(10, 14))] == [
        (13, 1, 0.95),
        (11, 1, 0.7),
    ]


def test_the_learning_curve_rises_where_samples_are_few():
    labels, folds = np.arange(150) % 3, np.arange(150) // 15
    likeness = kernel(0.6, 3, labels)
    top1 = (LeftOut(likeness, labels, folds).scores.argmax(axis=1) == labels).mean()
    curve = learning_curve(likeness, labels, folds, np.ones(150, bool), top1)
    assert [size for size, _ in curve] == [45, 60, 135] and curve[0][1] < curve[-1][1] == pytest.approx(top1)
    assert learning_curve(likeness[:, :60], labels, folds, np.ones(150, bool), 0.9)[-1] == (135, 0.9)


def test_one_class_alone_does_not_set_the_scale():
    labels = np.array([0, 0, 0, 0, 1])
    scores = np.where(labels[:, None] == 0, [0.9, -0.9], [0.2, -0.2])
    scaling, loss = _calibrated(scores, labels, np.arange(5))
    assert scaling.scale == UNCALIBRATED and loss == np.inf
