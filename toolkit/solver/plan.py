"""The phases of a run. Plain training has one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from toolkit.solver.schedules import Schedule, build_schedule


class Shape(NamedTuple):
    batch_size: int
    frames: int
    crop: int


@dataclass(frozen=True)
class Phase:
    """The epochs before `end` that no earlier phase has. Consecutive steps go round the shapes in `cycle`."""

    end: int
    cycle: list[Shape]
    bn_splits: int = 1

    @property
    def batch_size(self) -> int:
        return self.cycle[-1].batch_size

    @property
    def frames(self) -> int:
        return self.cycle[-1].frames

    @property
    def crop(self) -> int:
        return self.cycle[-1].crop


@dataclass(frozen=True)
class Plan:
    """What each epoch does. Epochs count from 0."""

    phases: list[Phase]
    schedule: Schedule
    validation_epochs: frozenset[int]
    kind: Literal["plain", "cycles", "growing"] = "plain"

    @property
    def epochs(self) -> int:
        return self.phases[-1].end

    def phase_at(self, epoch: int) -> Phase:
        return next((phase for phase in self.phases if epoch < phase.end), self.phases[-1])

    def validates(self, epoch: int) -> bool:
        return epoch in self.validation_epochs

    def describe(self) -> list[str]:
        lines = []
        for (start, end), phase in zip(spans(self.phases), self.phases, strict=True):
            shapes = ", ".join(f"{batch} x {frames} x {crop}" for batch, frames, crop in phase.cycle)
            rates = f"{self.schedule.rate(start):.3g} to {self.schedule.rate(end - 1):.3g}"
            lines.append(f"epochs {start + 1}-{end}: batch x frames x crop {shapes}; learning rate {rates}")
        return lines


def plain_plan(cfg: Mapping[str, Any], shape: Shape) -> Plan:
    epochs, interval = cfg["epochs"], cfg.get("val_interval", 1)
    schedule = build_schedule(cfg["OPTIMIZER"]["learning_rate"], epochs)
    return Plan([Phase(epochs, [shape])], schedule, frozenset([*range(interval - 1, epochs, interval), epochs - 1]))


def spans(phases: Sequence[Phase]) -> list[tuple[int, int]]:
    return list(pairwise([0, *(phase.end for phase in phases)]))
