"""Each class as a question of its own: which samples have it, and how likely the model found it in each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.metrics.accuracy import confidence_interval
from toolkit.metrics.ranking import Ranking
from toolkit.target import Target


@dataclass(frozen=True)
class Detections:
    """`labels`, which is boolean, and `probabilities` are `[samples, classes]`, in list order.

    A sample that was not `read` has probabilities of 0, so all of its labels count as missed.
    """

    target: Target
    labels: np.ndarray
    probabilities: np.ndarray
    read: np.ndarray
    unlearnable: np.ndarray | bool = False
    """In cross-validation, the classes that a fit without some fold has never seen."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_names(self) -> list[str]:
        return self.target.class_names

    @property
    def by_class(self) -> "Detections":
        return self

    def under(self, target: Target) -> "Detections":
        """With the thresholds of `target`."""
        return replace(self, target=target)

    @cached_property
    def positives(self) -> np.ndarray:
        return np.asarray(self.labels.sum(axis=0))

    @cached_property
    def scored(self) -> np.ndarray:
        """The classes that some samples have and others lack. Only those are in the means."""
        return np.asarray((self.positives > 0) & (self.positives < len(self)) & np.logical_not(self.unlearnable))

    @cached_property
    def raised(self) -> np.ndarray:
        raised = self.target.raised(self.probabilities)
        return np.zeros_like(self.labels) if raised is None else raised & self.read[:, None]

    @property
    def right(self) -> np.ndarray:
        """The samples that got exactly their own labels."""
        return np.asarray((self.raised == self.labels).all(axis=1) & self.read)

    def confident_mistakes(self, count: int) -> list[tuple[int, int]]:
        """Samples, each with the class in which it is furthest off."""
        errors = np.where(self.raised != self.labels, np.abs(self.labels - self.probabilities), -1)
        wrong = np.flatnonzero(~self.right & self.read)
        worst = wrong[np.argsort(-errors[wrong].max(axis=1), kind="stable")[:count]]
        return [(int(index), int(errors[index].argmax())) for index in worst]

    def ranking(self, id: int, weights: np.ndarray | None = None) -> Ranking:
        return Ranking.of(self.labels[:, id], self.probabilities[:, id], weights)

    @cached_property
    def areas(self) -> dict[int, dict[str, float]]:
        """Of each class that is `scored`."""
        rankings = ((id, self.ranking(id)) for id in np.flatnonzero(self.scored).tolist())
        return {
            id: {"average_precision": float(ranking.average_precision), "roc_auc": float(ranking.roc_auc)}
            for id, ranking in rankings
        }

    def mean(self, area: str) -> float:
        return float(np.mean([each[area] for each in self.areas.values()])) if self.areas else math.nan

    @property
    def evidence(self) -> float:
        """The number of samples with which an accuracy would be as sure as the mAP.

        A class's average precision varies about as a share of its own samples would, so rare classes weigh most.
        """
        return float(self.scored.sum() ** 2 / (1 / self.positives[self.scored]).sum()) if self.areas else 0.0

    def map_interval(self) -> tuple[float, float]:
        if not self.areas:
            return 0.0, 1.0
        return confidence_interval(self.mean("average_precision") * self.evidence, self.evidence)

    def unscored(self) -> dict[str, str]:
        reasons = {0: "no sample has it", len(self): "every sample has it"}
        return {
            self.class_names[id]: reasons.get(self.positives[id], "too few groups differ in it")
            for id in np.flatnonzero(~self.scored)
        }

    def at_thresholds(self) -> dict[str, dict[str, Any]]:
        """For each class that has a threshold. `false_alarms` is a share of the samples without the class."""
        if (cutoffs := self.target.cutoffs) is None:
            return {}
        hits, raised = (self.raised & self.labels).sum(axis=0).tolist(), self.raised.sum(axis=0).tolist()
        return {
            name: {
                "threshold": float(cutoffs[id]),
                "precision": hits[id] / max(raised[id], 1),
                "recall": hits[id] / max(samples, 1),
                "false_alarms": (raised[id] - hits[id]) / max(len(self) - samples, 1),
                "samples": samples,
            }
            for id, (name, samples) in enumerate(zip(self.class_names, self.positives.tolist(), strict=True))
            if np.isfinite(cutoffs[id])
        }

    def per_class(self) -> dict[str, dict[str, Any]]:
        decided, unknown = self.at_thresholds(), {"average_precision": None, "roc_auc": None}
        return {name: decided.get(name, {}) | self.areas.get(id, unknown) for id, name in enumerate(self.class_names)}

    def figures(self) -> dict[str, Any]:
        """What metrics.json says of a model of several labels."""
        means = {"map": self.mean("average_precision"), "roc_auc": self.mean("roc_auc")}
        return means | {"per_class": self.per_class(), "unscored": self.unscored()}
