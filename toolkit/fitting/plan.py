"""Which descriptors a budget pays for. A round starts hopeful, and drops what turns out too slow."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from itertools import count, pairwise

import numpy as np

from toolkit.fitting.clock import CLOSING_SECONDS, Clock
from toolkit.fitting.comparison import Comparison
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.kernels import MOST_LANDMARKS
from toolkit.fitting.ladder import Ladder, Rung
from toolkit.fitting.store import digest_of, digest_of_code
from toolkit.target import class_counts

log = logging.getLogger(__name__)

_FEWEST_A_CLASS, _ENOUGH_A_CLASS = 2, 50
_EARLY_HASTE = 0.4  # The first timings are noisy, so a descriptor is dropped then only if it is far too slow.
_GRACE = 0.08  # The share of the budget by which work that has begun may run late.
_LATER_ROUNDS = 2
_WORTH_UNTRIED, _LEAST_WORTH = 0.3, 0.02  # Shares of the model.
_LEAST_JITTERED = 0.05  # A lighter descriptor is not worked out again for the copies.
_COPY_SECONDS_A_ROW = 0.003  # To solve with it.
_MOST_COPIED_NUMBERS = 120_000_000
_LOOKED_UP, _LIKE_BEFORE = 40, 0.75


class Plan:
    """First each cheap kind of descriptor, then more of the kinds that helped, then jittered copies."""

    def __init__(self, ladder: Ladder, gathering: Gathering, validation: int, budget: float, started: float) -> None:
        self._ladder, self._gathering, self._describer = ladder, gathering, gathering.describer
        self._clock, self._grace = Clock(gathering, validation, started + budget), _GRACE * budget
        self._request, self._size = (
            digest_of(float(budget), ladder, digest_of_code()),
            len(gathering.train) + validation,
        )
        self._classes = int(np.count_nonzero(class_counts(gathering.train.labels)))
        self._repeated = False

    def gather(self) -> Comparison:
        gathering, ladder, clock = self._gathering, self._ladder, self._clock
        if self._repeat():
            return Comparison(gathering)
        offline = ladder.without_hub and not all(map(clock.fetch, ladder.essential))
        first = ladder.without_hub if offline else ladder.first
        plain = [rung[0] for rung in first if not isinstance(rung[0], NetworkDescriptor)]
        # Timing these first shows which networks are worth their download.
        self._describer.describe(gathering.train, gathering.landmarks[: 2 * self._describer.workers], plain)
        self._round(first, kept=[], held_back=ladder.held_back * max(clock.spare([]), 0))
        comparison = Comparison(gathering)
        kept, wanted = _with_share(comparison, 0), self._by_promise(first + ladder.richer, comparison)
        for _ in range(_LATER_ROUNDS):
            kept += self._round(self._pending(wanted), kept)
        if len(gathering.rows) > len(comparison.by_descriptor):
            del comparison  # Its matrices make room for the next one's.
            comparison = Comparison(gathering)
        self._add_copies(comparison)
        if skipped := [rung[0] for rung in self._pending(wanted)]:
            level = logging.WARNING if set(skipped) & set(ladder.asked_for) else logging.INFO
            log.log(level, "A larger --budget would also try %s.", ", ".join(map(str, skipped)))
        return comparison

    def in_time(self, descriptors: Sequence[Descriptor], left: int) -> Sequence[Descriptor]:
        """For the samples beyond the landmarks: go on while the validation can still end in time."""
        return (
            descriptors if self._repeated or self._clock.spare(descriptors, all_samples=False) + self._grace > 0 else []
        )

    def has_time_for(self, descriptors: Sequence[Descriptor]) -> bool:
        """For all the samples that are still to be described."""
        return self._clock.spare(descriptors) > 0

    def remember(self) -> None:
        """A refit finds its descriptors in the cache, and must not take the time that it saves for a larger budget."""
        gathering = self._gathering
        if not self._clock.missing and len(gathering.order) == len(gathering.train):
            passes = [
                [self._ladder.descriptors.index(each) for each in rows] for rows in (gathering.rows, *gathering.copies)
            ]
            keys, record = self._describer.keys(gathering.train, gathering.order), json.dumps([self._size, passes])
            self._describer.store.put({f"{key}{self._request}": record.encode() for key in keys if key})

    def _repeat(self) -> bool:
        """Whether most samples had this budget before, in a set of about this size. If so, gather the same again."""
        keys = self._describer.keys(self._gathering.train, self._gathering.order[:_LOOKED_UP])
        ((record, known),) = Counter(self._describer.store.get(f"{key}{self._request}") for key in keys).most_common(1)
        if not record or known < _LIKE_BEFORE * len(keys):
            return False
        size, passes = json.loads(record)
        tried, *copies = ([self._ladder.descriptors[place] for place in places] for places in passes)
        if _LIKE_BEFORE <= size / self._size <= 1 / _LIKE_BEFORE and all(map(self._clock.fetch, tried)):
            log.info(
                "These samples had this budget before, so the same descriptors are used. Another --budget plans anew."
            )
            self._repeated = True
            self._gathering.add(tried)
            for descriptors in copies:
                self._gathering.add_copy(descriptors)
        return self._repeated

    def _pending(self, rungs: list[Rung]) -> list[Rung]:
        return [
            rung for rung in rungs if self._gathering.rows.keys().isdisjoint(rung) and not self._clock.lacks(rung[0])
        ]

    def _by_promise(self, rungs: list[Rung], comparison: Comparison) -> list[Rung]:
        """The kinds take turns, and those that helped most get the most turns. One that did not help gets none."""
        shares = comparison.by_descriptor
        worth = {each.kind: sum(share for other, share in shares.items() if other.kind == each.kind) for each in shares}
        turns: Counter[str] = Counter()
        ranks = {}
        for rung in self._pending(rungs):
            turns[kind := rung[0].kind] += 1
            value = worth.get(kind, _WORTH_UNTRIED)
            if value >= _LEAST_WORTH or rung not in self._ladder.richer:
                ranks[rung] = turns[kind] / max(value, _LEAST_WORTH)
        return sorted(ranks, key=ranks.__getitem__)

    def _round(self, rungs: list[Rung], kept: list[Descriptor], held_back: float = 0) -> list[Descriptor]:
        """Describe the landmarks by what fits. That is each rung's cheapest form, and then its dearest."""
        gathering, clock, turns = self._gathering, self._clock, count(1)
        chosen = self._affordable([rung[0] for rung in rungs], len(gathering.landmarks), kept, -held_back)
        for cheaper, dearer in (pair for rung in rungs for pair in pairwise(rung)):
            upgraded = [dearer if each == cheaper else each for each in chosen]
            if clock.spare(kept + upgraded) - held_back > len(gathering.landmarks) * clock.seconds(upgraded):
                chosen = upgraded

        def trim(descriptors: Sequence[Descriptor], left: int) -> list[Descriptor]:
            going_on = self._affordable(descriptors, left, kept, self._grace, 1 + _EARLY_HASTE / next(turns))
            enough = len(gathering.landmarks) - left >= _FEWEST_A_CLASS * self._classes
            # Stopping with a few seconds' work to go would cost samples, and save nothing that matters.
            worth_stopping = not kept and enough and left * clock.seconds(going_on) > CLOSING_SECONDS
            return [] if worth_stopping and not self.in_time(going_on, left) else going_on

        if chosen:
            log.info("Describing the samples by %s.", ", ".join(map(str, chosen)))
            gathering.add(chosen, trim)
        return [each for each in chosen if each in gathering.rows]

    def _affordable(
        self, wanted: Sequence[Descriptor], left: int, kept: list[Descriptor], grace: float, haste: float = 1
    ) -> list[Descriptor]:
        """Those that can be had for the `left` landmarks and all later samples. The essential ones may cost samples."""
        needed = min(left, max(_ENOUGH_A_CLASS * self._classes - len(self._gathering.landmarks) + left, 0))
        chosen: list[Descriptor] = []
        for each in wanted:
            essential = each in self._ladder.essential and not kept
            spare = self._clock.spare([*kept, *chosen, each], not essential, haste) + (
                max(grace, 0) if essential else grace
            )
            fits = spare > (needed if essential else left) * self._clock.seconds([*chosen, each]) / haste
            if (fits or not (kept or chosen)) and self._clock.fetch(each):
                chosen.append(each)
        return chosen

    def _add_copies(self, comparison: Comparison) -> None:
        gathering, clock, kept = self._gathering, self._clock, _with_share(comparison, 0)
        jittered = [
            each for each in _with_share(comparison, _LEAST_JITTERED) if not isinstance(each, NetworkDescriptor)
        ]
        while jittered and len(gathering.copies) < self._ladder.copies and len(gathering.train) < MOST_LANDMARKS:
            rows = len(gathering.landmarks)
            needed = rows * (clock.seconds(jittered) + _COPY_SECONDS_A_ROW * (len(gathering.copies) + 1))
            room = (len(gathering.copies) + 1) * rows * sum(each.width for each in jittered) <= _MOST_COPIED_NUMBERS
            if not (
                room and clock.spare(kept) > needed and gathering.add_copy(jittered, lambda *_: self.in_time(kept, 0))
            ):
                return


def _with_share(comparison: Comparison, above: float) -> list[Descriptor]:
    return [descriptor for descriptor, share in comparison.by_descriptor.items() if share > above]
