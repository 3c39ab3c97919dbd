"""What a model is asked to tell."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

BACKGROUND = "(background)"
"""The class of time in which nothing happens. It is never an event."""
_SMALLEST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Target:
    """One class for each sample. Another kind of answer is a subclass with its own loss, metric and methods.

    `names` is None where the classes have only ids. `count` is None where only the built model can tell it.
    """

    names: list[str] | None = None
    count: int | None = None

    loss: ClassVar[str] = "CrossEntropyLoss"
    metric: ClassVar[str] = "CenterCropMetric"
    score: ClassVar[str] = "top1"
    """The figure of `metric` that picks the best epoch."""

    @classmethod
    def of(cls, names: Sequence[object] | None, count: int | None = None) -> "Target":
        return cls([str(name) for name in names], len(names)) if names else cls(None, count)

    @cached_property
    def class_names(self) -> list[str]:
        """A name of its own for every class: its id where it has none, and with its id where two share one."""
        given = (self.names or [])[: self.count]
        full = given + [str(index) for index in range(len(given), self.count or 0)]
        uses = Counter(full)
        return [name if uses[name] == 1 else f"{name} ({index})" for index, name in enumerate(full)]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """A logit that is not finite gives NaN, so that it cannot pass for a sure answer."""
        with np.errstate(invalid="ignore"):
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.where(np.isfinite(logits), weights / weights.sum(axis=1, keepdims=True), np.nan)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities.argmax(axis=1))

    def losses(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log(np.maximum(probabilities[np.arange(len(labels)), labels], _SMALLEST_PROBABILITY)))
