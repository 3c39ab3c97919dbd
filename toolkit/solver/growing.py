"""Multigrid for a set that has no updates to spare: many epochs of small clips, then the config's own shape.

The batch keeps its size, and part of what the small clips save buys more updates than the plain run has.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolkit.solver.plan import Phase, Plan, Shape
from toolkit.solver.schedules import Schedule

# Shares of the frames and of the crop. The first pair that leaves enough of both is taken.
_SMALL_SHAPES = ((0.5, 0.75), (1, 0.5), (0.5, 1), (1, 0.75))
_FEWEST_FRAMES = 4
_SMALLEST_CROP = 32  # Most networks reduce such a picture to one cell.
# Each phase gets this share of the plain run's pixels.
_WORK_OF_A_PHASE = 0.3
# The last phase begins this far along the plain schedule, where the rate is still high enough to adapt to its shape.
_HANDOVER = 0.55
# By then BatchNorm's running statistics, which keep 0.9 of themselves in an update, are those of the last shape.
_FEWEST_LAST_UPDATES = 50
_FEWEST_EPOCHS_WORTH_VALIDATING = 20
_MOST_LAST_VALIDATIONS = 3
_MOST_WORK_WORTH_IT = 0.85


def growing_plan(plain: Plan, updates_per_epoch: int, frame_multiple: int = 1) -> Plan:
    """`plain` itself, if too little could be saved. Frame counts stay multiples of `frame_multiple`."""
    own, epochs = plain.phases[-1].cycle[-1], plain.epochs
    if (small := next(_smaller_shapes(own, frame_multiple), None)) is None:
        return plain
    cost = small.frames * small.crop**2 / (own.frames * own.crop**2)
    last = max(round(_WORK_OF_A_PHASE * epochs), math.ceil(_FEWEST_LAST_UPDATES / updates_per_epoch))
    first = max(min(round(_WORK_OF_A_PHASE * epochs / cost), epochs), epochs - last)
    if first * cost + last > _MOST_WORK_WORTH_IT * epochs:
        return plain
    ends = (0, first, first + last), (0, _HANDOVER * epochs, epochs)
    schedule = _Retimed(plain.schedule, *ends, iter_step=plain.schedule.iter_step)
    late = sorted(epoch + first + last - epochs for epoch in plain.validation_epochs if epoch >= epochs - last)
    validated = set(late[:: -math.ceil(len(late) / _MOST_LAST_VALIDATIONS)])
    validated |= {first - 1} if first >= _FEWEST_EPOCHS_WORTH_VALIDATING else set()
    return Plan([Phase(first, [small]), Phase(first + last, [own])], schedule, frozenset(validated), "growing")


def _smaller_shapes(own: Shape, frame_multiple: int) -> Iterator[Shape]:
    for frame_share, crop_share in _SMALL_SHAPES:
        frames = math.ceil(own.frames * frame_share / frame_multiple) * frame_multiple
        crop = round(own.crop * crop_share)
        if (frame_share == 1 or _FEWEST_FRAMES <= frames < own.frames) and (crop_share == 1 or crop >= _SMALLEST_CROP):
            yield own._replace(frames=frames, crop=crop)


@dataclass
class _Retimed(Schedule):
    """At each of `epochs`, the rate that `plain` has at the matching one of `plain_epochs`, warm-up included."""

    plain: Schedule
    epochs: tuple[float, ...]
    plain_epochs: tuple[float, ...]

    def decayed(self, progress: float) -> float:
        return self.plain.rate(float(np.interp(progress, self.epochs, self.plain_epochs)))
