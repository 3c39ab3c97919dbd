"""Multigrid for a set that has no updates to spare: the plain run's batches and rates, on clips that start small."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from toolkit.solver.plan import Phase, Plan, Shape, spans

# The share of the run that is over when a phase ends, and its shares of the frames and of the crop. A phase takes the
# first pair that leaves enough of both.
_PHASES = (
    (0.5, ((0.5, 0.75), (1, 0.5), (0.5, 1), (1, 0.75))),
    (0.75, ((1, 0.75), (0.5, 1))),
)
_FEWEST_FRAMES = 4
_SMALLEST_CROP = 32  # Most networks reduce such a picture to one cell.
# By then BatchNorm's running statistics, which keep 0.9 of themselves in an update, are those of the last shape.
_FEWEST_LAST_UPDATES = 50
_FEWEST_EPOCHS_WORTH_VALIDATING = 5
_MOST_WORK_WORTH_IT = 0.85


def growing_plan(plain: Plan, updates_per_epoch: int, frame_multiple: int = 1) -> Plan:
    """`plain` itself, if too little could be saved. Frame counts stay multiples of `frame_multiple`."""
    last = plain.phases[-1]
    latest_end = plain.epochs - math.ceil(_FEWEST_LAST_UPDATES / updates_per_epoch)
    phases: list[Phase] = []
    for share, choices in _PHASES:
        end = min(math.floor(share * plain.epochs + 0.5), latest_end)
        shape = next(_smaller_shapes(last.cycle[-1], choices, frame_multiple), None)
        if shape and end > (phases[-1].end if phases else 0):
            phases.append(Phase(end, [shape]))
    if not phases or _work([*phases, last]) > _MOST_WORK_WORTH_IT:
        return plain
    early = {end - 1 for start, end in spans(phases) if end - start >= _FEWEST_EPOCHS_WORTH_VALIDATING}
    late = {epoch for epoch in plain.validation_epochs if epoch >= phases[-1].end}
    return replace(plain, phases=[*phases, last], validation_epochs=frozenset(early | late), kind="growing")


def _smaller_shapes(own: Shape, choices: Sequence[tuple[float, float]], frame_multiple: int) -> Iterator[Shape]:
    for frame_share, crop_share in choices:
        frames = math.ceil(own.frames * frame_share / frame_multiple) * frame_multiple
        crop = round(own.crop * crop_share)
        if (frame_share == 1 or _FEWEST_FRAMES <= frames < own.frames) and (crop_share == 1 or crop >= _SMALLEST_CROP):
            yield own._replace(frames=frames, crop=crop)


def _work(phases: list[Phase]) -> float:
    """The pixels of a run, as a share of those of one that has the last phase's shape throughout."""
    pixels = [phase.frames * phase.crop**2 for phase in phases]
    total = sum((end - start) * each for (start, end), each in zip(spans(phases), pixels, strict=True))
    return total / (phases[-1].end * pixels[-1])
