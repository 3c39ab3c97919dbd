"""Learning rates as pure functions of progress, which is counted in epochs and may be fractional."""

import logging
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from toolkit.errors import ConfigError
from toolkit.registry import SCHEDULES

logger = logging.getLogger(__name__)

_WHERE = "OPTIMIZER.learning_rate"


@dataclass(kw_only=True)
class Schedule(ABC):
    """A decay curve, and optionally a warm-up that leads to it."""

    iter_step: bool = False

    def at(self, epoch: int, step: int, steps: int) -> float:
        """The rate for batch `step` of the `steps` in `epoch`, both counted from 0."""
        return self.rate(epoch + step / steps if self.iter_step and step else epoch)

    def rate(self, progress: float) -> float:
        start, length = self.warmup()
        if progress >= length:
            return self.decayed(progress)
        # A run that was cut shorter than its warm-up still climbs, rather than aiming at the decayed end.
        target = self.decayed(length if length < self.horizon() else 0)
        return start + (target - start) * progress / length

    @abstractmethod
    def decayed(self, progress: float) -> float:
        """The rate if there were no warm-up."""

    def warmup(self) -> tuple[float, float]:
        """The first rate of the warm-up, and its length in epochs."""
        return 0.0, 0.0

    def drops(self) -> Sequence[float]:
        """The epochs at which a piecewise curve falls. A smooth curve has none."""
        return ()

    def horizon(self) -> float:
        """The epoch at which the curve has nothing left to give."""
        return math.inf


@dataclass(kw_only=True)
class Constant(Schedule):
    learning_rate: float

    def decayed(self, progress: float) -> float:
        return self.learning_rate


@dataclass(kw_only=True)
class WarmedUp(Schedule):
    warmup_epochs: NonNegativeFloat = 0
    warmup_start_lr: NonNegativeFloat = 0
    iter_step: bool = True

    def warmup(self) -> tuple[float, float]:
        return self.warmup_start_lr, self.warmup_epochs


@SCHEDULES.register()
@dataclass(kw_only=True)
class PiecewiseDecay(Schedule):
    boundaries: list[NonNegativeFloat]
    values: list[NonNegativeFloat]

    def __post_init__(self) -> None:
        _require_rising("boundaries", self.boundaries)
        if len(self.values) != len(self.boundaries) + 1:
            raise ValueError(
                f"{len(self.boundaries)} boundaries need {len(self.boundaries) + 1} values, not {len(self.values)}."
            )

    def decayed(self, progress: float) -> float:
        return self.values[bisect_right(self.boundaries, progress)]

    def drops(self) -> Sequence[float]:
        return self.boundaries


@SCHEDULES.register()
@dataclass(kw_only=True)
class MultiStepDecay(Schedule):
    learning_rate: NonNegativeFloat
    milestones: list[NonNegativeFloat]
    gamma: PositiveFloat = 0.1

    def __post_init__(self) -> None:
        _require_rising("milestones", self.milestones)

    def decayed(self, progress: float) -> float:
        return self.learning_rate * self.gamma ** bisect_right(self.milestones, progress)

    def drops(self) -> Sequence[float]:
        return self.milestones


@SCHEDULES.register()
@dataclass(kw_only=True)
class CustomWarmupPiecewiseDecay(WarmedUp):
    """`step_base_lr * lrs[i]` from epoch `steps[i]` on. PaddleVideo's configs also state `gamma` and `max_epoch`,
    which repeat what `lrs` and `epochs` say."""

    step_base_lr: NonNegativeFloat
    lrs: list[NonNegativeFloat]
    steps: list[NonNegativeFloat]
    gamma: PositiveFloat | None = None
    max_epoch: PositiveFloat | None = None

    def __post_init__(self) -> None:
        _require_rising("steps", self.steps)
        if self.steps[:1] != [0]:
            raise ValueError(f"steps must begin with 0, the epoch at which lrs[0] applies; got {self.steps}.")
        if len(self.lrs) < len(self.steps):
            raise ValueError(f"lrs needs a factor for each of the {len(self.steps)} steps, and has {len(self.lrs)}.")

    def decayed(self, progress: float) -> float:
        return self.step_base_lr * self.lrs[bisect_right(self.drops(), progress)]

    def drops(self) -> Sequence[float]:
        return self.steps[1:]


@SCHEDULES.register()
@dataclass(kw_only=True)
class CustomWarmupAdjustDecay(Schedule):
    """`step_base_lr`, times `lr_decay_rate` at each boundary. Epoch n of the warm-up has n + 1 shares of it."""

    step_base_lr: NonNegativeFloat
    warmup_epochs: NonNegativeFloat
    lr_decay_rate: PositiveFloat
    boundaries: list[NonNegativeFloat]

    def __post_init__(self) -> None:
        _require_rising("boundaries", self.boundaries)

    def rate(self, progress: float) -> float:
        warming = progress < self.warmup_epochs
        return self.step_base_lr * (progress + 1) / self.warmup_epochs if warming else self.decayed(progress)

    def decayed(self, progress: float) -> float:
        return self.step_base_lr * self.lr_decay_rate ** bisect_right(self.boundaries, progress)

    def warmup(self) -> tuple[float, float]:
        return self.rate(0), self.warmup_epochs

    def drops(self) -> Sequence[float]:
        return self.boundaries


@SCHEDULES.register()
@dataclass(kw_only=True)
class CosineAnnealingDecay(Schedule):
    """Falls to `eta_min` at epoch `T_max`, and like Paddle's own rises again after that."""

    learning_rate: NonNegativeFloat
    T_max: PositiveFloat
    eta_min: NonNegativeFloat = 0

    def decayed(self, progress: float) -> float:
        return self.eta_min + (self.learning_rate - self.eta_min) * math.cos(math.pi * progress / self.T_max / 2) ** 2


@SCHEDULES.register()
@dataclass(kw_only=True)
class CustomWarmupCosineDecay(WarmedUp):
    cosine_base_lr: NonNegativeFloat
    max_epoch: PositiveFloat

    def decayed(self, progress: float) -> float:
        return self.cosine_base_lr * _half_cosine(progress / self.max_epoch)

    def horizon(self) -> float:
        return self.max_epoch


@SCHEDULES.register()
@dataclass(kw_only=True)
class CustomWarmupCosineStepDecay(Schedule):
    """Video Swin's: a cosine that moves once an epoch, times a warm-up of `warmup_iters` epochs (not iterations)."""

    max_epoch: PositiveFloat
    base_lr: NonNegativeFloat = 3e-5
    min_lr: NonNegativeFloat = 0
    warmup_iters: NonNegativeFloat = 0
    warmup_ratio: NonNegativeFloat = 0.1
    iter_step: bool = True

    def rate(self, progress: float) -> float:
        warmed = progress / self.warmup_iters if progress < self.warmup_iters else 1.0
        return self.decayed(progress) * (self.warmup_ratio + (1 - self.warmup_ratio) * warmed)

    def decayed(self, progress: float) -> float:
        return self.min_lr + (self.base_lr - self.min_lr) * _half_cosine(math.floor(progress) / self.max_epoch)

    def warmup(self) -> tuple[float, float]:
        return self.base_lr * self.warmup_ratio, self.warmup_iters

    def horizon(self) -> float:
        return self.max_epoch


def build_schedule(cfg: Mapping[str, Any] | float, epochs: int) -> Schedule:
    """The schedule that `OPTIMIZER.learning_rate` describes. A plain number is a constant rate."""
    if not isinstance(cfg, Mapping):
        if isinstance(cfg, bool) or not isinstance(cfg, int | float) or not 0 <= cfg < math.inf:
            raise ConfigError(f"{_WHERE} is {cfg!r}. Give a number from 0 up, or a section with a schedule's name.")
        return Constant(learning_rate=float(cfg))
    schedule: Schedule = SCHEDULES.build(cfg, where=_WHERE, offered={"max_epoch": epochs})
    if schedule.horizon() < epochs:
        logger.warning(
            "%s.max_epoch is %g but epochs is %d, so the later epochs train at the schedule's lowest rate. "
            "Leave max_epoch out to make it follow epochs.",
            *(_WHERE, schedule.horizon(), epochs),
        )
    return schedule


def _half_cosine(share: float) -> float:
    return (1 + math.cos(math.pi * min(share, 1.0))) / 2


def _require_rising(name: str, epochs: Sequence[float]) -> None:
    if any(later <= earlier for earlier, later in pairwise(epochs)):
        raise ValueError(f"{name} must be epochs in rising order; got {list(epochs)}.")
