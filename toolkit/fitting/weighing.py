"""Each kernel's share of the model, by descending the cross-validated loss of kernel ridge regression."""

from collections.abc import Sequence

import numpy as np

from toolkit.fitting.folds import learnable
from toolkit.fitting.left_out import PENALTY, LeftOut, LeftOutLabels, left_out_of

# A finding often explains little of what a sample looks like, and then needs far more damping than a class does.
_PENALTIES_OF_SEVERAL = (PENALTY, 0.2, 0.8, 3.2, 12.8)
_TRUST, _LEAST_GAIN = 4, 0.02
_STEPS, _STRIDE, _STEEPEST = 3, 0.5, 2.0
_NEGLIGIBLE = 0.03  # The lightest descriptors, and channels, that add up to less are not worth their time and room.
_OUTER_FOLDS = 5


class Weighing:
    """`kernels` is `[K, n, n]`, and `owners` numbers their descriptors.

    A kernel starts with a share for how well it does alone, so that useless ones cannot crowd out good ones. A few
    steps down the left-out loss then favour those that add something. More steps would only fit the folds.
    """

    def __init__(self, kernels: np.ndarray, owners: Sequence[int], labels: np.ndarray, folds: np.ndarray) -> None:
        self._kernels, self._owners, self._labels, self._folds = kernels, list(owners), labels, folds
        self._judged = learnable(labels, folds)
        self.penalty = self._best_penalty(np.full(len(kernels), 1 / len(kernels)))
        self._gains = np.array([self._left_out(kernel).gains() for kernel in kernels if self._judged.any()])
        everyone = np.ones(len(labels), bool)
        self.penalty = self._best_penalty(self._start(everyone))
        self.shares = self._weigh(everyone)

    def merit(self, owner: int) -> float | None:
        """The accuracy or mAP of one descriptor alone."""
        own = np.flatnonzero(np.equal(self._owners, owner))
        if not self._judged.any():
            return None
        shares = self.shares[own] if self.shares[own].any() else self._start(self._judged)[own]
        alone = self._left_out(_mixed(self._kernels[own], shares / shares.sum()))
        return alone.merit(alone.scores)

    def optimism(self) -> float:
        """How much accuracy or mAP the shares gain from having been chosen on the very folds that judge them."""
        if not self._judged.any():
            return 0.0
        outer = np.unique(self._folds, return_inverse=True)[1] % _OUTER_FOLDS
        flattered = self._left_out(_mixed(self._kernels, self.shares))
        nested = flattered.scores.copy()
        for part in np.unique(outer[self._judged]):
            unbiased = self._left_out(_mixed(self._kernels, self._weigh(outer != part)))
            nested[outer == part] = unbiased.scores[outer == part]
        return max(flattered.merit(flattered.scores) - flattered.merit(nested), 0.0)

    def _left_out(self, likeness: np.ndarray) -> LeftOut | LeftOutLabels:
        return left_out_of(likeness, self._labels, self._folds, self.penalty)

    def _best_penalty(self, shares: np.ndarray) -> float:
        if self._labels.ndim == 1 or not self._judged.any():
            return PENALTY
        problem = _mixed(self._kernels, shares / shares.sum()), self._labels, self._folds
        return max(_PENALTIES_OF_SEVERAL, key=lambda penalty: LeftOutLabels(*problem, penalty).gains().sum())

    def _start(self, seen: np.ndarray) -> np.ndarray:
        """Each of several labels has an equal vote, so that the one kernel which sees a rare finding is kept."""
        if not len(self._gains):
            return np.ones(len(self._kernels))
        gains = np.maximum(self._gains[:, seen].sum(axis=1, dtype=np.float64), 0)
        votes = (gains / (gains.max(axis=0) + 1e-9) + _LEAST_GAIN) ** _TRUST
        return np.asarray((votes / votes.sum(axis=0)).mean(axis=1))

    def _weigh(self, seen: np.ndarray) -> np.ndarray:
        labels, folds, pairs = self._labels[seen], self._folds[seen], np.ix_(seen, seen)
        shares, gradient = self._start(seen), np.zeros_like(self._kernels[0])
        for _ in range(_STEPS if seen.any() and learnable(labels, folds).any() else 0):
            shares /= shares.sum()
            gradient[pairs] = left_out_of(_mixed(self._kernels, shares)[pairs], labels, folds, self.penalty).gradient()
            slopes = self._kernels.reshape(len(shares), -1) @ gradient.ravel()
            slopes -= shares @ slopes
            shares *= np.exp(-_STRIDE * np.clip(slopes / (np.sqrt(shares @ slopes**2) + 1e-9), -_STEEPEST, _STEEPEST))
        shares[np.isin(self._owners, _negligible(np.bincount(self._owners, shares)))] = 0
        shares[_negligible(shares)] = 0
        return np.asarray(shares / shares.sum())


def _negligible(shares: np.ndarray) -> np.ndarray:
    lightest = np.argsort(shares, kind="stable")
    return lightest[np.cumsum(shares[lightest]) < _NEGLIGIBLE * shares.sum()]


def _mixed(kernels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.tensordot(shares.astype(np.float32), kernels, 1)
