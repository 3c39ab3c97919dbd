"""Each kernel's share of the model, by descending the cross-validated loss of kernel ridge regression."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_softmax

from toolkit.fitting.folds import learnable
from toolkit.solver.ridge import calibration, class_weights

PENALTY = 0.05
_TRUST, _LEAST_GAIN = 4, 0.02
_STEPS, _STRIDE, _STEEPEST = 3, 0.5, 2.0
_NEGLIGIBLE = 0.03  # The lightest descriptors, and channels, that add up to less are not worth their time and room.
_OUTER_FOLDS = 5


class LeftOut:
    """The `scores` of each sample from a fit without its fold. One inverse gives those of all folds."""

    def __init__(self, likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> None:
        self._labels = np.unique(labels, return_inverse=True)[1]
        weights, self._judged = class_weights(labels).astype(np.float32), learnable(labels, folds)
        self._worth = weights * self._judged
        self._inverse = _inverse(likeness + 1 + np.diag(PENALTY / weights))
        self._members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self._blocks = [_inverse(self._inverse[np.ix_(members, members)]) for members in self._members]
        targets = ridge_targets(self._labels, self._labels.max() + 1)
        self._coefficients = self._inverse @ targets
        self._residuals = self._by_fold(self._coefficients)
        self.scores = targets - self._residuals

    @property
    def right(self) -> np.ndarray:
        """For each sample whose class is also in another fold."""
        return np.asarray(self.scores.argmax(axis=1) == self._labels)[self._judged]

    def gains(self) -> np.ndarray:
        """For each sample, how much less its log loss is than a blind guess's."""
        true = self._log_probabilities()[np.arange(len(self._labels)), self._labels]
        return np.asarray(self._worth * (true + np.log(self.scores.shape[1])))

    def gradient(self) -> np.ndarray:
        """Of the log loss by the likeness, up to a factor."""
        errors = np.exp(self._log_probabilities())
        errors[np.arange(len(errors)), self._labels] -= 1
        pulls = self._by_fold(errors * self._worth[:, None])
        through_blocks = np.empty_like(self._inverse)
        for members in self._members:
            through_blocks[members] = pulls[members] @ (self._residuals[members].T @ self._inverse[members])
        return np.asarray(self._inverse @ (pulls @ self._coefficients.T - through_blocks))

    def _log_probabilities(self) -> np.ndarray:
        scale, _ = calibration(self.scores[self._judged], self._labels[self._judged])
        return np.asarray(log_softmax(scale * self.scores, axis=1))

    def _by_fold(self, values: np.ndarray) -> np.ndarray:
        solved = np.empty_like(values)
        for members, block in zip(self._members, self._blocks, strict=True):
            solved[members] = block @ values[members]
        return solved


def ridge_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype(np.float32) - np.float32(1 / classes)


class Weighing:
    """`kernels` is `[K, n, n]`, and `owners` numbers their descriptors.

    A kernel starts with a share for how well it does alone, so that useless ones cannot crowd out good ones. A few
    steps down the left-out loss then favour those that add something. More steps would only fit the folds.
    """

    def __init__(self, kernels: np.ndarray, owners: Sequence[int], labels: np.ndarray, folds: np.ndarray) -> None:
        self._kernels, self._owners, self._labels, self._folds = kernels, list(owners), labels, folds
        self._judged = learnable(labels, folds)
        self._gains = np.array([self._left_out(kernel).gains() for kernel in kernels if self._judged.any()])
        self.shares = self._weigh(np.ones(len(labels), bool))

    def top1(self, owner: int) -> float | None:
        """Of one descriptor alone."""
        own = np.flatnonzero(np.equal(self._owners, owner))
        if not self._judged.any():
            return None
        shares = self.shares[own] if self.shares[own].any() else self._start(self._judged)[own]
        return float(self._left_out(_mixed(self._kernels[own], shares / shares.sum())).right.mean())

    def optimism(self) -> float:
        """How much accuracy the shares gain from having been chosen on the very folds that judge them."""
        outer = np.unique(self._folds, return_inverse=True)[1] % _OUTER_FOLDS
        parts = outer[self._judged]

        def right(shares: np.ndarray) -> np.ndarray:
            return self._left_out(_mixed(self._kernels, shares)).right

        nested = sum(right(self._weigh(outer != part))[parts == part].sum() for part in np.unique(parts))
        return max(float(right(self.shares).sum() - nested), 0.0) / len(parts) if len(parts) else 0.0

    def _left_out(self, likeness: np.ndarray) -> LeftOut:
        return LeftOut(likeness, self._labels, self._folds)

    def _start(self, seen: np.ndarray) -> np.ndarray:
        gains = np.maximum(self._gains[:, seen].sum(axis=1), 0) if len(self._gains) else np.ones(len(self._kernels))
        return np.asarray((gains / (gains.max() + 1e-9) + _LEAST_GAIN) ** _TRUST)

    def _weigh(self, seen: np.ndarray) -> np.ndarray:
        labels, folds, pairs = self._labels[seen], self._folds[seen], np.ix_(seen, seen)
        shares, gradient = self._start(seen), np.zeros_like(self._kernels[0])
        for _ in range(_STEPS if seen.any() and learnable(labels, folds).any() else 0):
            shares /= shares.sum()
            gradient[pairs] = LeftOut(_mixed(self._kernels, shares)[pairs], labels, folds).gradient()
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


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix. In single precision, rounding can make many equal samples look otherwise."""
    factor, failed = lapack.spotrf(matrix, lower=True)
    if failed:
        return np.linalg.inv(matrix.astype(np.float64)).astype(np.float32)
    lower, _ = lapack.spotri(factor, lower=True)
    return np.asarray(lower + np.tril(lower, -1).T)
