"""The paper's multigrid plan (Wu et al., CVPR 2020). It trades clip size for batch size in a long cycle over epochs and
a short cycle over steps, and ends by fine-tuning at the config's own shape."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any, NamedTuple

from toolkit.config.training_keys import MultigridKeys
from toolkit.errors import ConfigError
from toolkit.solver.plan import Phase, Plan, Shape, spans
from toolkit.solver.schedules import Schedule

_PAPER_LONG_CYCLE = [(0.25, 0.5**0.5), (0.5, 0.5**0.5), (0.5, 1), (1, 1)]
_PAPER_SHORT_CYCLE = [0.5, 0.5**0.5]
# Where the paper's stepwise recipe lowers the rate, as shares of the run. A smooth schedule borrows these stages.
_PAPER_DROPS = (94 / 239, 154 / 239, 196 / 239)
# In a shorter run, three long cycles would have phases of less than an epoch.
_FEWEST_EPOCHS_FOR_THREE_CYCLES = 40
_FEWEST_FRAMES = 2
_SMALLEST_CROP = 16


def cycling_plan(cfg: Mapping[str, Any], plain: Plan, frame_multiple: int = 1) -> Plan:
    """Frame counts stay multiples of `frame_multiple`."""
    epochs, base, schedule = plain.epochs, plain.phases[-1].cycle[-1], plain.schedule
    options = MultigridKeys(**(cfg.get("MULTIGRID") or {}))
    long_cycle = [_short_cycle(shape, base, options) for shape in _long_cycle(base, options, frame_multiple)]
    stages = _stages(schedule, epochs)
    stretches = _stretches(long_cycle, _short_cycle(base, base, options), stages)
    timed = _in_whole_epochs(stretches, epochs * options.epoch_factor)
    phases = [Phase(end, part.cycle, _bn_splits(part.cycle[-1], options.bn_base_size)) for end, part in timed]
    # Linear scaling is the rule for SGD. Optimizers that normalise their step call for the square root.
    power = 1.0 if cfg["OPTIMIZER"]["name"] == "Momentum" else 0.5
    factors = [(phase.batch_size / base.batch_size) ** power for phase in phases]
    stretched = _MultigridSchedule(
        base=schedule, timed=timed, factors=factors, stepwise=stages.stepwise, iter_step=schedule.iter_step
    )
    return Plan(phases, stretched, _validation_epochs(phases, options.EVAL_FREQ), "cycles")


class _Stretch(NamedTuple):
    """A phase before rounding: its relative length, and the epochs of the plain schedule whose rates it takes."""

    cycle: list[Shape]
    length: float
    first: float
    last: float


@dataclass(kw_only=True)
class _MultigridSchedule(Schedule):
    base: Schedule
    timed: list[tuple[int, _Stretch]]
    factors: list[float]
    stepwise: bool

    def decayed(self, progress: float) -> float:
        ends = [end for end, _ in self.timed]
        index = min(bisect_right(ends, progress), len(ends) - 1)
        start, (end, stretch) = ends[index - 1] if index else 0, self.timed[index]
        if not self.stepwise:
            plain = stretch.first + (stretch.last - stretch.first) * (progress - start) / (end - start)
        else:
            plain = stretch.first if progress < (start + end) // 2 else stretch.last
        return self.factors[index] * self.base.decayed(plain)

    def warmup(self) -> tuple[float, float]:
        return self.base.warmup()

    def horizon(self) -> float:
        return self.timed[-1][0]


def _long_cycle(base: Shape, options: MultigridKeys, frame_multiple: int) -> list[Shape]:
    if not options.LONG_CYCLE:
        return [base]
    shapes = []
    for time_factor, crop_factor in map(_factor_pair, options.long_cycle_factors or _PAPER_LONG_CYCLE):
        wanted = max(round(base.frames * time_factor), _FEWEST_FRAMES)
        frames = min(math.ceil(wanted / frame_multiple) * frame_multiple, base.frames)
        shapes.append(_same_work(base, frames, _scaled_crop(base.crop, crop_factor)))
    return shapes


def _factor_pair(entry: Any) -> tuple[float, float]:
    match entry.get("value") if isinstance(entry, Mapping) else entry:
        case [int() | float() as frames, int() | float() as crop] if 0 < frames <= 1 and 0 < crop <= 1:
            return frames, crop
    raise ConfigError(
        f"MULTIGRID.long_cycle_factors has the entry {entry!r:.80}. "
        "Each is [share of the frames, share of the crop], both above 0 and at most 1."
    )


def _short_cycle(shape: Shape, base: Shape, options: MultigridKeys) -> list[Shape]:
    factors = (options.short_cycle_factors or _PAPER_SHORT_CYCLE) if options.SHORT_CYCLE else []
    crops = [min(_scaled_crop(base.crop, factor), shape.crop) for factor in factors]
    return [*(_same_work(shape, shape.frames, crop) for crop in crops), shape]


def _scaled_crop(crop: int, factor: float) -> int:
    return min(crop, max(round(crop * factor), _SMALLEST_CROP))


def _same_work(shape: Shape, frames: int, crop: int) -> Shape:
    """Smaller clips, in the multiple of the batch that holds about as many pixels."""
    return Shape(shape.batch_size * round(shape.frames * shape.crop**2 / (frames * crop**2)), frames, crop)


def _bn_splits(shape: Shape, group_size: int) -> int:
    most = max(1, shape.batch_size // group_size)
    return next(splits for splits in range(most, 0, -1) if shape.batch_size % splits == 0)


class _Stages(NamedTuple):
    edges: list[float]
    stepwise: bool


def _stages(schedule: Schedule, epochs: int) -> _Stages:
    """The plain schedule's stages: each but the last gets a long cycle, and the last is for fine-tuning."""
    if drops := [epoch for epoch in schedule.drops() if 0 < epoch < epochs]:
        return _Stages([0, *drops, epochs], stepwise=True)
    shares = _PAPER_DROPS if epochs >= _FEWEST_EPOCHS_FOR_THREE_CYCLES else _PAPER_DROPS[-1:]
    return _Stages([0, *(share * epochs for share in shares), epochs], stepwise=False)


def _stretches(long_cycle: Sequence[list[Shape]], fine_tuning: list[Shape], stages: _Stages) -> list[_Stretch]:
    """Every shape of a stage gets the same number of steps, so its epochs grow with its mean batch size."""
    *cycled, (last_drop, end) = pairwise(stages.edges)
    stretches = []
    for start, stop in cycled:
        part = (stop - start) / len(long_cycle)
        for place, cycle in enumerate(long_cycle):
            first, last = (start, start) if stages.stepwise else (start + place * part, start + (place + 1) * part)
            stretches.append(_Stretch(cycle, part * _mean_batch(cycle), first, last))
    # The first half of a stepwise fine-tuning phase keeps the rate from before the last drop.
    first, last = (cycled[-1][0], last_drop) if stages.stepwise else (last_drop, end)
    return [*stretches, _Stretch(fine_tuning, (end - last_drop) * _mean_batch(fine_tuning), first, last)]


def _mean_batch(cycle: Sequence[Shape]) -> float:
    return fmean(shape.batch_size for shape in cycle)


def _in_whole_epochs(stretches: Sequence[_Stretch], epochs: float) -> list[tuple[int, _Stretch]]:
    """Each stretch with its end. Those that round to nothing are dropped, except fine-tuning."""
    *reached, total = accumulate(stretch.length for stretch in stretches)
    last = max(1, int(epochs))
    ends = [*(min(round(length / total * epochs), last - 1) for length in reached), last]
    return [
        (end, stretch) for (start, end), stretch in zip(pairwise([0, *ends]), stretches, strict=True) if end > start
    ]


def _validation_epochs(phases: Sequence[Phase], per_phase: int) -> frozenset[int]:
    return frozenset(
        epoch for start, end in spans(phases) for epoch in range(end - 1, start - 1, -((end - start) // per_phase + 1))
    )
