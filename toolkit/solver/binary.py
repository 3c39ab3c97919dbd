"""For several labels: a yes-or-no question for each class. `labels` is `[samples, classes]` of 0 and 1."""

from typing import NamedTuple

import numpy as np

from toolkit.target import sigmoid

_MOST_STEPS, _SETTLED = 50, 1e-3
# On scores of unit spread. Few positives cannot overrule the usual slope, and chance cannot turn a class upside down.
_USUAL_SLOPE, _PULL, _LEAST_SLOPE = 1.0, 0.1, 0.1


class Scaling(NamedTuple):
    """`scale * scores + bias` are calibrated logits."""

    scale: np.ndarray
    bias: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self.scale * scores + self.bias)


def fit_sigmoids(scores: np.ndarray, labels: np.ndarray) -> Scaling:
    """Platt scaling of each class's held-out scores, by Newton's method."""
    positives = labels.sum(axis=0)
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    centre, spread = scores.mean(axis=0), np.maximum(scores.std(axis=0), 1e-3)
    standard, base = (scores - centre) / spread, logit(targets.mean(axis=0))
    slope, bias = np.zeros_like(base), base
    for _ in range(_MOST_STEPS):
        chances = sigmoid(slope * standard + bias)
        errors, curvature = chances - targets, chances * (1 - chances) + 1e-9
        by_slope, by_bias = (errors * standard).sum(axis=0) + _PULL * (slope - _USUAL_SLOPE), errors.sum(axis=0)
        flat, cross, steep = ((curvature * standard**power).sum(axis=0) for power in range(3))
        step = np.array([flat * by_slope - cross * by_bias, (steep + _PULL) * by_bias - cross * by_slope])
        step /= (steep + _PULL) * flat - cross**2
        slope, bias = np.array([slope, bias]) - step / np.maximum(np.abs(step).max(axis=0), 1)
        if np.abs(step).max() < _SETTLED:
            break
    scale, bias = np.maximum(slope, _LEAST_SLOPE) / spread, np.where(slope < _LEAST_SLOPE, base, bias)
    return Scaling(scale, bias - scale * centre)


def logit(probabilities: np.ndarray) -> np.ndarray:
    inside = np.clip(probabilities, np.finfo(float).tiny, 1 - np.finfo(float).eps)
    return np.asarray(np.log(inside) - np.log1p(-inside))


def binary_losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.asarray(np.logaddexp(0, np.where(labels, -logits, logits)))


def blind_losses(labels: np.ndarray) -> np.ndarray:
    """Those of always answering with each class's share of the samples."""
    return binary_losses(logit((labels.sum(axis=0) + 0.5) / (len(labels) + 1)), labels)


def relative_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The mean over classes of the loss as a share of a blind guess's, so that a rare class counts as much as any."""
    return float((binary_losses(logits, labels).sum(axis=0) / blind_losses(labels).sum(axis=0)).mean())


def strata(labels: np.ndarray) -> np.ndarray:
    """One id for each sample, by which to spread the classes evenly: its class, or the rank of its rarest one."""
    if labels.ndim == 1:
        return labels
    rarest_first = labels[:, np.argsort(labels.sum(axis=0), kind="stable")]
    return np.asarray(np.column_stack([rarest_first, np.ones(len(labels))]).argmax(axis=1))
