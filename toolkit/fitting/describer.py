"""Describes samples for a fit: from the cache where it can, and timing whatever it has to work out."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from paddle import nn
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from toolkit.config.node import Config
from toolkit.errors import DataError
from toolkit.fitting.crew import Crew
from toolkit.fitting.describe import read_sample
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.descriptors.over_time import Series
from toolkit.fitting.frozen import frozen_network, run_network
from toolkit.fitting.shelf import Shelf
from toolkit.fitting.store import ContentKeys, Store, descriptor_key
from toolkit.loader.batch import Failure
from toolkit.loader.dataset import Dataset
from toolkit.loader.loader import THREAD_NAME, worker_count
from toolkit.runtime import ranks, watchdog

_CHUNK_SECONDS = 1.0
_LARGEST_CHUNK = 256
_CHUNKS_REMEMBERED = 7
_ONE_MOMENT = np.zeros(1, int)
_READING = None  # Stands beside the descriptors in the tables of seconds.


@dataclass
class Described:
    """The readable samples among those asked for, with a row for each under every descriptor."""

    indices: np.ndarray
    rows: dict[Descriptor, np.ndarray]
    failures: list[Failure]


@dataclass
class _Sample:
    index: int
    copy: int
    key: str | None
    values: dict[Descriptor, np.ndarray] = field(default_factory=dict)
    seconds: dict[Descriptor | None, float] = field(default_factory=dict)
    failure: Failure | None = None


def _measured(samples: list[_Sample], descriptor: Descriptor | None) -> list[_Sample]:
    return [sample for sample in samples if descriptor in sample.seconds and not sample.failure]


class Describer:
    def __init__(self, cfg: Config, still: bool) -> None:
        self.store, self._still = Store(cfg.DATASET), still
        threads = max(worker_count(cfg.DATASET.num_workers), 1)
        self.workers = threads * ranks.world_size()
        self.crew: Crew[Describer] | None = None
        self.network: Callable[[NetworkDescriptor], nn.Layer] = cache(frozen_network)
        self.earlier, self.shelf = Shelf(), Shelf()
        """What the model that is updated has kept, and what this one will."""
        self.keeping: Sequence[Descriptor] = ()
        self.unshelved = False
        """Whether the shelf has had no room for a sample."""
        self._wanted: Mapping[Dataset, set[int]] = {}
        self._shelved: dict[Dataset, set[int]] = defaultdict(set)
        self._pool, self._libraries = ThreadPoolExecutor(threads, THREAD_NAME), ThreadpoolController()
        self._content_keys = cache(lambda dataset: cache(ContentKeys(dataset.samples)))
        self._all_new = True
        self._key_of = cache(descriptor_key)
        self._seconds: dict[Descriptor | None, deque[float]] = defaultdict(partial(deque, maxlen=_CHUNKS_REMEMBERED))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self.store.close()

    def seconds(self, descriptor: Descriptor | None = _READING) -> float | None:
        """The time that one sample has taken of late, with all workers busy; without a descriptor, to read it."""
        return statistics.median(recent) if (recent := self._seconds.get(descriptor)) else None

    def keys(self, dataset: Dataset, indices: Iterable[int]) -> list[str | None]:
        return list(self._pool.map(self._content_keys(dataset), map(int, indices)))

    def digests(self, dataset: Dataset) -> list[str | None]:
        return list(self._pool.map(ContentKeys(dataset.samples).of_file, range(len(dataset))))

    def keep(self, descriptors: Sequence[Descriptor], wanted: Mapping[Dataset, set[int]]) -> None:
        """From now on, samples also get these descriptors, and the `wanted` ones go on the shelf."""
        self.keeping, self._wanted = descriptors, wanted

    def shelve(
        self, dataset: Dataset, indices: np.ndarray, rows: Mapping[Descriptor, np.ndarray], copy: int = 0
    ) -> None:
        for place, (index, key) in enumerate(zip(indices.tolist(), self.keys(dataset, indices), strict=True)):
            if index not in self._wanted.get(dataset, ()):
                self.unshelved = True
            elif key:
                self._shelved[dataset].add(index)
                for each in (each for each in self.keeping if each in rows):
                    self.shelf.put(each, key, Series(_ONE_MOMENT, rows[each][place : place + 1]), copy)

    def shelved(self, dataset: Dataset) -> list[int]:
        return sorted(self._shelved[dataset])

    def chunks(self, indices: np.ndarray, watched: bool = False) -> Iterator[np.ndarray]:
        """Runs of the indices that take about a second each, going by how long the caller took over the last.

        A run that came from the cache says nothing of the next, so if the time is `watched` the next is short.
        """
        start, size, largest = 0, 2 * self.workers, _LARGEST_CHUNK * ranks.world_size()
        with tqdm(desc="describing", total=len(indices), leave=False, disable=None) as bar:
            while len(chunk := indices[start : start + size]):
                began, start = time.monotonic(), start + size
                yield chunk
                bar.update(len(chunk))
                fitting = size * _CHUNK_SECONDS / max(time.monotonic() - began, 1e-3) * (self._all_new or not watched)
                size = self.workers * max(int(min(fitting, 2 * size, largest)) // self.workers, 3)

    def describe(
        self, dataset: Dataset, indices: np.ndarray, descriptors: Sequence[Descriptor], copy: int = 0
    ) -> Described:
        """`copy` numbers a jittered copy of the samples, or is 0 for themselves."""
        descriptors, contents = list(dict.fromkeys([*descriptors, *self.keeping])), self.keys(dataset, indices)
        keys = [key and f"{key}.{copy}.{self._still}." for key in contents]
        samples = [_Sample(int(index), copy, key) for index, key in zip(indices, keys, strict=True)]
        for sample, content in zip(samples, contents, strict=True):
            for descriptor in descriptors if sample.key else ():
                if kept := self.earlier.get(descriptor, content, copy):
                    sample.values[descriptor] = kept.values[0]
                elif stored := self.store.get(f"{sample.key}{self._key_of(descriptor)}"):
                    sample.values[descriptor] = np.frombuffer(stored, "<f4")
        self._all_new = not any(sample.values for sample in samples)
        new = self._completed(dataset, [s for s in samples if len(s.values) < len(descriptors)], descriptors)
        samples = [new.get(sample.index, sample) for sample in samples]
        watchdog.beat()
        read = [sample for sample in samples if not sample.failure]
        rows = {
            each: np.array([s.values[each] for s in read], np.float32).reshape(-1, each.width) for each in descriptors
        }
        failures = [sample.failure for sample in samples if sample.failure]
        described = Described(np.array([sample.index for sample in read], int), rows, failures)
        if self.keeping:
            self.shelve(dataset, described.indices, rows, copy)
        return described

    def _completed(
        self, dataset: Dataset, samples: list[_Sample], descriptors: Sequence[Descriptor]
    ) -> dict[int, _Sample]:
        """The samples by their index, with all that they lacked. That is also timed and cached."""
        if self.crew and samples:
            parts = self.crew.share(Describer._work_out, dataset, samples, descriptors)
        else:
            parts = [self._work_out(dataset, samples, descriptors)]
        samples, entries = [sample for part, _ in parts for sample in part], dict[str, bytes]()
        for each in (_READING, *descriptors):
            if not (new := _measured(samples, each)):
                continue
            if each is not _READING:
                entries |= {
                    f"{s.key}{self._key_of(each)}": s.values[each].astype("<f4").tobytes() for s in new if s.key
                }
            self._seconds[each].append(max(seconds[each] for _, seconds in parts) / len(new))
        self.store.put(entries)
        return {sample.index: sample for sample in samples}

    def _work_out(
        self, dataset: Dataset, samples: list[_Sample], descriptors: Sequence[Descriptor]
    ) -> tuple[list[_Sample], dict[Descriptor | None, float]]:
        """Fills in the samples on this rank, and gives the seconds that each descriptor took for all of them."""
        began = time.monotonic()
        with self._libraries.limit(limits=1, user_api="blas"):  # Its own threads would only spin beside the workers.
            list(self._pool.map(partial(self._measure, dataset, descriptors), samples))
        # The threads' own times overlap, so they only share out the time that has passed.
        share = (time.monotonic() - began) / (sum(sum(sample.seconds.values()) for sample in samples) or 1)
        seconds: dict[Descriptor | None, float] = {}
        for each in (_READING, *descriptors):
            new = _measured(samples, each)
            seconds[each] = share * sum(sample.seconds[each] for sample in new)
            if new and isinstance(each, NetworkDescriptor):
                network, began = self.network(each), time.monotonic()
                for sample, row in zip(new, run_network(network, [s.values[each] for s in new]), strict=True):
                    sample.values[each] = row
                seconds[each] += time.monotonic() - began
        return samples, seconds

    def _measure(self, dataset: Dataset, descriptors: Sequence[Descriptor], sample: _Sample) -> None:
        try:
            with dataset.naming(sample.index):
                began = time.monotonic()
                with dataset.open(sample.index) as source:
                    seen = read_sample(source, descriptors, self._still, sample.copy)
                sample.seconds[_READING] = time.monotonic() - began
                for descriptor in descriptors:
                    if descriptor not in sample.values:
                        began = time.monotonic()
                        sample.values[descriptor] = descriptor.measure(seen)
                        sample.seconds[descriptor] = time.monotonic() - began
        except DataError as error:
            sample.failure = Failure.of(sample.index, dataset.path(sample.index), error)
