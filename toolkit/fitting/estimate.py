"""What the left-out scores say: the accuracy to expect, the doubtful labels, and the worth of more samples."""

import math
from typing import Any

import numpy as np
from scipy import stats

from toolkit.fitting.left_out import PENALTY
from toolkit.fitting.solving import scores_from_fewer
from toolkit.metrics.detections import Detections
from toolkit.metrics.ranking import mean_average_precision
from toolkit.report.findings import Suspect
from toolkit.solver.binary import logit

# Folds share their training samples, so their errors are not independent, and the plain variance is too small.
_SHARED_TRAINING = 2
_MOST_SUSPECTS = 50
_LEAST_DOUBT = 0.25  # The lead in probability of another class over the label.
_LEAST_CONTRARY, _LEAST_SURPRISE = 0.75, math.log(10)
_DRAWS, _MOST_RESAMPLED = 200, 200_000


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
        if_all_agreed = np.square(np.bincount(groups)).sum() / len(right)
        inflation = float(np.clip(_doubt(count) * spread / (len(right) * mean * (1 - mean)), 1, if_all_agreed))
    return _with_interval("top1", mean, optimism, len(right) / inflation, fresh / inflation)


def estimate_map(left_out: Detections, groups: np.ndarray, optimism: float, fresh: int) -> dict[str, Any]:
    """The mAP with its interval, as `estimate` gives the accuracy, and the mean ROC area.

    Drawing the groups anew shows how far the figure depends on which of them there were.
    """
    mean, evidence = left_out.mean("average_precision"), left_out.evidence
    groups = np.unique(groups, return_inverse=True)[1]
    if (count := groups.max() + 1) > 1 and left_out.labels.size <= _MOST_RESAMPLED:
        weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)[:, groups]
        drawn = np.array([left_out.ranking(id, weights).average_precision for id in left_out.areas])
        own = np.array([[areas["average_precision"]] for areas in left_out.areas.values()])
        variance = np.where(np.isnan(drawn), own, drawn).mean(axis=0).var() * _doubt(count)
        evidence = min(evidence, max(mean * (1 - mean) / variance, 1)) if variance > 1e-9 else evidence
    figures = _with_interval("map", mean, optimism, evidence, evidence * fresh / len(left_out))
    return figures | {"roc_auc": left_out.mean("roc_auc")}


def _doubt(groups: int) -> float:
    """The factor by which a variance that was measured on so few groups may be too small."""
    return float((stats.t.ppf(0.975, groups - 1) / stats.norm.ppf(0.975)) ** 2)


def _with_interval(name: str, mean: float, optimism: float, measured: float, fresh: float) -> dict[str, Any]:
    """`measured` and `fresh` count independent samples."""
    expected, seen, unseen = max(mean - optimism, 0.0), measured / _SHARED_TRAINING, math.ceil(fresh)
    # The optimism is itself uncertain, so it lowers only the lower end.
    low = stats.betabinom.ppf(0.025, unseen, expected * seen + 0.5, (1 - expected) * seen + 0.5) / unseen
    high = stats.betabinom.ppf(0.975, unseen, mean * seen + 0.5, (1 - mean) * seen + 0.5) / unseen
    return {name: float(expected), "low": float(min(low, expected)), "high": float(max(high, mean))}


def suspects(probabilities: np.ndarray, labels: np.ndarray, samples: np.ndarray) -> list[Suspect]:
    doubts = probabilities.max(axis=1) - probabilities[np.arange(len(labels)), labels]
    rows = [row for row in np.argsort(-doubts, kind="stable")[:_MOST_SUSPECTS] if doubts[row] >= _LEAST_DOUBT]
    return [
        Suspect(int(samples[row]), int(probabilities[row].argmax()), float(probabilities[row].max())) for row in rows
    ]


def suspect_labels(left_out: Detections, samples: np.ndarray) -> list[Suspect]:
    """A rare class is unlikely in any sample, so the odds must also be far from the class's usual ones."""
    labels, chances = left_out.labels, left_out.probabilities
    surprise = (logit(chances) - logit(labels.mean(axis=0))) * np.where(labels, -1, 1)
    contrary = np.where(left_out.scored & (surprise >= _LEAST_SURPRISE), np.abs(labels - chances), 0)
    doubts, ids = contrary.max(axis=1), contrary.argmax(axis=1)
    rows = [row for row in np.argsort(-doubts, kind="stable")[:_MOST_SUSPECTS] if doubts[row] >= _LEAST_CONTRARY]
    return [Suspect(int(samples[row]), int(ids[row]), float(chances[row, ids[row]])) for row in rows]


def learning_curve(
    likeness: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    judged: np.ndarray,
    merit: float,
    penalty: float = PENALTY,
) -> list[tuple[int, float]]:
    """From the landmarks in a quarter, half and all of the other folds. `merit` is from all samples in them.

    `judged` picks the samples of an accuracy, or the classes of an mAP.
    """
    if not likeness.size:  # The model has learned from other samples than those it is judged on.
        return []
    count = len(np.unique(folds))
    points = {}
    for parts in {math.ceil((count - 1) / 4), (count - 1) // 2, count - 1} - {0}:
        size, scores = scores_from_fewer(likeness, labels, folds, parts, penalty)
        if labels.ndim == 2:
            points[size] = mean_average_precision(labels[:, judged], scores[:, judged])
        else:
            points[size] = float((scores.argmax(axis=1) == labels)[judged].mean())
    if len(labels) > likeness.shape[1]:
        points[round(len(labels) * (count - 1) / count)] = merit
    return sorted(points.items())
