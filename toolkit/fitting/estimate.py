"""What the left-out scores say: the accuracy to expect, the doubtful labels, and the worth of more samples."""

import math
from typing import Any

import numpy as np
from scipy import stats

from toolkit.fitting.solving import scores_from_fewer
from toolkit.report.findings import Suspect

# Folds share their training samples, so their errors are not independent, and the plain variance is too small.
_SHARED_TRAINING = 2
_MOST_SUSPECTS = 50
_LEAST_DOUBT = 0.25  # The lead in probability of another class over the label.


def estimate(
    right: np.ndarray, groups: np.ndarray, optimism: float, fresh: int, weights: np.ndarray | None = None
) -> dict[str, Any]:
    """The accuracy, and a 95% interval for what `fresh` samples from new groups would score.

    Samples of one group tend to fail together, so they count as fewer, and fewer still where few groups show that.
    """
    groups, mean = np.unique(groups, return_inverse=True)[1], float(np.average(right, weights=weights))
    count, inflation = groups.max() + 1, 1.0
    if count > 1 and 0 < mean < 1:
        spread = np.square(np.bincount(groups, right - mean)).sum() * count / (count - 1)
        doubt = (stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975)) ** 2
        if_all_agreed = np.square(np.bincount(groups)).sum() / len(right)
        inflation = float(np.clip(doubt * spread / (len(right) * mean * (1 - mean)), 1, if_all_agreed))
    top1, unseen = max(mean - optimism, 0.0), math.ceil(fresh / inflation)
    seen = len(right) / inflation / _SHARED_TRAINING
    # The optimism is itself uncertain, so it lowers only the lower end.
    low = stats.betabinom.ppf(0.025, unseen, top1 * seen + 0.5, (1 - top1) * seen + 0.5) / unseen
    high = stats.betabinom.ppf(0.975, unseen, mean * seen + 0.5, (1 - mean) * seen + 0.5) / unseen
    return {"top1": float(top1), "low": float(min(low, top1)), "high": float(max(high, mean))}


def suspects(probabilities: np.ndarray, labels: np.ndarray, samples: np.ndarray) -> list[Suspect]:
    doubts = probabilities.max(axis=1) - probabilities[np.arange(len(labels)), labels]
    rows = [row for row in np.argsort(-doubts, kind="stable")[:_MOST_SUSPECTS] if doubts[row] >= _LEAST_DOUBT]
    return [
        Suspect(int(samples[row]), int(probabilities[row].argmax()), float(probabilities[row].max())) for row in rows
    ]


def learning_curve(
    likeness: np.ndarray, labels: np.ndarray, folds: np.ndarray, judged: np.ndarray, top1: float
) -> list[tuple[int, float]]:
    """From the landmarks in a quarter, half and all of the other folds. `top1` is from all samples in them."""
    count = len(np.unique(folds))
    points = {}
    for parts in {math.ceil((count - 1) / 4), (count - 1) // 2, count - 1} - {0}:
        size, predicted = scores_from_fewer(likeness, labels, folds, parts)
        points[size] = float((predicted == labels)[judged].mean())
    if len(labels) > likeness.shape[1]:
        points[round(len(labels) * (count - 1) / count)] = top1
    return sorted(points.items())
