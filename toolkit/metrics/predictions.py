"""What a model said of each sample, and the counts that follow from it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.metrics.detections import Detections
from toolkit.target import Target

UNREADABLE = -1


@dataclass(frozen=True)
class Predictions:
    """A row per sample, in list order. `scores` holds the probability of the predicted class.

    `by_class` has the probabilities of all classes, unless they were too many to keep.
    """

    class_names: list[str]
    labels: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    by_class: Detections | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def correct(self) -> int:
        return int(self.right.sum())

    @property
    def right(self) -> np.ndarray:
        return np.asarray(self.labels == self.predicted)

    def under(self, target: Target) -> "Predictions":
        """With the thresholds of `target`."""
        return replace(self, by_class=self.by_class and self.by_class.under(target))

    def figures(self) -> dict[str, Any]:
        """What metrics.json says of a model of one label, beside its top-k accuracy."""
        per_class = self.per_class()
        balanced = {"balanced_top1": float(np.mean([row["recall"] for row in per_class.values() if row["samples"]]))}
        if (by_class := self.by_class) is None:
            return balanced | {"per_class": per_class}
        areas = by_class.per_class()
        for name, row in per_class.items():
            row |= {key: areas[name][key] for key in ("average_precision", "roc_auc")}
        figures = {"roc_auc": by_class.mean("roc_auc"), "per_class": per_class, "unscored": by_class.unscored()}
        return balanced | figures | ({"thresholds": decided} if (decided := by_class.at_thresholds()) else {})

    def per_class(self) -> dict[str, dict[str, float]]:
        """A class that was never predicted has precision 0, and one without samples has recall 0."""
        hits = self._count(self.labels[self.labels == self.predicted])
        guesses = self._count(self.predicted[self.predicted != UNREADABLE])
        return {
            name: {"precision": hit / max(guessed, 1), "recall": hit / max(samples, 1), "samples": samples}
            for name, hit, guessed, samples in zip(
                self.class_names, hits, guesses, self._count(self.labels), strict=True
            )
        }

    def confusions(self) -> Counter[tuple[int, int]]:
        """Readable samples by (true, predicted). Sparse, because a matrix of 20,000 classes takes gigabytes."""
        read = self.predicted != UNREADABLE
        return Counter(zip(self.labels[read].tolist(), self.predicted[read].tolist(), strict=True))

    def confident_mistakes(self, count: int) -> list[int]:
        wrong = np.flatnonzero((self.predicted != self.labels) & (self.predicted != UNREADABLE))
        return [int(index) for index in wrong[np.argsort(-self.scores[wrong], kind="stable")[:count]]]

    def _count(self, ids: np.ndarray) -> list[int]:
        return [int(count) for count in np.bincount(ids, minlength=len(self.class_names))]


Outcomes = Predictions | Detections
"""What a model of one label, or of several, said of each sample."""
