"""Kernel ridge regression on landmarks, whose time and memory grow in proportion to the samples."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from toolkit.fitting.left_out import PENALTY, base_rates, ridge_targets
from toolkit.solver.ridge import class_weights

_JITTER = 1e-3  # Without it, two equal landmarks would get huge coefficients of opposite sign.


def solve(
    likeness: np.ndarray, labels: np.ndarray, classes: int, folds: np.ndarray, penalty: float = PENALTY
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for `likeness + 1`, and each sample's scores from a fit without its fold.

    `likeness` is `[samples, landmarks]`, and the landmarks are the first samples.
    """
    count = likeness.shape[1]
    factor = cholesky(likeness[:count].astype(np.float64) + 1 + _JITTER * np.eye(count), lower=True)
    roots, members = np.sqrt(class_weights(labels))[:, None], [folds == fold for fold in np.unique(folds)]
    parts = [solve_triangular(factor, likeness[each].T + 1.0, lower=True).T * roots[each] for each in members]
    targets = ridge_targets(labels, classes)
    sides = [part.T @ (targets[each] * roots[each]) for part, each in zip(parts, members, strict=True)]
    gram, side = sum(part.T @ part for part in parts) + penalty * np.eye(count), sum(sides)
    scores = np.empty((len(labels), classes), np.float32)
    for part, own_side, each in zip(parts, sides, members, strict=True):
        scores[each] = part @ cho_solve(cho_factor(gram - part.T @ part), side - own_side) / roots[each]
    if labels.ndim == 2:
        scores -= base_rates(targets, folds)
    return solve_triangular(factor.T, cho_solve(cho_factor(gram), side)), scores


def scores_from_fewer(
    likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, parts: int, penalty: float
) -> tuple[int, np.ndarray]:
    """The mean size of a fit on only the landmarks of the next `parts` folds, and each sample's scores by it."""
    folds, classes = np.unique(folds, return_inverse=True)[1], labels.shape[1] if labels.ndim == 2 else labels.max() + 1
    count, scores, sizes = folds.max() + 1, np.zeros((len(labels), classes), np.float32), []
    for fold in range(count):
        known = np.flatnonzero((folds[: likeness.shape[1]] - fold - 1) % count < parts)
        sizes.append(len(known))
        if len(known):
            matrix = likeness[np.ix_(known, known)] + 1 + np.diag(penalty / class_weights(labels[known]))
            coefficients = cho_solve(cho_factor(matrix), ridge_targets(labels[known], classes))
            scores[folds == fold] = (likeness[np.ix_(folds == fold, known)] + 1) @ coefficients
    return round(np.mean(sizes)), scores
