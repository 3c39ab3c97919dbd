"""An epoch's sums over all ranks, kept without waiting for the device at every step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toolkit.loader.batch import Failure


class StepResult(NamedTuple):
    """One rank's part of a step. `loss` and `top1` are tensors until `fetched`."""

    samples: int
    loss: Any
    top1: Any
    waited: float
    failures: list[Failure]

    def fetched(self) -> "StepResult":
        return self._replace(loss=_number(self.loss), top1=None if self.top1 is None else _number(self.top1))


def _number(value: Any) -> float:
    return float(np.asarray(value).item())  # A user's head may give the shape [1], which float() refuses.


@dataclass
class Tally:
    samples: int = 0
    scored: int = 0  # The samples of steps whose loss was finite.
    loss: float = 0.0
    correct: float | None = None
    seconds: float = 0.0
    waited: float = 0.0
    unreadable: int = 0
    nonfinite_steps: int = 0

    def add(self, parts: Sequence[StepResult]) -> bool:
        """Count one step of all ranks, and return whether its loss was finite."""
        self.samples += sum(part.samples for part in parts)
        self.waited += max(part.waited for part in parts)
        self.unreadable += sum(len(part.failures) for part in parts)
        if not all(math.isfinite(part.loss) for part in parts):
            self.nonfinite_steps += 1
            return False
        for part in parts:
            self.scored += part.samples
            self.loss += part.loss * part.samples
            if part.top1 is not None:
                self.correct = (self.correct or 0.0) + part.top1 * part.samples
        return True

    @property
    def mean_loss(self) -> float:
        return self.loss / self.scored if self.scored else math.nan

    def metrics(self) -> Mapping[str, float]:
        return {
            "train_loss": self.mean_loss,
            **({} if self.correct is None else {"train_top1": self.correct / self.scored}),
            "seconds": self.seconds,
            "samples_per_second": self.samples / self.seconds,
            "data_wait": min(1.0, self.waited / self.seconds),
            **({"unreadable": self.unreadable} if self.unreadable else {}),
            **({"nonfinite_steps": self.nonfinite_steps} if self.nonfinite_steps else {}),
        }
