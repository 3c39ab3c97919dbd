"""What a budget pays for on uncut recordings. Each is decoded only once, so this is decided from a short trial."""

import json
import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.errors import DataError
from toolkit.fitting.clock import CLOSING_SECONDS, SOLVING_SECONDS_A_LANDMARK, Deadline
from toolkit.fitting.describe_moments import DescribeMoments
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.descriptors.over_time import OverTime
from toolkit.fitting.frozen import run_network
from toolkit.fitting.kernels import MOST_LANDMARKS
from toolkit.fitting.pieces import MomentDescriber, Work, measure
from toolkit.fitting.store import digest_of, digest_of_code
from toolkit.loader.dataset import Dataset
from toolkit.loader.sources.gaps import has_background
from toolkit.loader.sources.timelines import Timeline
from toolkit.runtime import ranks

log = logging.getLogger(__name__)

MOST_WINDOWS, _FEWEST_WINDOWS = 24_000, 500
_SECONDS_A_WINDOW, _SOLVING_SHARE = 0.002, 0.25
_STEPS, _MOMENTS_A_RANGE = (0.1, 0.2, 0.3, 0.5, 1.0), 10
_EVERY = (1, 2, 3, 4, 6)
_MOST_GFLOPS_A_SECOND = 30  # Of video. One core then keeps up with a camera, and can decode it too.
_ENOUGH_MOMENTS = 10_000  # A better descriptor is worth more than the moments beyond these.
_MOMENTS_TRIED, _PICTURES_TRIED, _RECORDINGS_TRIED = 30, 4, 3


def are_uncut(train: Dataset, valid: Dataset | None) -> bool:
    """Whether the ranges show one thing giving way to another. Otherwise each is as good as a clip."""
    annotated = [timeline for timeline in train.samples.timelines() or () if timeline.spans]
    if not annotated or (valid and not valid.samples.timelines()):
        return False
    return has_background(annotated) or any(len({span[:2] for span in each.spans}) > 1 for each in annotated)


def step_for(timelines: Sequence[Timeline], fps: float) -> float:
    """About a tenth of the shorter ranges, and at least a frame."""
    short = np.percentile([span.end - span.start for timeline in timelines for span in timeline.spans], 35)
    return max(min(_STEPS, key=lambda step: abs(np.log(_MOMENTS_A_RANGE * step / short))), round(1 / fps, 2))


def op_of(descriptors: Sequence[Descriptor], step: float, every: int = 1) -> DescribeMoments:
    pooled = dict.fromkeys(OverTime(each.base.section()) for each in descriptors)
    return DescribeMoments([each.section() for each in pooled], step, every)


class MomentPlan:
    """`ladder` has the descriptors in order of their worth."""

    def __init__(self, ladder: Sequence[Descriptor], step: float, budget: float, started: float) -> None:
        self._ladder, self._step, self._budget = list(ladder), step, budget
        self.deadline = Deadline(started + budget - CLOSING_SECONDS)
        counts = np.arange(_FEWEST_WINDOWS, MOST_WINDOWS + 1, 100)
        self.windows = int(counts[_solving_seconds(counts) <= _SOLVING_SHARE * budget].max(initial=_FEWEST_WINDOWS))
        self._seconds: dict[Descriptor | None, float] = {}

    @property
    def first(self) -> DescribeMoments:
        return op_of(self._ladder[:1], self._step)

    def seconds_left(self, known: int) -> float:
        """For describing, if so many moments are known."""
        return self.deadline.left() - float(_solving_seconds(np.array(min(known, self.windows))))

    def choose(self, describer: MomentDescriber, pieces: Dataset, moments: int, known: int) -> DescribeMoments:
        """`moments` counts those to describe in all splits. A refit makes the same choice, to find it in the cache."""
        request = digest_of(float(self._budget), self._ladder, self._step, digest_of_code())
        first = min(range(len(pieces)), key=lambda index: (pieces.path(index), pieces.samples.time_range(index)))
        key = f"{describer.keys(pieces, [first])[0]}{request}{round(np.log2(moments))}"
        places, every = json.loads(describer.store.get(key) or "[[], 1]")
        chosen = [self._ladder[place] for place in places]
        if not (chosen and all(map(self.deadline.fetch, chosen))):
            chosen, every = self._affordable(describer, pieces, moments, known)
            if not self.deadline.missing:
                describer.store.put({key: json.dumps([list(map(self._ladder.index, chosen)), every]).encode()})
        if skipped := [each for each in self._ladder if each not in chosen and not self.deadline.lacks(each)]:
            log.info("There is no time for %s.", ", ".join(map(str, skipped)))
        return op_of(chosen, self._step, every)

    def _affordable(
        self, describer: MomentDescriber, pieces: Dataset, moments: int, known: int
    ) -> tuple[list[Descriptor], int]:
        pictures, chosen = self._try(pieces, describer.workers // ranks.world_size()), self._ladder[:1]

        def fits(descriptors: list[Descriptor], every: int, count: int) -> bool:
            networks = [each for each in descriptors if isinstance(each, NetworkDescriptor)]
            seconds = sum(self._seconds[each] / (every if each in networks else 1) for each in (None, *descriptors))
            seconds /= ranks.world_size()
            keeps_up = sum(each.gflops for each in networks) <= _MOST_GFLOPS_A_SECOND * every * self._step
            return keeps_up and seconds * count <= self.seconds_left(known)

        for each in self._ladder[1:]:
            trial = [*chosen, each], _EVERY[-1], min(moments, _ENOUGH_MOMENTS)
            if isinstance(each, NetworkDescriptor):
                self._seconds[each] = each.gflops * 1e9 / self.deadline.flops
                if not (fits(*trial) and self.deadline.fetch(each)):
                    continue
                for _ in range(2):  # The first run also prepares its kernels.
                    network, began = describer.network(each), time.monotonic()
                    run_network(network, [pictures[each]] * _PICTURES_TRIED)
                    self._seconds[each] = (time.monotonic() - began) / _PICTURES_TRIED
            if fits(*trial):
                chosen.append(each)
        return chosen, next((every for every in _EVERY if fits(chosen, every, moments)), _EVERY[-1])

    def _try(self, pieces: Dataset, workers: int) -> dict[Descriptor, np.ndarray]:
        """Times the first moments of a few pieces, and gives what each descriptor made of one."""
        samples, op = pieces.samples, op_of(self._ladder, self._step, _EVERY[-1])
        works, errors = list[Work](), list[Work]()
        assert samples.ranges is not None
        starts = np.minimum(samples.ranges, samples.ranges[:, :1] + _MOMENTS_TRIED * self._step)
        for index in range(len(pieces)):
            work = measure(replace(pieces, samples=replace(samples, ranges=starts)), op, Work(index))
            (errors if work.error else works).append(work)
            if len(works) == _RECORDINGS_TRIED:
                break
        if not works:
            raise DataError(f"No training recording can be read. The first: {errors[0].error}")
        for each in op.built:
            self._seconds[each.base] = statistics.median(lap for work in works for lap in work.seconds[each])
        # Frames are decoded in bursts and side by side, while the descriptors' Python hardly runs in parallel.
        self._seconds[None] = statistics.mean(lap for work in works for lap in work.seconds[None]) / workers
        return {each.base: moments[0][1] for each, moments in works[0].measured.items()}


def _solving_seconds(windows: np.ndarray) -> np.ndarray:
    return np.asarray(SOLVING_SECONDS_A_LANDMARK * np.minimum(windows, MOST_LANDMARKS) + _SECONDS_A_WINDOW * windows)
