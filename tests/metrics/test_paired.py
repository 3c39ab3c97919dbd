from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

from toolkit.metrics.paired import p_of_f1, p_of_gains, p_of_map


@pytest.mark.parametrize(("fixed", "broken"), [(1, 0), (6, 0), (9, 2), (3, 12), (40, 40), (700, 600)])
def test_without_groups_it_is_the_exact_mcnemar_test(fixed, broken):
    gains = np.repeat([1, -1, 0], [fixed, broken, 20])
    assert p_of_gains(gains) == pytest.approx(binomtest(fixed, fixed + broken).pvalue)


def test_models_that_never_differ_have_no_gap():
    assert p_of_gains(np.zeros(9, int)) == 1


def test_groups_are_swapped_whole():
    rng = np.random.default_rng(0)
    gains, groups = rng.choice([-1, 0, 1, 1], 60), np.arange(60) % 8
    sums = np.bincount(groups, gains)
    expected = np.mean([abs(sums @ signs) >= abs(sums.sum()) for signs in product([-1, 1], repeat=8)])
    assert p_of_gains(gains, groups) == pytest.approx(expected)
    assert p_of_gains(np.ones(30, int), np.arange(30) % 2) == 0.5


def test_a_gap_in_map_is_found_and_a_change_of_scale_is_none():
    rng = np.random.default_rng(0)
    labels, alone = rng.random((60, 2)) < 0.4, np.arange(60)
    weak, strong = (lead * labels + rng.normal(size=labels.shape) for lead in (0.3, 3))
    assert p_of_map(labels, weak, strong, alone) < 0.01
    assert p_of_map(labels, weak, strong, alone % 3) == 0.25
    assert p_of_map(labels, weak, weak + 100, alone) == 1


def test_equal_models_seldom_seem_to_differ_in_map():
    rng = np.random.default_rng(0)
    labels, groups = rng.random((32, 2)) < 0.4, np.arange(32) % 8
    found = [p_of_map(labels, *(labels + rng.normal(size=(2, 32, 2))), groups) for _ in range(100)]
    assert np.mean(np.array(found) < 0.05) < 0.1 < np.mean(found)


def test_a_gap_in_event_f1_needs_enough_recordings():
    worse, better = np.tile([1, 10], (7, 1)), np.tile([5, 10], (7, 1))
    assert p_of_f1(worse, better) == 2 / 2**7
    assert p_of_f1(worse[:2], better[:2]) == 0.5
