"""Which descriptors a budget pays for. It starts hopeful, and drops what turns out too slow."""

import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from itertools import count, pairwise

import numpy as np

from toolkit.errors import WeightsError
from toolkit.fitting.comparison import Comparison
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.gathering import Gathering, Trim
from toolkit.fitting.kernels import kernels_of
from toolkit.fitting.ladder import Ladder, Rung
from toolkit.fitting.store import digest_of
from toolkit.modeling.weights.locate import locate
from toolkit.runtime.cpu import usable_cores
from toolkit.runtime.device import choose_device

log = logging.getLogger(__name__)

_GFLOPS_A_CORE, _GFLOPS_OF_A_GPU = 55, 2000
_CLOSING_SECONDS = 4  # Building the model, saving it and drawing the report.
_SOLVING_SECONDS_A_LANDMARK = 0.007
_SAVING_SECONDS = 1  # For each network.
_FEWEST_A_CLASS, _ENOUGH_A_CLASS = 2, 50
_EARLY_SLACK = 0.4  # The first timings are noisy, so a descriptor is dropped then only if it is far too slow.
_GRACE = 0.08  # The share of the budget by which work that has begun may run late.
_WORTH_UNTRIED, _LEAST_WORTH = 0.3, 0.02  # Shares of the model.
_LATER_ROUNDS = 2
_LOOKED_UP = 40
_LIKE_BEFORE = 0.75


class Plan:
    """Describes the landmarks in rounds: first each cheap kind of descriptor, then more of the kinds that helped."""

    def __init__(self, ladder: Ladder, gathering: Gathering, validation: int, budget: float, started: float) -> None:
        self._ladder, self._gathering, self._describer = ladder, gathering, gathering.describer
        self._validation, self._request = validation, digest_of(float(budget), *ladder.descriptors)
        closing = _CLOSING_SECONDS + _SOLVING_SECONDS_A_LANDMARK * len(gathering.landmarks)
        self._deadline, self._grace = started + budget - closing, _GRACE * budget
        self._classes = len(np.unique(gathering.train.labels))
        self._at_hand: dict[str, bool] = {}
        self._repeated = False

    def gather(self) -> None:
        gathering, ladder = self._gathering, self._ladder
        if earlier := self._earlier():
            log.info("These samples were described for this budget before, so the same descriptors are used.")
            self._repeated = True
            return gathering.add(earlier)
        plain = [rung[0] for rung in ladder.first if not isinstance(rung[0], NetworkDescriptor)]
        # Timing these first shows which networks are worth their download.
        self._describer.describe(gathering.train, gathering.landmarks[: 2 * self._describer.workers], plain)
        self._round(ladder.first, kept=[])
        if self._pending(ladder.first + ladder.richer) and self._seconds_left([]) > 0:
            shares = Comparison(
                list(kernels_of(gathering.rows)), gathering.train.take(gathering.landmarks)
            ).by_descriptor
            kept, wanted = [each for each, share in shares.items() if share], self._by_promise(shares)
            for _ in range(_LATER_ROUNDS):
                kept += self._round(self._pending(wanted), kept)
            if skipped := [str(rung[0]) for rung in self._pending(wanted)]:
                log.info("A larger --budget would also try %s.", ", ".join(skipped))

    def in_time(self) -> Trim | None:
        """For the samples beyond the landmarks: go on while the validation can still end in time."""
        return (
            None
            if self._repeated
            else lambda descriptors, _: descriptors if self._seconds_left(descriptors, 0) > 0 else []
        )

    def remember(self) -> None:
        """A refit finds its descriptors in the cache, and must not take the time that it saves for a larger budget."""
        gathering, steps = self._gathering, self._ladder.descriptors
        if all(self._at_hand.values()) and len(gathering.order) == len(gathering.train):
            record = json.dumps([self._size, [steps.index(each) for each in gathering.rows]]).encode()
            keys = self._describer.keys(gathering.train, gathering.order)
            self._describer.store.put({f"{key}{self._request}": record for key in keys if key})

    @property
    def _size(self) -> int:
        return len(self._gathering.train) + self._validation

    def _earlier(self) -> list[Descriptor]:
        keys = self._describer.keys(self._gathering.train, self._gathering.order[:_LOOKED_UP])
        records = Counter(self._describer.store.get(f"{key}{self._request}") for key in keys)
        record, known = records.most_common(1)[0]
        if not record or known < _LIKE_BEFORE * len(keys):
            return []
        size, places = json.loads(record)
        steps = [self._ladder.descriptors[place] for place in places]
        alike = _LIKE_BEFORE <= size / self._size <= 1 / _LIKE_BEFORE
        return steps if alike and all(map(self._fetch, steps)) else []

    def _pending(self, rungs: list[Rung]) -> list[Rung]:
        return [rung for rung in rungs if self._gathering.rows.keys().isdisjoint(rung) and self._may_be_had(rung[0])]

    def _by_promise(self, shares: dict[Descriptor, float]) -> list[Rung]:
        """The kinds take turns, and those that helped most get the most turns. One that did not help gets none."""
        worth = {each.kind: sum(share for other, share in shares.items() if other.kind == each.kind) for each in shares}
        turns: Counter[str] = Counter()
        ranks = {}
        for rung in self._pending(self._ladder.first + self._ladder.richer):
            turns[kind := rung[0].kind] += 1
            if (value := worth.get(kind, _WORTH_UNTRIED)) >= _LEAST_WORTH:
                ranks[rung] = turns[kind] / value
        return sorted(ranks, key=ranks.__getitem__)

    def _round(self, rungs: list[Rung], kept: list[Descriptor]) -> list[Descriptor]:
        """Describe the landmarks by what fits. That is each rung's cheapest form, and then its dearest."""
        gathering, turns = self._gathering, count(1)
        chosen = self._affordable([rung[0] for rung in rungs], len(gathering.landmarks), kept)
        for rung in rungs:
            for cheaper, dearer in pairwise(rung):
                upgraded = [dearer if each == cheaper else each for each in chosen]
                chosen = upgraded if self._fits(upgraded, len(gathering.landmarks), kept) else chosen

        def trim(descriptors: Sequence[Descriptor], left: int) -> list[Descriptor]:
            going_on = self._affordable(descriptors, left, kept, self._grace, 1 + _EARLY_SLACK / next(turns))
            enough = len(gathering.landmarks) - left >= _FEWEST_A_CLASS * self._classes
            late = self._seconds_left(going_on, others=0) + self._grace < 0
            # Stopping with a few seconds' work to go would cost samples, and save nothing that matters.
            return (
                [] if not kept and enough and late and left * self._seconds(going_on) > _CLOSING_SECONDS else going_on
            )

        if chosen:
            log.info("Describing the samples by %s.", ", ".join(map(str, chosen)))
            gathering.add(chosen, trim)
        return [each for each in chosen if each in gathering.rows]

    def _affordable(
        self, wanted: Sequence[Descriptor], left: int, kept: list[Descriptor], grace: float = 0, slack: float = 1
    ) -> list[Descriptor]:
        """Those that can be had for the `left` landmarks and all later samples. The essential ones may cost samples."""
        needed = min(left, max(_ENOUGH_A_CLASS * self._classes - len(self._gathering.landmarks) + left, 0))
        chosen: list[Descriptor] = []
        for each in wanted:
            now, others = (needed, 0) if each in self._ladder.essential and not kept else (left, None)
            fits = self._fits([*chosen, each], now, kept, others, grace, slack)
            if (fits or not (kept or chosen)) and self._fetch(each):
                chosen.append(each)
        return chosen

    def _fits(
        self,
        new: list[Descriptor],
        now: int,
        kept: list[Descriptor],
        others: int | None = None,
        grace: float = 0,
        slack: float = 1,
    ) -> bool:
        return self._seconds_left(kept + new, others, slack) + grace > now * self._seconds(new) / slack

    def _seconds_left(self, descriptors: Sequence[Descriptor], others: int | None = None, slack: float = 1) -> float:
        """After the validation and the other training samples have been given these descriptors."""
        later = self._validation + (len(self._gathering.others) if others is None else others)
        networks = sum(isinstance(each, NetworkDescriptor) for each in descriptors)
        comparing = 2 * len(self._gathering.landmarks) * sum(each.width for each in descriptors) / self._flops
        needed = later * (self._seconds(descriptors) + comparing) / slack + networks * _SAVING_SECONDS
        return self._deadline - time.monotonic() - needed

    def _seconds(self, descriptors: Sequence[Descriptor]) -> float:
        """For one sample. A network that has not run yet is judged by its arithmetic."""
        seconds = self._describer.seconds() or 0.0
        for each in descriptors:
            guess = each.gflops * 1e9 / self._flops if isinstance(each, NetworkDescriptor) else 0.0
            seconds += self._describer.seconds(each) or guess
        return seconds

    @property
    def _flops(self) -> float:
        return 1e9 * (_GFLOPS_A_CORE * usable_cores() if choose_device() == "cpu" else _GFLOPS_OF_A_GPU)

    def _may_be_had(self, descriptor: Descriptor) -> bool:
        return not isinstance(descriptor, NetworkDescriptor) or self._at_hand.get(descriptor.pretrained or "", True)

    def _fetch(self, descriptor: Descriptor) -> bool:
        name = descriptor.pretrained if isinstance(descriptor, NetworkDescriptor) else None
        if name and name not in self._at_hand:
            asked = time.monotonic()
            try:
                self._at_hand[name] = bool(locate(name))
                self._deadline += time.monotonic() - asked  # A download is paid once, so it is not in the budget.
            except WeightsError as error:
                log.debug("%s", error)
                log.warning("%s cannot be downloaded from the Hugging Face hub, so the fit goes on without it.", name)
                self._at_hand[name] = False
        return self._may_be_had(descriptor)
