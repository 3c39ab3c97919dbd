"""The ranks of a fit. Rank 0 plans, solves and keeps the cache, and all ranks share the describing.

Since no other rank decides anything, their clocks and caches cannot lead them apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from toolkit.loader.dataset import Dataset
from toolkit.runs.result import Result
from toolkit.runtime import ranks, watchdog

Worker = TypeVar("Worker")
T = TypeVar("T")


class Crew(Generic[Worker]):
    """Every rank makes one, with its own `worker` and its own opening of the `splits`."""

    def __init__(self, worker: Worker, splits: Sequence[Dataset | None]) -> None:
        self._worker, self._splits = worker, [split for split in splits if split is not None]

    def run(self, fit: Callable[[], Result]) -> Result:
        """Rank 0 does the `fit`, and the others take its orders until it has ended."""
        if ranks.rank() == 0:
            with ranks.alone():
                result = fit()
            return ranks.broadcast(result)
        while not isinstance(order := ranks.broadcast(tuple[object, ...]()), Result):
            self._carry_out(order)
        return order

    def share(self, work: Callable[..., T], dataset: Dataset, items: Sequence[object], *more: object) -> list[T]:
        """What `work(worker, dataset, its part of the items, *more)` gives on each rank. Rank 0 calls it."""
        number = next(n for n, split in enumerate(self._splits) if split.samples.reader is dataset.samples.reader)
        samples, is_whole = dataset.samples, dataset.samples is self._splits[number].samples
        # Each rank has its own reader, since the files may be elsewhere on its machine.
        columns = {"rows": samples.rows, "labels": samples.labels, "ranges": samples.ranges}
        order = work, number, {} if is_whole else columns | {"timeline_ids": samples.timeline_ids}, items, more
        with ranks.alone(False):
            return self._carry_out(ranks.broadcast(order))

    def _carry_out(self, order: tuple) -> list:
        work, number, columns, items, more = order
        dataset = replace(self._splits[number], samples=replace(self._splits[number].samples, **columns))
        done = work(self._worker, dataset, items[ranks.rank() :: ranks.world_size()], *more)
        watchdog.beat()
        return ranks.gather(done)
