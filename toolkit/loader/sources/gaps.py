"""Samples of the time in which nothing happens."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np

from toolkit.loader.seeds import Purpose, generator
from toolkit.loader.sources.timelines import Timeline

Stretch = tuple[int, float, float]
"""A timeline's place, a start and an end."""

_SECONDS_WITHOUT_RANGES = 2.0
_LONGEST_PAUSE = 2.0
_LEAST_SHARE = 0.02


def typical_seconds(timelines: Sequence[Timeline]) -> float:
    lengths = [span.end - span.start for timeline in timelines for span in timeline.spans]
    return median(lengths or [_SECONDS_WITHOUT_RANGES])


def usable_gaps(timelines: Sequence[Timeline]) -> list[Stretch]:
    """A short pause between two ranges shows the end of one and the start of the other, so it is passed over."""
    shortest = min(typical_seconds(timelines) / 2, _LONGEST_PAUSE)
    return [
        (place, start, end)
        for place, timeline in enumerate(timelines)
        for start, end in timeline.gaps()
        if end - start >= shortest or not timeline.spans or (start, end) in timeline.quiet
    ]


def has_background(timelines: Sequence[Timeline]) -> bool:
    """Whether there is enough such time to learn from, or somebody has labelled it."""
    gaps = usable_gaps(timelines)
    stated = any(timelines[place].quiet or not timelines[place].spans for place, _, _ in gaps)
    return stated or sum(end - start for _, start, end in gaps) >= _LEAST_SHARE * sum(t.seconds for t in timelines)


def draw_background(timelines: Sequence[Timeline], seed: int) -> list[Stretch]:
    """Stretches of a typical range's length that do not overlap, from all over the gaps.

    There are as many as the largest class has ranges, or half of all ranges if that is more, since hours of empty
    time would else drown the classes. A recording that has no range always gives one.
    """
    gaps, seconds = usable_gaps(timelines), typical_seconds(timelines)
    if not gaps:
        return []
    owners, starts, ends = map(np.array, zip(*gaps, strict=True))
    slots = np.maximum((ends - starts + 1e-9) // seconds, 1).astype(np.int64)
    firsts, rng = np.cumsum(slots) - slots, generator(seed, Purpose.BACKGROUND)
    sizes = Counter(span.label for timeline in timelines for span in timeline.spans)
    wanted = max([*sizes.values(), sizes.total() // 2])
    chosen = rng.choice(slots.sum(), min(wanted, slots.sum()), replace=False)
    served = set(owners[np.searchsorted(firsts, chosen, "right") - 1].tolist())
    bare = [gap for gap, place in enumerate(owners.tolist()) if not timelines[place].spans and place not in served]
    chosen = np.union1d(chosen, firsts[bare] + rng.integers(slots[bare]))
    gap = np.searchsorted(firsts, chosen, "right") - 1
    width = ((ends - starts) / slots)[gap]
    length = np.minimum(width, seconds)
    start = starts[gap] + (chosen - firsts[gap]) * width + rng.random(len(gap)) * (width - length)
    return list(zip(owners[gap].tolist(), start.round(3).tolist(), (start + length).round(3).tolist(), strict=True))
