"""Whether two models differ on the same samples by more than chance. Every p-value is two-sided.

If they were equally good, each group's two sets of answers could as well have been swapped. So p is the share of such
swaps that give as large a gap. Samples without a group are groups of one.
"""

from collections.abc import Callable

import numpy as np

from toolkit.metrics.ranking import Ranking

_GROUPS_TRIED_IN_FULL, _SWAPS_DRAWN = 11, 1999
_NUMBERS_AT_ONCE = 2**21
_TINY = 1e-9


def p_of_gains(gains: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Exact, for gains of 1 (fixed), -1 (broken) and 0. Without groups, this is McNemar's exact test."""
    from scipy.stats import binom

    sums = gains if groups is None else np.bincount(groups, gains).astype(int)
    chances = np.ones(1)  # Of each total of the groups that count for the second model.
    for size, count in zip(*np.unique(np.abs(sums[sums != 0]), return_counts=True), strict=True):
        own = np.zeros(size * count + 1)
        own[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, own)
    gaps = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(float(chances[np.abs(gaps) >= abs(sums.sum())].sum()), 1.0)


def p_of_map(labels: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> float:
    """For `[samples, classes]`. Ranks are swapped, since the two models' probabilities need not be on one scale."""
    from scipy.stats import rankdata

    ranks, truth = np.concatenate([rankdata(first, axis=0), rankdata(second, axis=0)]), np.concatenate([labels] * 2)

    def mean_precision(taken: np.ndarray) -> np.ndarray:
        columns = zip(truth.T, ranks.T, strict=True)
        return np.asarray(np.mean([Ranking.of(*column, taken).average_precision for column in columns], axis=0))

    def gaps(swapped: np.ndarray) -> np.ndarray:
        taken = np.concatenate([swapped[:, groups], ~swapped[:, groups]], axis=1)
        return np.asarray(mean_precision(taken) - mean_precision(~taken))

    return _p_of_swaps(gaps, int(groups.max()) + 1, len(truth))


def p_of_f1(first: np.ndarray, second: np.ndarray) -> float:
    """Each has a row for every group: its matched events, and the sum of its ranges and its events."""

    def gaps(swapped: np.ndarray) -> np.ndarray:
        return np.asarray(f1(swapped @ first + ~swapped @ second) - f1(swapped @ second + ~swapped @ first))

    return _p_of_swaps(gaps, len(first), len(first))


def f1(counts: np.ndarray) -> np.ndarray:
    return np.asarray(2 * counts[..., 0] / np.maximum(counts[..., 1], 1))


def _p_of_swaps(gaps: Callable[[np.ndarray], np.ndarray], groups: int, width: int) -> float:
    """`gaps` takes rows that say which groups are swapped. The first row swaps none."""
    if groups <= _GROUPS_TRIED_IN_FULL:
        swaps = (np.arange(2**groups)[:, None] >> np.arange(groups)) % 2 == 1
    else:
        swaps = np.random.default_rng(0).integers(0, 2, (_SWAPS_DRAWN + 1, groups), bool)
        swaps[0] = False
    step = max(_NUMBERS_AT_ONCE // width, 1)
    sizes = np.abs(np.concatenate([gaps(swaps[start : start + step]) for start in range(0, len(swaps), step)]))
    return float((sizes >= sizes[0] - _TINY).mean())
