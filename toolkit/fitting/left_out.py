"""What kernel ridge regression says of each sample without its fold, how good that is, and what would improve it."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_softmax

from toolkit.fitting.folds import learnable, learnable_classes
from toolkit.metrics.ranking import mean_average_precision
from toolkit.solver.binary import binary_losses, blind_losses, fit_sigmoids
from toolkit.solver.ridge import calibration, class_weights
from toolkit.target import membership, sigmoid

PENALTY = 0.05


def ridge_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    centre = labels.mean(axis=0) if labels.ndim == 2 else 1 / classes
    return np.asarray(membership(labels, classes) - centre, np.float32)


def base_rates(targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each sample, the mean target outside its fold.

    A fold that is rich in a class leaves the others poor in it, so all its scores come out low. Unless this is
    taken off, pooled folds rank a useless model below chance, and a weak one below its worth.
    """
    rates = np.zeros_like(targets)
    for fold in np.unique(folds) if np.ptp(folds) else ():
        rates[folds == fold] = targets[folds != fold].mean(axis=0)
    return rates


class _Folds:
    """The `scores` of each sample from a fit without its fold. One inverse gives those of all folds."""

    def __init__(self, likeness: np.ndarray, targets: np.ndarray, penalties: np.ndarray, folds: np.ndarray) -> None:
        self._inverse = _inverse(likeness + 1 + np.diag(penalties.astype(np.float32)))
        self._members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self._blocks = [_inverse(self._inverse[np.ix_(members, members)]) for members in self._members]
        self._coefficients = self._inverse @ targets
        self._residuals = self._by_fold(self._coefficients)
        self.scores = targets - self._residuals

    def gradient(self) -> np.ndarray:
        """Of the log loss by the likeness, up to a factor."""
        pulls = self._by_fold(self._slopes().astype(np.float32))
        through_blocks = np.empty_like(self._inverse)
        for members in self._members:
            through_blocks[members] = pulls[members] @ (self._residuals[members].T @ self._inverse[members])
        return np.asarray(self._inverse @ (pulls @ self._coefficients.T - through_blocks))

    def _slopes(self) -> np.ndarray:
        """Of the log loss by the scores."""
        raise NotImplementedError

    def _by_fold(self, values: np.ndarray) -> np.ndarray:
        solved = np.empty_like(values)
        for members, block in zip(self._members, self._blocks, strict=True):
            solved[members] = block @ values[members]
        return solved


class LeftOut(_Folds):
    """For one class a sample."""

    def __init__(self, likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, penalty: float = PENALTY) -> None:
        self._labels = np.unique(labels, return_inverse=True)[1]
        weights, self._judged = class_weights(labels), learnable(labels, folds)
        self._worth = weights * self._judged
        super().__init__(likeness, ridge_targets(self._labels, self._labels.max() + 1), penalty / weights, folds)

    def merit(self, scores: np.ndarray) -> float:
        """The accuracy on the samples whose class is also in another fold."""
        return float((scores.argmax(axis=1) == self._labels)[self._judged].mean())

    def gains(self) -> np.ndarray:
        """`[samples, 1]`: how much less the log loss is than a blind guess's."""
        true = self._log_probabilities()[np.arange(len(self._labels)), self._labels]
        return np.asarray(self._worth * (true + np.log(self.scores.shape[1])))[:, None]

    def _slopes(self) -> np.ndarray:
        errors = np.exp(self._log_probabilities()) - membership(self._labels, self.scores.shape[1])
        return np.asarray(errors * self._worth[:, None])

    def _log_probabilities(self) -> np.ndarray:
        scale, _ = calibration(self.scores[self._judged], self._labels[self._judged])
        return np.asarray(log_softmax(scale * self.scores, axis=1))


class LeftOutLabels(_Folds):
    """For several labels. Each class's loss is a share of a blind guess's, so a rare class counts as much as any."""

    def __init__(self, likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, penalty: float = PENALTY) -> None:
        self._labels = labels[:, learnable_classes(labels, folds)]
        targets = ridge_targets(self._labels, self._labels.shape[1])
        super().__init__(likeness, targets, np.full(len(labels), penalty), folds)
        self.scores -= base_rates(targets, folds)
        self._sigmoids, self._blind = fit_sigmoids(self.scores, self._labels), blind_losses(self._labels)

    def merit(self, scores: np.ndarray) -> float:
        return mean_average_precision(self._labels, scores)

    def gains(self) -> np.ndarray:
        """`[samples, classes]`: how much less the log loss is than a blind guess's."""
        losses = binary_losses(self._sigmoids.logits(self.scores), self._labels)
        return np.asarray((self._blind - losses) / self._blind.mean(axis=0), np.float32)

    def _slopes(self) -> np.ndarray:
        errors = sigmoid(self._sigmoids.logits(self.scores)) - self._labels
        return np.asarray(errors * self._sigmoids.scale / self._blind.mean(axis=0))


def left_out_of(likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, penalty: float) -> LeftOut | LeftOutLabels:
    return (LeftOut if labels.ndim == 1 else LeftOutLabels)(likeness, labels, folds, penalty)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix. In single precision, rounding can make many equal samples look otherwise."""
    factor, failed = lapack.spotrf(matrix, lower=True)
    if failed:
        return np.linalg.inv(matrix.astype(np.float64)).astype(np.float32)
    lower, _ = lapack.spotri(factor, lower=True)
    return np.asarray(lower + np.tril(lower, -1).T)
