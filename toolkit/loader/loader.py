"""Batches read ahead of the model by threads.

Decoding and resampling release the GIL, so threads scale as processes would. They also share the batch's
memory, start on every platform without a main guard, and cannot outlive the program.
"""

import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from toolkit.loader.batch import Batch
from toolkit.loader.buffer import BatchBuffer
from toolkit.loader.dataset import Dataset
from toolkit.loader.mix import Mix
from toolkit.loader.order import Cycle, Order, Step
from toolkit.loader.seeds import Purpose, generator
from toolkit.runtime.cpu import usable_cores

THREAD_NAME = "reelkit-loader"


def worker_count(wanted: int) -> int:
    """At most one worker for each core of this rank's share of the machine."""
    share = usable_cores() // int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))
    return min(wanted, max(share, 1))


class Loader:
    def __init__(
        self,
        dataset: Dataset,
        order: Order,
        workers: int = 0,
        mix: Mix | None = None,
        new_buffer: Callable[[Dataset, Step], BatchBuffer] = BatchBuffer,
    ) -> None:
        self.dataset = dataset
        self.order = order
        self.workers = worker_count(workers)
        self.mix = mix
        self._new_buffer = new_buffer
        self._passes = itertools.count()
        self._running: weakref.WeakSet[Generator[Batch, None, None]] = weakref.WeakSet()

    def __len__(self) -> int:
        return self.steps()

    def __iter__(self) -> Iterator[Batch]:
        """Each pass over a shuffled loader is the next epoch. Training names its epochs itself, so that it resumes."""
        return self.epoch(next(self._passes) if self.order.shuffle else 0)

    @property
    def batch_size(self) -> int:
        return self.order.batch_size

    def steps(self, cycle: Cycle | None = None) -> int:
        return self.order.count(cycle)

    def epoch(
        self, epoch: int, *, start: int = 0, limit: int | None = None, cycle: Cycle | None = None
    ) -> Generator[Batch, None, None]:
        """Batches `start` to `limit` of an epoch. Its workers end with it, also when it is abandoned."""
        buffers = (self._new_buffer(self.dataset, step) for step in self.order.steps(epoch, start, limit, cycle))
        batches = self._ahead(buffers) if self.workers else self._in_turn(buffers)
        self._running.add(batches)
        return batches

    def close(self) -> None:
        for batches in list(self._running):
            batches.close()

    def _in_turn(self, buffers: Iterable[BatchBuffer]) -> Generator[Batch, None, None]:
        for buffer in buffers:
            for row in range(len(buffer.indices)):
                buffer.fill(row)
            yield self._finish(buffer)

    def _ahead(self, buffers: Iterable[BatchBuffer]) -> Generator[Batch, None, None]:
        pool = ThreadPoolExecutor(self.workers, THREAD_NAME)
        pending: deque[tuple[BatchBuffer, list[Future[None]]]] = deque()
        try:
            for buffer in buffers:
                pending.append((buffer, [pool.submit(buffer.fill, row) for row in range(len(buffer.indices))]))
                # Beyond the batch that is handed over, every worker has two samples to go on with.
                if sum(len(rows) for _, rows in pending) - len(pending[0][1]) >= 2 * self.workers:
                    yield self._finish(*pending.popleft())
            while pending:
                yield self._finish(*pending.popleft())
        finally:
            # The garbage collector may finish an abandoned epoch on a worker, which cannot wait for itself.
            pool.shutdown(wait=not threading.current_thread().name.startswith(THREAD_NAME), cancel_futures=True)

    def _finish(self, buffer: BatchBuffer, rows: Iterable[Future[None]] = ()) -> Batch:
        for row in rows:
            row.result()
        batch = buffer.batch()
        if self.mix is not None:
            rng = generator(self.order.seed, Purpose.MIX, buffer.step.epoch, buffer.step.number)
            batch.blend = self.mix.draw(rng, len(batch), batch.pixels.shape[3], batch.pixels.shape[4])
        return batch
