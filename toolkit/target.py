"""What a model is asked to tell."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from toolkit.errors import ConfigError, WeightsError, suggest

BACKGROUND = "(background)"
"""The class of time in which nothing happens. It is never an event."""
EVEN_ODDS = 0.5
"""The threshold of a class for which none was chosen."""
SCORE_NAMES = {"top1": "top-1", "map": "mAP"}
_SMALLEST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Target:
    """One class for each sample. Another kind of answer is a subclass with its own score and methods.

    `names` is None where the classes have only ids. `count` is None where only the built model can tell it.
    `thresholds` has a probability for each class, and `alarms` the ids of the classes that matter, if any were chosen.
    """

    names: list[str] | None = None
    count: int | None = None
    thresholds: list[float] | None = None
    alarms: list[int] | None = None

    multi_label: ClassVar[bool] = False
    loss: ClassVar[str] = "CrossEntropyLoss"
    metric: ClassVar[str] = "CenterCropMetric"
    score: ClassVar[str] = "top1"
    """The figure of an evaluation that picks the best epoch."""

    def __post_init__(self) -> None:
        if self.count and (
            len(self.thresholds or range(self.count)) != self.count or max(self.alarms or [0]) >= self.count
        ):
            raise WeightsError(
                f"The model's stored thresholds are not those of its {self.count} classes. Train it again."
            )

    @classmethod
    def of(cls, names: Sequence[object] | None, count: int | None = None, multi_label: bool = False) -> "Target":
        kind = MultiLabel if multi_label else cls
        return kind([str(name) for name in names], len(names)) if names else kind(None, count)

    @cached_property
    def class_names(self) -> list[str]:
        """A name of its own for every class: its id where it has none, and with its id where two share one."""
        given = (self.names or [])[: self.count]
        full = given + [str(index) for index in range(len(given), self.count or 0)]
        uses = Counter(full)
        return [name if uses[name] == 1 else f"{name} ({index})" for index, name in enumerate(full)]

    @cached_property
    def is_alarm(self) -> np.ndarray:
        """Which classes are events. Unless some were chosen, all but the background are."""
        if self.alarms:
            return np.isin(np.arange(len(self.class_names)), self.alarms)
        return np.array([name != BACKGROUND for name in self.class_names])

    @cached_property
    def cutoffs(self) -> np.ndarray | None:
        """The threshold in force for each class, or NaN. None for a model that only names its likeliest class."""
        if not (self.thresholds or self.alarms):
            return None
        return np.where(self.is_alarm, self.thresholds or EVEN_ODDS, np.nan)

    def adjusted(self, threshold: float | None = None, alarms: Sequence[str] | None = None) -> "Target":
        """With one threshold in place of the stored ones, or with other classes as its alarms."""
        names = self.class_names
        if threshold is not None and not 0 <= threshold <= 1:
            raise ConfigError(f"The threshold is {threshold}. Give a probability from 0 to 1.")
        for name in alarms or ():
            if name == BACKGROUND:
                raise ConfigError(f"--alarm (ALARMS.classes): {BACKGROUND} is never an event. Name another class.")
            if name not in names:
                raise ConfigError(f"--alarm (ALARMS.classes): there is no class '{name}'. {suggest(name, names)}")
        return replace(
            self,
            thresholds=self.thresholds if threshold is None else [threshold] * len(names),
            alarms=sorted({names.index(name) for name in alarms}) if alarms else self.alarms,
        )

    def raised(self, probabilities: np.ndarray) -> np.ndarray | None:
        """Which probabilities reach their class's threshold, if the model has thresholds."""
        return None if self.cutoffs is None else np.asarray(probabilities >= self.cutoffs)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """A logit that is not finite gives NaN, so that it cannot pass for a sure answer."""
        with np.errstate(invalid="ignore"):
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.where(np.isfinite(logits), weights / weights.sum(axis=1, keepdims=True), np.nan)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities.argmax(axis=1))

    def losses(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log(np.maximum(probabilities[np.arange(len(labels)), labels], _SMALLEST_PROBABILITY)))


@dataclass(frozen=True)
class MultiLabel(Target):
    """Any number of classes for each sample. Labels and decisions are 0 or 1, as `[samples, classes]`."""

    multi_label: ClassVar[bool] = True
    score: ClassVar[str] = "map"

    @cached_property
    def cutoffs(self) -> np.ndarray:
        return np.full(len(self.class_names), self.thresholds or EVEN_ODDS)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(logits), sigmoid(np.nan_to_num(logits)), np.nan)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities >= self.cutoffs).astype(np.int8)

    def losses(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        of_truth = np.where(labels, probabilities, 1 - probabilities)
        return np.asarray(-np.log(np.maximum(of_truth, _SMALLEST_PROBABILITY)).sum(axis=1))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def membership(labels: np.ndarray, classes: int) -> np.ndarray:
    """`[samples, classes]`: whether each sample has each class, from either kind of labels."""
    return np.asarray(labels > 0 if labels.ndim == 2 else labels[:, None] == np.arange(classes))


def class_counts(labels: np.ndarray) -> np.ndarray:
    """How many samples have each class, from either kind of labels."""
    return np.asarray(np.count_nonzero(labels, axis=0) if labels.ndim == 2 else np.bincount(labels))
