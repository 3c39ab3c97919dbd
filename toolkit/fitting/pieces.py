"""Describes pieces of recordings for a fit, each in one pass or from the cache, and pools rows from their moments."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from typing import cast

import numpy as np
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.fitting.describe_moments import DescribeMoments, series_of
from toolkit.fitting.describer import Described, Describer
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.descriptors.over_time import OFFSETS, OverTime, Series, halved
from toolkit.fitting.frozen import run_network
from toolkit.fitting.shelf import MOST_BYTES
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.excerpt import Excerpt
from toolkit.runtime import watchdog

PIECE = 300
"""The moments in a piece. Pieces lie on a fixed grid, so the cache outlasts a change of the labels."""
_MOST_NUMBERS_KEPT = 300_000_000


@dataclass
class Work:
    """One piece. What the cache did not have as `series` is `measured`, which for a network is still pictures."""

    index: int
    key: str | None = None
    series: dict[OverTime, Series] = field(default_factory=dict)
    measured: dict[OverTime, list[tuple[int, np.ndarray]]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[OverTime | None, list[float]] = field(default_factory=lambda: defaultdict(list))
    """For each moment, and under None to read it."""
    new: dict[OverTime, np.ndarray] = field(default_factory=dict)
    """What `measured` has become, as the cache's records."""
    since: float = 0.0
    error: DataError | None = None

    def lap(self, spent_on: OverTime | None) -> None:
        before, self.since = self.since, time.monotonic()
        self.seconds[spent_on].append(self.since - before)


class MomentDescriber(Describer):
    """`read` the pieces and `join` them. After that, any sample is described by the moment in its middle."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, still=False)
        self._pieces: dict[tuple[str, int], dict[OverTime, Series]] = {}
        self._series: dict[OverTime, Series] = {}
        self._shifts: dict[tuple[str, int], int] = {}
        self._shelved_places: set[tuple[str, int]] = set()
        self.errors: dict[tuple[str, int], DataError] = {}

    def read(self, pieces: Dataset, op: DescribeMoments, least: int, seconds_left: Callable[[], float]) -> None:
        """In their order, while there is time and room; and the first `least` whatever it takes."""
        self._op, self.keeping, began, kept = op, op.built, time.monotonic(), 0
        lengths = [end - start for start, end in (pieces.samples.time_range(at) or (0, 0) for at in range(len(pieces)))]
        done, ends = 0.0, np.cumsum(lengths)

        def goes_on(index: int) -> bool:
            needed = (time.monotonic() - began) * (ends[index] - done) / done if done else 0.0
            return index < least or (needed < seconds_left() and kept < _MOST_NUMBERS_KEPT)

        with tqdm(desc="describing", total=len(pieces), leave=False, disable=None) as bar:
            for work in (self._on_ranks if self.crew else self._in_threads)(pieces, goes_on):
                (place,) = self.places(pieces, [work.index])
                if work.error:
                    self.errors[place] = work.error
                else:
                    self._pieces[place] = self._stored(self._finished(work))
                    self._shelve_piece(place, work)
                    kept += sum(series.values.size for series in work.series.values())
                done = ends[work.index]
                bar.update()
                watchdog.beat()

    def join(self) -> None:
        """Lays all pieces on one line of moments, on which only the adjacent ones of a recording see each other."""
        places, end = sorted(self._pieces), 0
        for path, number in places:
            shift = self._shifts.get((path, number - 1), end + 2 * len(OFFSETS) - number * PIECE)
            self._shifts[path, number], end = shift, shift + (number + 1) * PIECE
        for each in self._op.built if places else ():
            parts = [self._pieces[place].pop(each) for place in places]
            numbers = [part.numbers + self._shifts[place] for part, place in zip(parts, places, strict=True)]
            for own, (path, number) in zip(numbers, places, strict=True):
                if (path, number - 1) not in self._shifts:  # The first moment also stands for the time before it.
                    own[0] = self._shifts[path, number] + number * PIECE - len(OFFSETS)
            self._series[each] = Series(np.concatenate(numbers), np.concatenate([part.values for part in parts]))

    def shelved(self, dataset: Dataset) -> list[int]:
        places = self.places(dataset, range(len(dataset)))
        return [index for index, place in enumerate(places) if place in self._shelved_places]

    def has(self, place: tuple[str, int]) -> bool:
        return place in self._pieces

    def places(self, dataset: Dataset, indices: Sequence[int]) -> list[tuple[str, int]]:
        """The recording and the number of the piece in which each sample has its middle."""
        return [(dataset.path(index), self.middle(dataset, index) // PIECE) for index in indices]

    def middle(self, dataset: Dataset, index: int) -> int:
        return self._op.number_at(sum(dataset.samples.time_range(index) or ()) / 2)

    def failures(self, dataset: Dataset, indices: Sequence[int]) -> list[Failure]:
        found = zip(indices, self.places(dataset, indices), strict=True)
        return [Failure.of(index, place[0], self.errors[place]) for index, place in found if place in self.errors]

    def describe(
        self, dataset: Dataset, indices: np.ndarray, descriptors: Sequence[Descriptor], copy: int = 0
    ) -> Described:
        places = dict(zip(indices.tolist(), self.places(dataset, indices.tolist()), strict=True))
        read = [index for index, place in places.items() if self.has(place)]
        centres = np.array([self._shifts[places[index]] + self.middle(dataset, index) for index in read], int)
        rows: dict[Descriptor, np.ndarray] = {
            each: each.pooled(self._series[each], centres) if read else np.empty((0, each.width), np.float32)
            for each in cast(Sequence[OverTime], descriptors)
        }
        return Described(np.array(read, int), rows, self.failures(dataset, list(places)))

    def _in_threads(self, pieces: Dataset, goes_on: Callable[[int], bool]) -> Iterator[Work]:
        """The networks and the cache stay in the caller's thread."""
        running: deque[Future[Work]] = deque()
        stopped = False
        for index in range(len(pieces)):
            gone = pieces.samples.is_gone(index)  # Such a piece costs no time, and is there only if it was kept.
            if not gone and (stopped := stopped or not goes_on(index)):
                continue
            if len((work := self._cached(pieces, index)).series) < len(self._op.built) and gone:
                continue
            running.append(self._pool.submit(measure, pieces, self._op, work))
            if len(running) > self.workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def _on_ranks(self, pieces: Dataset, goes_on: Callable[[int], bool]) -> Iterator[Work]:
        assert self.crew
        indices = takewhile(goes_on, range(len(pieces)))
        while works := [self._cached(pieces, index) for index in islice(indices, self.workers)]:
            parts = self.crew.share(MomentDescriber._read_here, pieces, works, self._op)
            yield from sorted((work for part in parts for work in part), key=lambda work: work.index)

    def _read_here(self, pieces: Dataset, works: list[Work], op: DescribeMoments) -> list[Work]:
        self._op = op
        return [self._finished(work) for work in self._pool.map(partial(measure, pieces, op), works)]

    def _cached(self, pieces: Dataset, index: int) -> Work:
        work = Work(index, self._content_keys(pieces)(index))
        for each in self._op.built if work.key else ():
            if kept := self.earlier.get(each, work.key):
                work.series[each] = kept
            elif stored := self.store.get(self._entry(work, each)):
                records = np.frombuffer(stored, _record(each))
                work.series[each] = Series(records["number"], records["values"])
        return work

    def _finished(self, work: Work) -> Work:
        for each, moments in () if work.error else work.measured.items():
            numbers, values = series_of(moments)
            if isinstance(each.base, NetworkDescriptor):
                values = run_network(self.network(each.base), list(values))
            work.new[each] = records = np.empty(len(numbers), _record(each))
            records["number"], records["values"] = numbers, halved(values)
        work.measured.clear()
        return work

    def _stored(self, work: Work) -> dict[OverTime, Series]:
        for each, records in work.new.items():
            work.series[each] = Series(records["number"], records["values"])
            self.store.put({self._entry(work, each): records.tobytes()} if work.key else {})
        return work.series

    def _shelve_piece(self, place: tuple[str, int], work: Work) -> None:
        if self.shelf.size + sum(series.values.nbytes for series in work.series.values()) > MOST_BYTES:
            self.unshelved = True
        elif work.key:
            self._shelved_places.add(place)
            for each, series in work.series.items():
                self.shelf.put(each, work.key, series)

    def _entry(self, work: Work, each: OverTime) -> str:
        every = self._op.every if each in self._op.networks else 1
        return f"{work.key}.moments.{self._op.step}.{every}.{self._key_of(each.base)}"


def measure(pieces: Dataset, op: DescribeMoments, work: Work) -> Work:
    if len(work.series) == len(op.built):
        return work
    start, end = pieces.samples.time_range(work.index) or (0, 0)
    try:
        with pieces.naming(work.index), pieces.open(work.index) as piece:
            frames = op.frames_of(cast(Excerpt, piece).whole, range(op.number_at(start), op.number_at(end)))
            work.since = time.monotonic()
            for number, footage, due in op.moments(frames):
                work.lap(None)
                for each in (each for each in due if each not in work.series):
                    work.measured[each].append((number, each.base.measure(footage)))
                    work.lap(each)
    except DataError as error:
        work.error = error
    return work


def _record(each: OverTime) -> np.dtype:
    return np.dtype([("number", "<i8"), ("values", "<f2", (each.base.width,))])
