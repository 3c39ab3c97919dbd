"""Which classes count as happening, given a model's stored settings and the user's wishes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.errors import WeightsError
from toolkit.loader.pipeline.by_moment import MomentOp
from toolkit.runs.calibration import EventSettings
from toolkit.target import BACKGROUND, Target

_STEPS_A_WINDOW, _SHORTEST_STEP = 4, 0.25
_MOST_REACH = 100


def untuned(window: float, step: float | None = None, shortest_step: float = _SHORTEST_STEP) -> EventSettings:
    """Each window is averaged with its two neighbours, which outvote what one sees where two actions meet."""
    step = step or round(min(max(window / _STEPS_A_WINDOW, shortest_step), window), 6)
    return EventSettings(window=window, step=step, smoothing=step if step < window else 0, shortest=window / 2)


def lag_of(op: MomentOp | None) -> float:
    """A window of moments is complete once the next moment has come."""
    return op.lag + op.step if op else 0.0


@dataclass(frozen=True)
class Rule:
    """A class that is `alone` is active whenever it reaches its threshold. Any other must also be the likeliest.

    The background competes only while there are no thresholds. Only the classes that are `told` make events.
    """

    settings: EventSettings
    names: Sequence[str]
    several: bool
    thresholds: np.ndarray | None
    alone: np.ndarray
    told: np.ndarray
    lag: float = 0.0
    """The seconds after a window that its scores depend on."""

    @classmethod
    def of(cls, settings: EventSettings, target: Target, threshold: float | None = None, lag: float = 0.0) -> "Rule":
        """The user's `threshold` comes first, then those that were tuned for events, and then the target's."""
        names, tuned = target.class_names, settings.thresholds
        if len(tuned or names) != len(names) or max(settings.alarms or [0]) >= len(names):
            raise WeightsError(f"The model's calibration is damaged: its events do not fit its {len(names)} classes.")
        ids, alarms, thresholds = np.arange(len(names)), target.alarms or settings.alarms, target.cutoffs
        told = np.isin(ids, alarms or ids) & [name != BACKGROUND for name in names]
        if threshold is not None:
            thresholds = np.full(len(names), threshold)
        elif tuned:
            thresholds, alarms = np.array(tuned), settings.alarms
        alone = np.isin(ids, alarms or []) | target.multi_label
        return cls(settings, names, target.multi_label, thresholds, alone, told, lag)

    @cached_property
    def reach(self) -> int:
        """How many windows on each side are averaged with a window."""
        return math.floor(min(self.settings.smoothing / self.settings.step + 1e-6, _MOST_REACH))

    def active(self, smoothed: np.ndarray) -> np.ndarray:
        """From `[windows, classes]` of probabilities to the same of booleans."""
        ids = np.arange(len(self.names))
        if self.thresholds is None:
            return np.asarray(self.told & (smoothed.argmax(axis=1)[:, None] == ids))
        likeliest = np.where(self._competes, smoothed, -1).argmax(axis=1)[:, None] == ids
        return np.asarray(self.told & (smoothed >= self.thresholds) & (self.alone | likeliest))

    def speaks_until(self, start: float | np.ndarray, end: float | np.ndarray) -> np.ndarray:
        return np.minimum((start + end + self.settings.step) / 2, end)

    @cached_property
    def _competes(self) -> np.ndarray:
        return np.array([name != BACKGROUND for name in self.names])
